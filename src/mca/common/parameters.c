/* Open MPI reads "16 k" as 16 and "lots" as 0 without a word, and cannot read "True" or a line
 * that ends in a comment. So smipc takes the texts from where Open MPI does, and reads
 * them itself. */
#include "config.h"

#include "mca/common/parameters.h"

#include "mca/common/variables.h"
#include "util/assignments.h"
#include "util/parameters.h"

#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/base/mca_base_vari.h"
#include "opal/mca/installdirs/installdirs.h"
#include "opal/util/argv.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Open MPI's own copy of a parameter, for those that smipc_settings holds in another form. A flag
 * is an int, since Open MPI would complain of most words for a bool. */
static union {
    int number;
    char *text;
} shown[SMIPC_PARAMETERS_MAX];

/* Open MPI counts lines only in the form NAME = VALUE, and not in the options of a tune file. */
static void read_file(const char *path, bool has_line_numbers)
{
    const mca_base_var_file_value_t *line = NULL;
    opal_list_t lines;

    OBJ_CONSTRUCT(&lines, opal_list_t);
    (void)mca_base_parse_paramfile(path, &lines); /* most of the files do not exist */
    OPAL_LIST_FOREACH(line, &lines, mca_base_var_file_value_t)
    {
        smipc_assignments_add(line->mbvfv_var, strlen(line->mbvfv_var),
                              line->mbvfv_value != NULL ? line->mbvfv_value : "", path,
                              has_line_numbers ? line->mbvfv_lineno : 0);
    }
    OPAL_LIST_DESTRUCT(&lines);
}

/* The files that a parameter lists, the strongest first. */
static void read_listed_files(const char *name, bool has_line_numbers)
{
    const char *const *list = smipc_find_variable(name);

    if (list == NULL || *list == NULL || strcmp(*list, "none") == 0) {
        return;
    }

    char **paths = opal_argv_split(*list, ',');

    for (int i = opal_argv_count(paths) - 1; i >= 0; i--) {
        read_file(paths[i], has_line_numbers);
    }
    opal_argv_free(paths);
}

/* Open MPI 5's launcher reads the user's and the site's files itself, and passes their lines on as
 * variables. They are read again so that a message can name the line. */
static void read_launchers_files(void)
{
    const char *home = getenv("HOME");
    char path[PATH_MAX];

    if (getenv("OPAL_SYS_PARAMS_GIVEN") != NULL) {
        snprintf(path, sizeof(path), "%s/openmpi-mca-params.conf", opal_install_dirs.sysconfdir);
        read_file(path, true);
    }
    if (getenv("OPAL_USER_PARAMS_GIVEN") != NULL && home != NULL) {
        snprintf(path, sizeof(path), "%s/.openmpi/mca-params.conf", home);
        read_file(path, true);
    }
}

static void read_environment(void)
{
    static const char prefix[] = "OMPI_MCA_";
    static const char source_prefix[] = "OMPI_MCA_SOURCE_"; /* Open MPI's note on another */

    for (char *const *variable = environ; *variable != NULL; variable++) {
        const char *equals = strchr(*variable, '=');

        if (equals != NULL && strncmp(*variable, prefix, strlen(prefix)) == 0 &&
            strncmp(*variable, source_prefix, strlen(source_prefix)) != 0) {
            const char *name = *variable + strlen(prefix);

            smipc_assignments_add(name, (size_t)(equals - name), equals + 1, NULL, 0);
        }
    }
}

/* From the weakest source to the strongest. */
static void gather_assignments(void)
{
    /* Components register before pml/smipc can refuse an Open MPI with other structures. */
    if (OBJ_CLASS(mca_base_var_file_value_t)->cls_sizeof != sizeof(mca_base_var_file_value_t)) {
        return;
    }
    read_launchers_files();
    read_listed_files("mca_base_param_files", true);
    read_listed_files("mca_base_envar_file_prefix", false);
    read_environment();
    read_listed_files("mca_base_override_param_file", true);
}

/* Open MPI sets `storage` to its own reading, which the caller must replace. */
static void register_variable(const mca_base_component_t *component,
                              const smipc_parameter_t *parameter, mca_base_var_type_t type,
                              void *storage)
{
    const char *short_name = strstr(parameter->name, "_smipc_") + strlen("_smipc_");
    const bool is_for_experts =
        parameter->kind == SMIPC_PARAMETER_TUNING || parameter->kind == SMIPC_PARAMETER_PRIORITY;
    char help[320];

    if (type == MCA_BASE_VAR_TYPE_SIZE_T && parameter->most != PTRDIFF_MAX) {
        snprintf(help, sizeof(help), "%s (%zu to %zu)", parameter->help, parameter->least,
                 parameter->most);
    } else {
        snprintf(help, sizeof(help), "%s", parameter->help);
    }

    const int index = mca_base_component_var_register(
        component, short_name, help, type, NULL, 0, 0,
        is_for_experts ? OPAL_INFO_LVL_9 : OPAL_INFO_LVL_4, MCA_BASE_VAR_SCOPE_READONLY, storage);

    /* A number beyond an int is registered all the same. */
    smipc_require(index >= 0 || index == OPAL_ERR_VALUE_OUT_OF_BOUNDS,
                  "mca_base_component_var_register");
}

static void register_parameter(const mca_base_component_t *component, size_t number)
{
    const smipc_parameter_t *parameter = &smipc_parameters[number];

    switch (parameter->kind) {
    case SMIPC_PARAMETER_LANES:
    case SMIPC_PARAMETER_TUNING:
    case SMIPC_PARAMETER_TEXT:
        shown[number].text = NULL;
        register_variable(component, parameter, MCA_BASE_VAR_TYPE_STRING, &shown[number].text);
        free(shown[number].text);
        shown[number].text = strdup(smipc_parameter_text(parameter)); /* Open MPI frees it */
        smipc_require(shown[number].text != NULL, "strdup");
        break;
    case SMIPC_PARAMETER_FLAG:
        register_variable(component, parameter, MCA_BASE_VAR_TYPE_INT, &shown[number].number);
        smipc_parameter_apply(parameter);
        shown[number].number = *(const bool *)parameter->value;
        break;
    default:
        register_variable(component, parameter,
                          parameter->kind == SMIPC_PARAMETER_PRIORITY ? MCA_BASE_VAR_TYPE_INT
                                                                      : MCA_BASE_VAR_TYPE_SIZE_T,
                          parameter->value);
        smipc_parameter_apply(parameter);
    }
}

void smipc_register_parameters(const mca_base_component_t *component)
{
    const char *framework = component->mca_type_name;

    if (smipc_assignments == NULL) {
        gather_assignments();
    }
    for (size_t i = 0; smipc_parameters[i].name != NULL; i++) {
        if (strncmp(smipc_parameters[i].name, framework, strlen(framework)) == 0) {
            register_parameter(component, i);
        }
    }
}
