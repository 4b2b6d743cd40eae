/* libsmipc_select.so, which the compiler wrappers link. Their mpi-ext.h tells a program that MPI
 * takes GPU memory, so the program gets smipc however it is started, unless the job names a PML. */
#include "config.h"

#include "util/library.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>

static const char pml_variable[] = "OMPI_MCA_pml";
static const char path_variable[] = "OMPI_MCA_mca_base_component_path";

/* A list that starts with ^ only excludes, and sites often set one. */
static bool leaves_choice_open(const char *pml)
{
    return NULL == pml || '\0' == pml[0] || ('^' == pml[0] && NULL == strstr(pml, "smipc"));
}

static const char *other_components(void)
{
    /* Debian 13's mpirun gives the ranks PMIx's component path in place of Open MPI's. */
    static const char of_pmix[] = "/lib/pmix";
    const char *path = getenv(path_variable);
    const char *found = NULL != path ? strstr(path, of_pmix) : NULL;

    if (NULL == path || '\0' == path[0] || (NULL != found && 0 == strcmp(found, of_pmix))) {
        return "SYSTEM_DEFAULT:USER_DEFAULT";
    }
    return path;
}

__attribute__((constructor)) static void select_smipc(void)
{
    char beside[PATH_MAX];
    char components[PATH_MAX];
    char *path = NULL;
    int has_begun = 0;

    /* A library that is loaded after MPI_Init comes too late to choose. */
    if (!leaves_choice_open(getenv(pml_variable)) || MPI_SUCCESS != PMPI_Initialized(&has_begun) ||
        has_begun) {
        return;
    }
    smipc_path_beside(pml_variable, SMIPC_LIB_TO_COMPONENTS, beside);
    if (NULL == realpath(beside, components) ||
        asprintf(&path, "%s:%s", components, other_components()) < 0 ||
        0 != setenv(path_variable, path, 1) || 0 != setenv(pml_variable, "smipc", 1)) {
        fprintf(stderr,
                "smipc: cannot select the components in %s: %m. Reinstall smipc, or name another "
                "PML with --mca pml.\n",
                beside);
        exit(EXIT_FAILURE);
    }
    free(path);
}
