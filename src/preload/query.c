/* libsmipc_preload.so: MPIX_Query_cuda_support for a program that asks before MPI_Init. Open MPI
 * has loaded no component by then, and only the environment says that it will load smipc. */
#include "config.h"

#include "gpu/memory.h"
#include "util/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char this_library; /* any address in it will do */

struct library_search {
    const char *after;
    bool passed;
    int skip;
    char path[PATH_MAX];
};

static int visit_library(struct dl_phdr_info *library, size_t size, void *data)
{
    (void)size;
    struct library_search *search = data;
    if (!search->passed) {
        search->passed = 0 == strcmp(library->dlpi_name, search->after);
        return 0;
    }
    if (search->skip-- > 0) {
        return 0;
    }
    snprintf(search->path, sizeof(search->path), "%s", library->dlpi_name);
    return 1;
}

/* RTLD_NEXT misses an MPI library that was loaded with RTLD_LOCAL, as Python modules load it. */
static void *find_next(const char *name)
{
    void *function = dlsym(RTLD_NEXT, name);
    for (int index = 0; NULL == function; index++) {
        struct library_search search = {.after = smipc_library_of(&this_library), .skip = index};
        if (0 == dl_iterate_phdr(visit_library, &search)) {
            break;
        }
        /* The library that has the function stays open, since its address is kept. */
        void *library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (NULL != library && NULL == (function = dlsym(library, name))) {
            dlclose(library);
        }
    }
    return function;
}

__attribute__((visibility("default"))) int MPIX_Query_cuda_support(void);

int MPIX_Query_cuda_support(void)
{
    const char *pml = getenv("OMPI_MCA_pml");

    if (NULL != pml && 0 == strcmp(pml, "smipc")) {
        return smipc_supports_cuda();
    }

    int (*next)(void) = find_next("MPIX_Query_cuda_support");

    return NULL != next ? next() : 0;
}
