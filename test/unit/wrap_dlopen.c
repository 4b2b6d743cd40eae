/* Preloaded to wrap dlopen, as sanitizers do. The loader then ignores the caller's run path. */
#include "config.h"

#include <dlfcn.h>

void *dlopen(const char *file, int mode)
{
    /* Volatile, since a tail call would hide this frame from the loader. */
    void *volatile handle = ((__typeof__(&dlopen))dlsym(RTLD_NEXT, "dlopen"))(file, mode);

    return handle;
}
