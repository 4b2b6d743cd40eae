/* Makes the parameters of util/parameters.c known to Open MPI, and so to ompi_info and MPI_T. */
#ifndef SMIPC_MCA_COMMON_PARAMETERS_H
#define SMIPC_MCA_COMMON_PARAMETERS_H

#include "ompi_config.h"

#include "opal/mca/mca.h"

/* Registers the component's own, and sets them in smipc_settings. One with a bad value keeps its
 * default, until pml/smipc is selected and refuses it. */
void smipc_register_parameters(const mca_base_component_t *component);

#endif
