/* What smipc keeps for each CUDA context that holds a message buffer. Private to this layer. */
#ifndef SMIPC_GPU_CUDA_STATE_H
#define SMIPC_GPU_CUDA_STATE_H

#include "gpu/copy.h"
#include "gpu/cuda/driver/driver.h"
#include "gpu/cuda/ipc/import_cache.h"
#include "gpu/links.h"
#include "gpu/memory.h"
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

_Static_assert((int)SMIPC_ROUTES == (int)SMIPC_GATES, "each queue's kernels have a gate");

/* In the segment. Each only ever rises, to a batch's sequence number. */
typedef struct smipc_batch_flags {
    _Atomic uint64_t done;
    _Atomic uint64_t withdrawn; /* no kernel is making its copies, and none will start to */
} smipc_batch_flags_t;

/* Copies that are launched together. Batches end in any order, so each has flags of its own. Peers
 * may be watching those, so a batch is used again only after it has succeeded. */
typedef struct smipc_batch {
    ucs_list_link_t link;
    struct smipc_queue *queue;
    ucs_list_link_t copies;
    size_t count;
    size_t bytes;
    uint64_t sequence;
    smipc_chunk_t *flags_chunk;
    const smipc_batch_flags_t *flags;
    CUdeviceptr flags_on_device;
    const struct smipc_copy_engine *engine;
    uint32_t ticket;     /* of its last kernel; 0 if it cannot be withdrawn */
    uint64_t overdue_at; /* when to withdraw it */
    bool is_withdrawing;
} smipc_batch_t;

/* A stream for kernels, which may have to wait for room while DMA copies go on. */
typedef struct smipc_kernel_stream {
    CUstream handle;
    uint32_t last_ticket;
    uint32_t withdrawn_ticket;
    size_t withdrawals; /* since it was last seen empty */
} smipc_kernel_stream_t;

enum {
    SMIPC_LINK_STREAMS = 7,
    SMIPC_FAILED_OPENS = 16
};

/* The way to another GPU. */
typedef struct smipc_link {
    uint64_t gpu;
    uint32_t stream; /* which of the queue's its DMA copies take */
    bool is_pcie;
} smipc_link_t;

/* DMA copies on one stream run one after another, so those on different links get one each. */
typedef struct smipc_link_stream {
    CUstream handle; /* NULL at first, and always for the first link, which has the queue's own */
    CUevent event;
} smipc_link_stream_t;

typedef struct smipc_failed_open {
    uint64_t allocation;
    uint64_t retry_at;
    int local_rank;
} smipc_failed_open_t;

/* The copies of one route. */
typedef struct smipc_queue {
    smipc_route_t route;
    CUstream stream; /* for everything but kernels */
    smipc_kernel_stream_t kernels;
    smipc_link_stream_t link_streams[SMIPC_LINK_STREAMS];
    bool has_wide_writes; /* the GPU's streams can write 64 bits at once */
    uint64_t last_sequence;
    uint64_t next_health_check;
    smipc_chunk_t *detour_chunk; /* pinned memory for copies that avoid the compute units */
    CUdeviceptr detour;
    smipc_batch_t *next_batch; /* NULL until a copy is submitted */
    ucs_list_link_t launched;  /* batches, oldest first */
    ucs_list_link_t spare;
    ucs_list_link_t failed;
    struct smipc_mailbox_end *mailbox; /* of its waiting kernels; NULL at first */
    uint64_t mailbox_tries;
} smipc_queue_t;

typedef struct smipc_bounce {
    smipc_pool_t pool;
    CUdeviceptr *blocks;
    size_t block_count;
    uint64_t last_use;
} smipc_bounce_t;

/* What the test copy through GDRCopy has shown. */
typedef enum smipc_cpu_access {
    SMIPC_CPU_ACCESS_UNTRIED,
    SMIPC_CPU_ACCESS_PROVEN,
    SMIPC_CPU_ACCESS_NONE
} smipc_cpu_access_t;

/* How a running kernel comes to see what a network card has written. */
typedef enum smipc_rdma_writes {
    SMIPC_RDMA_UNKNOWN,
    SMIPC_RDMA_ORDERED,
    SMIPC_RDMA_FLUSHED,
    SMIPC_RDMA_UNSAFE
} smipc_rdma_writes_t;

typedef struct smipc_garbage {
    CUdeviceptr memory;
    bool is_on_host;
} smipc_garbage_t;

struct smipc_gpu_context {
    struct smipc_gpu_context *next;
    CUcontext handle;
    unsigned long long id; /* changes with cudaDeviceReset, although the handle does not */
    CUdevice device;
    uint64_t gpu; /* smipc_gpu_digest */
    unsigned full_grid;
    bool is_retained;
    bool is_gone;                  /* destroyed or reset by the program, with everything in it */
    bool allows_lingering_kernels; /* some systems forbid the CPU managed memory while one runs */
    bool launches_block;
    bool wants_sync_flag;   /* a buffer has needed SYNC_MEMOPS on the context, which lacks it */
    bool orders_all_memory; /* it has the flag, and the copies from before that have ended */
    /* Called once, when it is found to be gone. */
    void (*forget)(smipc_gpu_context_t *context);

    smipc_gpu_owner_t *owner; /* NULL if the GPU is not time-sliced, as under MPS */
    uint64_t owner_changes;
    int last_peer; /* the local rank of the last copy */
    unsigned pushes_in_a_row;
    double detour_debt; /* nanoseconds spent avoiding a switch since the owner last changed */

    CUstream follower; /* a blocking stream, which therefore follows the default one; or NULL */
    smipc_chunk_t *follower_word;
    CUevent idle_event;
    uint64_t idle_event_epoch; /* the compute epoch in which it was recorded; 0 if never */
    uint64_t idle_epoch;       /* the last one known to have no work running */

    CUmodule module;
    CUfunction kernels[SMIPC_KERNEL_COUNT];
    CUdeviceptr gates;
    CUresult module_error;   /* of the last try */
    uint64_t retry_load_at;  /* after such an error, or UINT64_MAX for never ... */
    uint64_t retry_interval; /* ... which doubles each time */
    uint64_t unloaded_debt;  /* nanoseconds of detours for want of the module ... */
    uint64_t next_load_wait; /* ... and at how many to wait as long for an idle context */

    smipc_queue_t queues[SMIPC_ROUTES];
    smipc_map_t slabs; /* this context's own registered mappings of the segment */
    smipc_import_cache_t imports;
    smipc_map_t peer_gpus;  /* what peer_gpu.c has found of each, by digest */
    CUdeviceptr proof_page; /* where it and the peers do that */
    smipc_chunk_t *proof_record;
    bool has_sought_proof;
    smipc_failed_open_t failed_opens[SMIPC_FAILED_OPENS]; /* the latest */
    size_t failed_open_count;
    smipc_link_t *links;
    size_t link_count;
    smipc_link_summary_t link_summary;
    smipc_bounce_t bounce;
    smipc_cpu_access_t cpu_access;
    smipc_rdma_writes_t rdma_writes;
    smipc_garbage_t *garbage; /* waits to be freed until that would not block */
    size_t garbage_count;
};

/* Names a GPU throughout the node, whatever its ordinal. Never 0. */
static inline uint64_t smipc_gpu_digest(const CUuuid *uuid)
{
    uint64_t halves[2];

    memcpy(halves, uuid->bytes, sizeof(halves));
    return (halves[0] * 0x9e3779b97f4a7c15U + halves[1]) << 1 | 1;
}

#endif
