/* What smipc keeps for each CUDA context that holds a message buffer. Private to src/gpu. */
#ifndef SMIPC_DEVICE_CONTEXT_H
#define SMIPC_DEVICE_CONTEXT_H

#include "device/driver.h"
#include "device/gpu.h"
#include "device/import_cache.h"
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

/* The copies of one route. Each batch ends by writing its sequence to the flag. */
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
    ucs_list_link_t submitted;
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

    smipc_gpu_owner_t *owner; /* NULL if processes do not take turns on the GPU, as under MPS */
    uint64_t owner_changes;
    int last_peer; /* the local rank of the last copy */
    unsigned pushes_in_a_row;
    double detour_debt; /* microseconds spent avoiding a switch since the turn last changed */

    CUevent idle_event;
    uint64_t idle_event_epoch; /* the absence after which it was recorded; 0 if never */
    uint64_t idle_epoch;       /* the last absence known to have left no work running */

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

/* context.c */

extern smipc_gpu_context_t *smipc_gpu_contexts;

/* The context in which to copy this memory. NULL after an error has been reported. */
smipc_gpu_context_t *smipc_context_for(const smipc_gpu_memory_t *memory);
bool smipc_context_is_alive(smipc_gpu_context_t *context);
/* The rest need the context to be current. */
/* Have the program's kernels ended, or do they within `timeout` nanoseconds? Loading a module,
 * freeing memory and closing a mapping all wait for them, and they might be waiting for us. */
bool smipc_context_is_idle(smipc_gpu_context_t *context, uint64_t timeout);
/* The device address of a segment offset. 0 after an error has been reported. */
CUdeviceptr smipc_context_reach(smipc_gpu_context_t *context, uint64_t offset);
void smipc_context_free_later(smipc_gpu_context_t *context, CUdeviceptr memory);
void smipc_context_collect_garbage(smipc_gpu_context_t *context);

enum {
    SMIPC_IDLE_CHECK_PATIENCE = 30 * SMIPC_US
};

/* memory.c */

void smipc_memory_start(void);

/* turns.c */

/* Counts the gaps between MPI calls that were long enough to launch a kernel in. Starts at 1. */
extern uint64_t smipc_compute_epoch;
void smipc_owner_join(smipc_gpu_context_t *context);
void smipc_owner_take(smipc_gpu_context_t *context);
void smipc_owner_hand_over_if_due(smipc_gpu_context_t *context);
/* Could a kernel start now without a context switch? */
bool smipc_owner_is_self(const smipc_gpu_context_t *context);
/* Is another user of the GPU outside MPI, so that it may have kernels waiting? */
bool smipc_owner_is_contested(const smipc_gpu_context_t *context);

/* queue.c */

bool smipc_queue_open(smipc_gpu_context_t *context, smipc_queue_t *queue);
int smipc_queues_progress(uint64_t now);
void smipc_queue_fail(smipc_queue_t *queue);

/* launch.c */

/* Waits for the program's kernels the first time. The context must be current. */
bool smipc_kernels_load(smipc_gpu_context_t *context);
/* Takes the chance, so that a later copy that needs a kernel does not have to wait. */
void smipc_kernels_load_if_idle(smipc_gpu_context_t *context);
bool smipc_kernels_copy(smipc_gpu_context_t *context, smipc_queue_t *queue);

/* engines.c */

/* Microseconds that the copy engines would take for the submitted copies, or INFINITY. */
double smipc_engines_cost(const smipc_queue_t *queue);
bool smipc_engines_copy(smipc_gpu_context_t *context, smipc_queue_t *queue);

/* view.c */

/* False after an error has been reported. */
bool smipc_view_of(const smipc_buffer_t *buffer, size_t position, smipc_view_t *view);

/* export.c */

void smipc_exports_start(void (*revoke)(int local_rank, uint64_t allocation));
void smipc_exports_sweep_some(void);
void smipc_exports_sweep_all(void);
void smipc_exports_stop(void);

/* import.c */

extern bool smipc_imports_need_closing;
/* Closes every mapping, or merely forgets them unless `close`. */
void smipc_imports_drop(smipc_gpu_context_t *context, bool close);

/* bounce.c */

void smipc_bounce_init(smipc_bounce_t *bounce);
/* Turns the blocks into garbage. No chunk may be in use. */
void smipc_bounce_release(smipc_gpu_context_t *context);

#endif
