/* Shares device memory between the processes of a node. Needs the engine's lock unless it
 * says not. */
#ifndef SMIPC_GPU_IPC_H
#define SMIPC_GPU_IPC_H

#include "gpu/buffer.h"
#include "gpu/kernel_args.h"
#include "util/settings.h"
#include "util/tuning.h"

enum {
    SMIPC_HANDLE_SIZE = 64,
    SMIPC_FOLLOWER_BITS = 16
};

/* What it takes to map an allocation. This lies in the segment, since it is needed only once. Each
 * mapping of VMM memory counts as an allocation. */
typedef struct smipc_allocation {
    uint64_t id; /* never repeats within the exporter, although addresses do */
    uint64_t base;
    uint64_t size;
    smipc_sharing_t sharing;
    uint64_t proof; /* where in the segment its context describes a page for test copies */
    union {
        uint8_t handle[SMIPC_HANDLE_SIZE]; /* of cudaMalloc memory */
        struct {
            uint64_t reserved_base; /* the range of addresses that it is mapped in */
            uint64_t reserved_size;
            uint64_t next_id; /* the mapping that follows it, once a buffer has spanned both */
            uint64_t next_record;
        } vmm;
    };
} smipc_allocation_t;

/* Valid while the allocation exists. */
typedef struct smipc_allocation_key {
    uint64_t id;
    uint64_t record : 64 - SMIPC_FOLLOWER_BITS; /* the segment offset of its smipc_allocation_t */
    uint64_t followers : SMIPC_FOLLOWER_BITS;   /* further VMM mappings that the buffer spans */
} smipc_allocation_key_t;

/* A device buffer as another process sees it. Addresses are the exporter's. */
typedef struct smipc_region {
    uint64_t gpu; /* a digest of its UUID */
    smipc_allocation_key_t data;
    uint64_t origin;
    smipc_shape_t shape;
    uint64_t nodes; /* this and `table` are sent only if the shape has roots */
    smipc_allocation_key_t table;
} smipc_region_t;

static inline size_t smipc_region_size(const smipc_region_t *region)
{
    if (region->shape.roots != 0) {
        return sizeof(*region);
    }
    return offsetof(smipc_region_t, shape.level) + region->shape.levels * sizeof(smipc_level_t);
}

/* How the exporter answers a request for an allocation's descriptor. */
typedef enum smipc_answer {
    SMIPC_ANSWER_SENT,
    SMIPC_ANSWER_LATER, /* descriptors are short, or a cuMemUnmap is in the way */
    SMIPC_ANSWER_NEVER
} smipc_answer_t;

/* What this layer has to tell other ranks. */
typedef struct smipc_gpu_callbacks {
    /* An allocation that was offered to the local rank has been freed: for smipc_gpu_revoke. */
    void (*revoke)(int local_rank, uint64_t allocation);
    /* Its descriptor is wanted: for smipc_gpu_share, whose result is
     * for smipc_gpu_take_answer. */
    void (*ask)(int local_rank, uint64_t allocation);
} smipc_gpu_callbacks_t;

/* Exporting. */

enum {
    SMIPC_EVERY_LOCAL_RANK = -1
};

/* Describes a bound buffer to a local rank. Returns how often its allocation has been used, this
 * time included, or 0 if it cannot be shared. */
size_t smipc_gpu_export(const smipc_buffer_t *buffer, int local_rank, smipc_region_t *region);

/* Given that result: will a mapping pay off? A pool hands out a new allocation at every turn, and
 * mapping one costs ten bounced messages. */
static inline bool smipc_is_worth_mapping(const smipc_buffer_t *buffer, size_t uses)
{
    return uses != 0 &&
           (buffer->memory.sharing != SMIPC_SHARED_BY_POOL || uses >= smipc_tuning.pool_min_uses ||
            uses * buffer->length >= smipc_tuning.pool_min_bytes);
}

/* Is the allocation so new, and the copy so short, that a detour is sooner than a first mapping? */
static inline bool smipc_is_fresh(size_t length, size_t uses)
{
    return length <= smipc_settings.eager_limit && uses < smipc_settings.ipc_min_uses;
}

/* Sends the local rank the descriptor of an allocation that it was offered. The program may be
 * freeing that meanwhile. */
smipc_answer_t smipc_gpu_share(int local_rank, uint64_t allocation);

/* Is there anything for the next to do? Needs no lock. */
bool smipc_gpu_may_have_freed(void);
/* Revokes what the program is heard to have freed. True if peers may hold so much of that memory
 * that the program's next allocation could fail for it. */
bool smipc_gpu_review_frees(uint64_t now);

/* Importing. */

/* One end of a copy, as this process reaches it. */
typedef struct smipc_mapping {
    smipc_view_t view;
    smipc_gpu_context_t *context; /* NULL if it is for the CPU, or is not open */
    struct smipc_import *data;
    struct smipc_import **followers; /* of `data`, up to a NULL; or NULL */
    struct smipc_import *table;
    uint64_t gpu; /* only if it is another one */
    bool on_other_gpu;
    bool is_pinned;  /* it is host memory, in the segment */
    bool has_failed; /* to open, which has been reported; any copy with it fails too */
} smipc_mapping_t;

typedef enum smipc_map_result {
    SMIPC_MAPPED,
    SMIPC_MAP_PENDING, /* the exporter has been asked for descriptors; try again after progress */
    SMIPC_MAP_BLOCKED, /* by something that will pass, such as a stale mapping */
    SMIPC_MAP_REFUSED
} smipc_map_result_t;

bool smipc_gpu_is_mapped(const smipc_gpu_context_t *context, int local_rank,
                         const smipc_region_t *region);
/* The exporter must keep the region allocated during the call. A lasting failure gets a warning. */
smipc_map_result_t smipc_gpu_map(smipc_gpu_context_t *context, int local_rank,
                                 const smipc_region_t *region, smipc_mapping_t *mapping);
/* Maps a whole allocation and its followers until their exporter revokes them, and sets `base`. The
 * exporter may be freeing them meanwhile, so a handle that fails gets no warning. This waits for no
 * kernel. */
smipc_map_result_t smipc_gpu_borrow(smipc_gpu_context_t *context, int local_rank, uint64_t gpu,
                                    smipc_allocation_key_t key, uint64_t *base);
void smipc_gpu_take_answer(int local_rank, uint64_t allocation, smipc_answer_t answer);
/* For a bound buffer of this process. False if it belongs to another context. */
bool smipc_gpu_map_own(smipc_gpu_context_t *context, const smipc_buffer_t *buffer,
                       smipc_mapping_t *mapping);
/* Does nothing unless it is open. */
void smipc_gpu_unmap(smipc_mapping_t *mapping);
void smipc_gpu_revoke(int local_rank, uint64_t allocation);
/* Closes what was revoked or evicted. False if some must wait for the program's kernels. */
bool smipc_gpu_close_unused(void);

/* For a host buffer, or a bound one in its own context. False after an error has been reported. */
static inline bool smipc_map_buffer(const smipc_buffer_t *buffer, smipc_mapping_t *mapping)
{
    if (buffer->on_device) {
        return smipc_gpu_map_own(buffer->memory.context, buffer, mapping);
    }
    *mapping = (smipc_mapping_t){.view.origin = buffer->origin};
    if (buffer->layout != NULL) {
        mapping->view.shape = buffer->shape;
        mapping->view.nodes = (uintptr_t)buffer->layout->nodes;
    }
    return true;
}

#endif
