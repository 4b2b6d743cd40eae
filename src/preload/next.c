#include "config.h"

#include "preload/next.h"

#include "util/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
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

void *smipc_find_next(const char *name)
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
