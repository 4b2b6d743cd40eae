/* Where a loaded library lies. smipc's parts find each other this way, so a tree can be moved. */
#ifndef SMIPC_UTIL_LIBRARY_H
#define SMIPC_UTIL_LIBRARY_H

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* The file of the library that holds `address`, or "" if none does. */
static inline const char *smipc_library_of(const void *address)
{
    Dl_info library;

    return dladdr(address, &library) != 0 ? library.dli_fname : "";
}

/* Returns `path`, set to `name` in the directory of that library. */
static inline const char *smipc_path_beside(const void *address, const char *name,
                                            char path[PATH_MAX])
{
    const char *library = smipc_library_of(address);
    const char *slash = strrchr(library, '/');

    snprintf(path, PATH_MAX, "%.*s%s", slash != NULL ? (int)(slash + 1 - library) : 0, library,
             name);
    return path;
}

#endif
