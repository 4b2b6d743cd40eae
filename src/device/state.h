/* What smipc keeps for each CUDA context that holds a message buffer. Private to this layer. */
#ifndef SMIPC_DEVICE_STATE_H
#define SMIPC_DEVICE_STATE_H

#include "device/copy.h"
#include "device/driver.h"
#include "device/import_cache.h"
#include "device/memory.h"
#include "shm/segment.h"

typedef enum smipc_route {
    SMIPC_ROUTE_SAME_GPU,
    SMIPC_ROUTE_OTHER_GPU,
    SMIPC_ROUTE_TO_HOST,
    SMIPC_ROUTE_FROM_HOST,
    SMIPC_ROUTES
} smipc_route_t;

typedef enum smipc_kernel {
#define SMIPC_KERNEL_ENUMERATOR(name, argument) name##_kernel,
    SMIPC_KERNELS(SMIPC_KERNEL_ENUMERATOR) SMIPC_KERNEL_COUNT
} smipc_kernel_t;

/* The copies of one route. Each batch ends by writing its sequence number to the flag. */
typedef struct smipc_queue {
    smipc_route_t route;
    CUstream stream;
    smipc_chunk_t *flag_chunk; /* kept until finalize, since peers may be watching it */
    CUdeviceptr flag_on_device;
    const _Atomic uint64_t *flag;
    uint64_t last_sequence;
    uint64_t next_health_check;
    smipc_chunk_t *detour_chunk; /* pinned memory for copies that avoid the compute units */
    CUdeviceptr detour;
    ucs_list_link_t submitted; /* the next batch */
    ucs_list_link_t launched;
} smipc_queue_t;

typedef struct smipc_bounce {
    smipc_pool_t pool;
    CUdeviceptr *blocks;
    size_t block_count;
    uint64_t last_use;
} smipc_bounce_t;

struct smipc_gpu_context {
    struct smipc_gpu_context *next;
    CUcontext handle;
    unsigned long long id; /* changes with cudaDeviceReset, although the handle does not */
    CUdevice device;
    CUuuid uuid;
    unsigned full_grid;
    bool is_retained;
    bool is_gone;   /* destroyed or reset by the program, with everything in it */
    bool is_broken; /* a launch has failed, so flags must not be raised any more */
    bool orders_all_memory;
    /* Called once, when it is found to be gone. */
    void (*forget)(smipc_gpu_context_t *context);

    smipc_gpu_owner_t *owner; /* NULL if the GPU is not time-sliced, as under MPS */
    uint64_t owner_changes;
    int last_peer; /* the local rank of the last copy */
    unsigned pushes_in_a_row;
    double detour_debt; /* nanoseconds spent avoiding a switch since the owner last changed */

    CUevent idle_event;
    uint64_t idle_event_epoch; /* the compute epoch in which it was recorded; 0 if never */
    uint64_t idle_epoch;       /* the last one known to have no work running */

    CUmodule module;
    CUfunction kernels[SMIPC_KERNEL_COUNT];
    CUresult module_error;

    smipc_queue_t queues[SMIPC_ROUTES];
    smipc_map_t extents; /* this context's own registered mappings of the segment */
    smipc_import_cache_t imports;
    smipc_bounce_t bounce;
    CUdeviceptr *garbage; /* waits to be freed until that would not block */
    size_t garbage_count;
};

#endif
