/* Diverts an entry point of the CUDA driver to a hook, with UCX's patcher. That needs no preload,
 * and reaches callers that have looked the function up already, such as a static runtime. */
#ifndef SMIPC_GPU_CUDA_DRIVER_PATCHER_H
#define SMIPC_GPU_CUDA_DRIVER_PATCHER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct smipc_patch {
    const char *symbol; /* as the library exports it */
    const char *name;   /* as the runtime asks cuGetProcAddress for it */
    int version;        /* the CUDA version for which that gives this symbol */
    void (*hook)(void);
    void *original; /* a function pointer, which gets what the hook must call */
    /* Only for a call that frees memory. A UCX with CUDA support may have patched that already, and
     * then calls this in place of the hook, before the memory goes. */
    void (*on_free)(uint64_t address, size_t size);
    bool refuses_one; /* as its first argument; otherwise it must refuse 0, or do no harm */
} smipc_patch_t;

#pragma GCC visibility push(hidden)

/* Patches the driver, which need not be initialized, and proves that a call arrives. True as well
 * if the driver lacks the function. One thread at a time, and once for each function. */
bool smipc_patch_driver(const smipc_patch_t *patch);
/* Every hook asks this first, and returns at once if its call is only the proof. */
bool smipc_patch_takes_probe(void);

#pragma GCC visibility pop

#endif
