/*
 * Finds the MPI functions that the program calls.
 *
 * On Open MPI 6 a process has those of Open MPI's own ABI or those of the standard ABI. They share
 * their names, but not their handles and constants. So the components link with neither library,
 * and call no MPI function that takes a handle.
 */
#ifndef SMIPC_MCA_BINDINGS_H
#define SMIPC_MCA_BINDINGS_H

#include "mca/compat_mpi.h"

#include <dlfcn.h>
#include <stddef.h>

enum {
    SMIPC_ABI_COUNT = 2
};

/* Handles for dlsym. A process may have loaded both libraries, though it can use only one. */
typedef struct smipc_bindings {
    void *libraries[SMIPC_ABI_COUNT];
    size_t count;
} smipc_bindings_t;

/* NULL if the process has not loaded it. Otherwise it stays loaded from now on. */
static inline void *smipc_bindings_open(const char *name)
{
    return name != NULL ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

/* `otherwise` is the handle to use with an Open MPI that has no such libraries. */
static inline smipc_bindings_t smipc_bindings_find(void *otherwise)
{
    const char *const names[SMIPC_ABI_COUNT] = {SMIPC_OWN_BINDINGS, SMIPC_STANDARD_BINDINGS};
    smipc_bindings_t found = {0};

    for (size_t i = 0; i < SMIPC_ABI_COUNT; i++) {
        found.libraries[found.count] = smipc_bindings_open(names[i]);
        found.count += found.libraries[found.count] != NULL ? 1 : 0;
    }
    return found.count != 0 ? found : (smipc_bindings_t){{otherwise}, 1};
}

#endif
