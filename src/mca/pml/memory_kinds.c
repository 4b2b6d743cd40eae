#include "config.h"

#include "mca/pml/memory_kinds.h"

#include "gpu/memory.h"
#include "util/base.h"

#include <stdlib.h>
#include <string.h>

static char key[] = "mpi_memory_alloc_kinds";
static char host_kinds[] = "mpi,system";
static char all_kinds[] = "mpi,system,cuda";
static char *kinds = host_kinds;

/* Programs search ompi_info's output for "mpi_built_with_cuda_support:value:true". Open MPI's own
 * variable is a constant, so ours ends in the same name. ompi_info loads every installed component,
 * and only the environment says whether the job that runs it uses smipc. */
void mca_pml_smipc_memory_kinds_register(const mca_base_component_t *component)
{
    static bool is_cuda_aware;
    const char *const pml = getenv("OMPI_MCA_pml");

    is_cuda_aware = SMIPC_HAVE_CUDA && pml != NULL && strcmp(pml, "smipc") == 0;
    smipc_require(mca_base_component_var_register(
                      component, "mpi_built_with_cuda_support",
                      "Whether smipc was built with CUDA and is the PML that the environment names",
                      MCA_BASE_VAR_TYPE_BOOL, NULL, 0, MCA_BASE_VAR_FLAG_DEFAULT_ONLY,
                      OPAL_INFO_LVL_4, MCA_BASE_VAR_SCOPE_CONSTANT, &is_cuda_aware) >= 0,
                  "mca_base_component_var_register");
}

void mca_pml_smipc_memory_kinds_start(void)
{
    kinds = smipc_supports_cuda() ? all_kinds : host_kinds;
}

/* Open MPI 5 reports what this returns, so MPI_Comm_set_info cannot change the key. */
static smipc_info_text_t keep_kinds(opal_infosubscriber_t *comm, smipc_info_text_t name,
                                    smipc_info_text_t value)
{
    (void)comm;
    (void)name;
    (void)value;
    return kinds;
}

int mca_pml_smipc_memory_kinds_report(ompi_communicator_t *comm)
{
    return opal_infosubscribe_subscribe(&comm->super, key, kinds, keep_kinds);
}
