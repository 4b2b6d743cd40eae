/* Preloaded into sanitized jobs. Open MPI unloads its components in MPI_Finalize, and a sanitizer
 * could then neither name their code in a report nor match it with a suppression. Replacing dlclose
 * would not do: the hooks of newer UCX versions call the C library's. */
#include "config.h"

#include <dlfcn.h>

void *dlopen(const char *file, int mode)
{
    __typeof__(&dlopen) next = (__typeof__(&dlopen))dlsym(RTLD_NEXT, "dlopen");

    return next(file, mode | RTLD_NODELETE);
}
