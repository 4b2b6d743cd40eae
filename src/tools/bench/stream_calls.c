#include "config.h"

#include "tools/bench/stream_calls.h"

#include "tools/bench/fail.h"

#include <dlfcn.h>
#include <stddef.h>

void *smipc_find_call(const char *name)
{
    void *call = dlsym(RTLD_DEFAULT, name);
#ifdef OPEN_MPI
    if (call == NULL) {
        void *library = dlopen(SMIPC_API_LIBRARY, RTLD_NOW | RTLD_LOCAL);
        call = library != NULL ? dlsym(library, name) : NULL;
    }
#endif
    if (call == NULL) {
        smipc_fail("there is no %s (%s); the enqueue and graph tests need smipc-run, or an MPI "
                   "library with MPICH's stream calls",
                   name, dlerror());
    }
    return call;
}

struct smipc_stream_calls smipc_stream_calls_find(void)
{
#define FIND(name) .name = (__typeof__(name) *)smipc_find_call(#name),
    return (struct smipc_stream_calls){SMIPC_STREAM_CALLS(FIND)};
}

smipc_alltoall_fn *smipc_stream_calls_find_alltoall(void)
{
    return (smipc_alltoall_fn *)smipc_find_call("MPIX_Alltoall_enqueue");
}
