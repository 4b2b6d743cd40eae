/*
 * libsmipc_preload.so. It defines both MPI_X and PMPI_X: Fortran's bindings and profilers call the
 * latter. MPI_X passes the call on to any profiler that comes later in the search order, whose own
 * call of PMPI_X comes back here, so a profiler sees each call once wherever it is.
 */
#include "config.h"

#include "preload/calls.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/memory.h"
#include "engine/progress.h"
#include "util/library.h"

struct call {
    _Atomic(void *) next;    /* the MPI_X after this library's */
    _Atomic(void *) real;    /* the PMPI_X after this library's */
    _Atomic(void *) handler; /* in smipc_calls.so */
};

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

static void *find_handler(const char *name)
{
    char path[PATH_MAX];
    void *library =
        dlopen(smipc_path_beside(&this_library, "smipc_calls.so", path), RTLD_NOW | RTLD_LOCAL);
    void *handler = NULL != library ? dlsym(library, name) : NULL;
    if (NULL == handler) {
        fprintf(stderr, "smipc: %s; reinstall smipc\n", dlerror());
        abort();
    }
    return handler;
}

static void *resolve(_Atomic(void *) *cache, void *(*find)(const char *), const char *name)
{
    void *function = atomic_load(cache);
    if (NULL == function) {
        function = find(name);
        atomic_store(cache, function);
    }
    return function;
}

static int report_missing(const char *name)
{
    fprintf(stderr, "smipc: %s was called, but no loaded library provides it\n", name);
    return MPI_ERR_INTERN;
}

#define DEFINE_CALL(name, parameters, arguments)                                                   \
    static struct call call_##name;                                                                \
    static int run_##name parameters                                                               \
    {                                                                                              \
        __typeof__(PMPI_##name) *real = resolve(&call_##name.real, find_next, "PMPI_" #name);      \
        if (NULL == real) {                                                                        \
            return report_missing("MPI_" #name);                                                   \
        }                                                                                          \
        if (!smipc_is_active()) {                                                                  \
            return real arguments;                                                                 \
        }                                                                                          \
        __typeof__(smipc_handle_##name) *handler =                                                 \
            resolve(&call_##name.handler, find_handler, "smipc_handle_" #name);                    \
        return handler(real, SMIPC_UNWRAP arguments);                                              \
    }                                                                                              \
    int PMPI_##name parameters                                                                     \
    {                                                                                              \
        return run_##name arguments;                                                               \
    }                                                                                              \
    int MPI_##name parameters                                                                      \
    {                                                                                              \
        __typeof__(MPI_##name) *next = resolve(&call_##name.next, find_next, "MPI_" #name);        \
        if (NULL == next || next == resolve(&call_##name.real, find_next, "PMPI_" #name)) {        \
            next = run_##name;                                                                     \
        }                                                                                          \
        return next arguments;                                                                     \
    }

SMIPC_CALLS(DEFINE_CALL)

__attribute__((visibility("default"))) int MPIX_Query_cuda_support(void);

int MPIX_Query_cuda_support(void)
{
    /* Programs also ask before MPI_Init, when only the launcher's choice is known. */
    const char *pml = getenv("OMPI_MCA_pml");
    if (smipc_is_active() || (NULL != pml && 0 == strcmp(pml, "smipc"))) {
        return smipc_supports_cuda();
    }
    static _Atomic(void *) cache;
    int (*next)(void) = resolve(&cache, find_next, "MPIX_Query_cuda_support");
    return NULL != next ? next() : 0;
}
