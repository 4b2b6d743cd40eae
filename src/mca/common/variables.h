#ifndef SMIPC_MCA_COMMON_VARIABLES_H
#define SMIPC_MCA_COMMON_VARIABLES_H

#include "ompi_config.h"

#include "opal/constants.h"
#include "opal/mca/base/mca_base_var.h"

/* Where Open MPI keeps the value of an MCA parameter. NULL if no open component has it. */
static inline void *smipc_find_variable(const char *name)
{
    void *value = NULL;
    int index = 0;

    return mca_base_var_find_by_name(name, &index) == OPAL_SUCCESS &&
                   mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS
               ? value
               : NULL;
}

#endif
