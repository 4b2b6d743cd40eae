/* Tells host from device memory. Safe from any thread, without the engine's lock. */
#ifndef SMIPC_DEVICE_MEMORY_H
#define SMIPC_DEVICE_MEMORY_H

#include "util/base.h"

typedef struct smipc_gpu_context smipc_gpu_context_t;

/* What the driver says of the allocation under a device buffer. */
typedef struct smipc_gpu_memory {
    smipc_gpu_context_t *context; /* NULL until smipc_gpu_bind */
    void *cu_context;             /* pool and VMM memory have none */
    uint64_t id;
    uint64_t base;
    uint64_t size;
    int device;
    bool is_managed;
    bool has_handle;
    bool is_exceeded; /* the buffer goes on into other allocations */
    bool is_ordered;  /* plain cudaMemcpy calls on it return only when done */
} smipc_gpu_memory_t;

void smipc_memory_start(void);

/* The build has CUDA support and the driver is installed. */
bool smipc_supports_cuda(void);

/* Is the byte at this address out of the CPU's reach? Managed memory is not. One driver query. */
bool smipc_is_device_memory(const void *address);

/* For data in [lowest, highest), with gaps if `is_sparse`. `on_device` must start as false, and
 * `memory` is set only for device memory. */
smipc_status_t smipc_memory_classify(uintptr_t lowest, uintptr_t highest, bool is_sparse,
                                     bool *on_device, smipc_gpu_memory_t *memory);

#endif
