/* Tells host from device memory. Safe from any thread, without the engine's lock. */
#ifndef SMIPC_GPU_MEMORY_H
#define SMIPC_GPU_MEMORY_H

#include "util/base.h"

typedef struct smipc_gpu_context smipc_gpu_context_t;

enum {
    SMIPC_GPU_PAGE = 2 * SMIPC_MIB
};

/* How another process can map an allocation. */
typedef enum smipc_sharing {
    SMIPC_SHARED_NOT,
    SMIPC_SHARED_BY_HANDLE, /* cudaMalloc memory */
    SMIPC_SHARED_BY_VMM,    /* a descriptor for each of its mappings */
    SMIPC_SHARED_BY_POOL    /* a descriptor of its pool */
} smipc_sharing_t;

/* What the driver says of the allocation under a device buffer. */
typedef struct smipc_gpu_memory {
    smipc_gpu_context_t *context; /* NULL until smipc_gpu_bind */
    void *cu_context;             /* pool and VMM memory have none */
    unsigned long long context_id;
    uint64_t id;
    /* For VMM memory, the base and size are those of the mapping in which the buffer starts. */
    uint64_t base;
    uint64_t size;
    uint64_t end; /* of the buffer */
    int device;
    smipc_sharing_t sharing;
    bool is_managed;
    bool may_be_on_host;
    bool is_exceeded; /* the buffer goes on into other allocations */
    bool is_ordered;  /* plain cudaMemcpy calls on it return only when done */
} smipc_gpu_memory_t;

/* The build has CUDA support and the driver is installed. */
bool smipc_supports_cuda(void);

/* Has this thread a current context? */
bool smipc_has_cuda_context(void);

/* Is this a thread in which CUDA runs host functions, and permits no call? The driver must be
 * running. */
bool smipc_is_in_host_function(void);

/* Is the byte at this address out of the CPU's reach? Managed memory is not. */
bool smipc_is_device_memory(const void *address);

/* For data in [lowest, highest), with gaps if `is_sparse`. `on_device` must start as false, and
 * `memory` is set only for device memory. */
smipc_status_t smipc_memory_classify(uintptr_t lowest, uintptr_t highest, bool is_sparse,
                                     bool *on_device, smipc_gpu_memory_t *memory);

/* Describes the allocation or VMM mapping at an address. False unless it is device memory. */
bool smipc_memory_describe(uint64_t address, smipc_gpu_memory_t *memory);

#endif
