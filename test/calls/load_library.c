/* load_library local|global LIBRARY: runs counted_main() from a program that does not link MPI. */
#include "config.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    if (3 != argc) {
        fprintf(stderr, "usage: load_library local|global LIBRARY\n");
        return 2;
    }
    if (NULL != dlsym(RTLD_DEFAULT, "MPI_Init")) {
        fprintf(stderr, "libmpi is loaded already\n");
        return 1;
    }
    void *library =
        dlopen(argv[2], RTLD_NOW | (strcmp(argv[1], "local") ? RTLD_GLOBAL : RTLD_LOCAL));
    int (*run)(void) = NULL != library ? dlsym(library, "counted_main") : NULL;
    if (NULL == run) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    return run();
}
