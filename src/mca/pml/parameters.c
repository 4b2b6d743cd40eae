/* pml/smipc's MCA parameters and MPI_T performance variables. It checks the parameters of all
 * components, so that a bad one ends the job in MPI_Init, and only a job that has
 * selected smipc. */
#include "config.h"

#include "mca/pml/pml_smipc.h"

#include "coll/choice.h"
#include "mca/common/parameters.h"
#include "util/assignments.h"
#include "util/counters.h"
#include "util/parameters.h"

#include "opal/mca/base/mca_base_pvar.h"

static void register_counters(const mca_base_component_t *component)
{
    for (const smipc_counter_info_t *counter = smipc_counter_table; counter->name != NULL;
         counter++) {
        const int index = mca_base_component_pvar_register(
            component, counter->name, counter->description, OPAL_INFO_LVL_4,
            counter->is_level ? MCA_BASE_PVAR_CLASS_LEVEL : MCA_BASE_PVAR_CLASS_COUNTER,
            MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
            MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, NULL, NULL, NULL,
            counter->value);

        smipc_require(index >= 0, "mca_base_component_pvar_register");
    }
}

void mca_pml_smipc_register_parameters(const mca_base_component_t *owner)
{
    smipc_assignments_clear(); /* a process that starts MPI again may have changed them */
    smipc_register_parameters(owner);
    register_counters(owner);
}

static bool is_registered(const char *name)
{
    int index = 0;

    return mca_base_var_find_by_name(name, &index) == OPAL_SUCCESS;
}

bool mca_pml_smipc_check_parameters(void)
{
    if (OPAL_PROC_MY_NAME.vpid == 0) {
        smipc_parameters_warn_of_typos(is_registered);
    }
    return smipc_parameters_apply() && smipc_overrides_set(smipc_settings.coll_algorithms);
}
