/* Stands in for accelerator/cuda, which Open MPI loads from a file. It finds no GPU memory. */
#include "ompi_config.h"

#if OMPI_MAJOR_VERSION >= 5

#include "opal/mca/accelerator/accelerator.h"

extern opal_accelerator_base_component_t mca_accelerator_null_component;

static opal_accelerator_base_module_t *init(void)
{
    return mca_accelerator_null_component.accelerator_init();
}

static void finalize(opal_accelerator_base_module_t *module)
{
    (void)module;
}

opal_accelerator_base_component_t mca_accelerator_mock_component = {
    .base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, .mca_component_name = "mock"},
    .accelerator_init = init,
    .accelerator_finalize = finalize,
};

#endif
