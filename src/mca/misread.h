/* Open MPI reads the number "lots" as 0 and "8 KB" as 8, and says nothing. */
#ifndef SMIPC_MCA_MISREAD_H
#define SMIPC_MCA_MISREAD_H

#include "ompi_config.h"

#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/base/mca_base_vari.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What a parameter file or the environment gave for FRAMEWORK_smipc_NAME, or NULL. */
static inline const char *smipc_parameter_text(const char *framework, const char *name)
{
    const int index = mca_base_var_find("ompi", framework, "smipc", name);
    const mca_base_var_t *parameter = NULL;
    char variable[64];

    /* Components register before pml/smipc can refuse an Open MPI with other structures. */
    if (OBJ_CLASS(mca_base_var_t)->cls_sizeof != sizeof(*parameter)) {
        return NULL;
    }
    if (index >= 0 && mca_base_var_get(index, &parameter) == OPAL_SUCCESS &&
        parameter->mbv_file_value != NULL) {
        const mca_base_var_file_value_t *line = parameter->mbv_file_value;

        return line->mbvfv_value != NULL ? line->mbvfv_value : "";
    }
    snprintf(variable, sizeof(variable), "OMPI_MCA_%s_smipc_%s", framework, name);
    return getenv(variable);
}

static inline bool smipc_parameter_is_misread(const char *framework, const char *name)
{
    const char *text = smipc_parameter_text(framework, name);
    char *end = NULL;

    if (text == NULL) {
        return false;
    }
    errno = 0;
    (void)strtoull(text, &end, 0);
    return errno != 0 || end == text || strlen(end) > 1 || strspn(end, "kKmMgG") != strlen(end);
}

#endif
