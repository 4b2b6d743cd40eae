/* Pinned host memory, which the CPU and every context's kernels reach at the same address. It is
 * kept for the next use, since allocating it is slow and freeing it waits for the GPU. */
#ifndef SMIPC_DEVICE_PINNED_H
#define SMIPC_DEVICE_PINNED_H

#include "device/memory.h"

typedef struct smipc_pinned {
    void *memory;
    size_t size;
    smipc_gpu_context_t *context; /* the memory dies with it */
    struct smipc_pinned *next;
} smipc_pinned_t;

/* At least `size` bytes, or NULL. New memory belongs to the context of `gpu_address`. */
smipc_pinned_t *smipc_pinned_get(const void *gpu_address, size_t size);
void smipc_pinned_put(smipc_pinned_t *block);
/* Before the contexts stop. */
void smipc_pinned_stop(void);

#endif
