/* All that the rest of smipc knows of CUDA. Calls need the engine's lock unless they say not, and
 * leave the thread's current context as they found it. A "local rank" is a rank's index in the
 * segment.
 */
#ifndef SMIPC_DEVICE_GPU_H
#define SMIPC_DEVICE_GPU_H

#include "device/buffer.h"
#include "util/containers.h"
#include "util/pool.h"
#include "device/kernel_args.h"

enum {
    SMIPC_UUID_SIZE = 16,
    SMIPC_HANDLE_SIZE = 64,
    SMIPC_BOUNCE_FRAGMENT = 16 * SMIPC_MIB
};

/* Loads the driver, if there is one, without initializing it. `revoke` must tell a local rank that
 * an allocation which was offered to it has been freed. */
void smipc_gpu_start(void (*revoke)(int local_rank, uint64_t allocation));
void smipc_gpu_stop(void);

/* True from the first device buffer on. Until then no progress is needed. */
extern bool smipc_gpu_in_use;

/* Launches what was submitted and completes what has finished. Returns the number of events. */
int smipc_gpu_progress(uint64_t now);

/* The text of the last CUDA error. */
const char *smipc_gpu_last_error(void);

/* Buffers */

/* Sets status, on_device and memory for data in [lowest, highest). Needs no lock. */
void smipc_gpu_classify(smipc_buffer_t *buffer, uintptr_t lowest, uintptr_t highest);
/* Readies a device buffer for copies, or sets its status. */
void smipc_gpu_bind(smipc_buffer_t *buffer);
/* The layout is about to be freed. */
void smipc_gpu_forget_layout(smipc_layout_t *layout);
/* Bracket calls into a library that needs the buffer's context to be current. */
bool smipc_gpu_push_context(smipc_gpu_context_t *context);
void smipc_gpu_pop_context(void);

/* Sharing memory between processes */

typedef struct smipc_allocation {
    uint64_t id; /* never repeats within the owner, although addresses do */
    uint64_t base;
    uint64_t size;
    uint8_t handle[SMIPC_HANDLE_SIZE];
} smipc_allocation_t;

/* A device buffer as another process sees it. Addresses are the owner's. */
typedef struct smipc_region {
    uint8_t gpu[SMIPC_UUID_SIZE];
    smipc_allocation_t data;
    smipc_view_t view;
    smipc_allocation_t table; /* holds view.nodes; sent only if the shape has roots */
} smipc_region_t;

static inline size_t smipc_region_size(const smipc_region_t *region)
{
    if (region->view.shape.roots != 0) {
        return sizeof(*region);
    }
    return offsetof(smipc_region_t, view.shape.level) +
           region->view.shape.levels * sizeof(smipc_level_t);
}

enum {
    SMIPC_EVERY_LOCAL_RANK = -1
};

/* Describes a bound buffer to a local rank. Returns how often its allocation has been used, this
 * time included, or 0 if it has no handle. */
size_t smipc_gpu_export(const smipc_buffer_t *buffer, int local_rank, smipc_region_t *region);
/* Frees the device memory that smipc no longer needs, and revokes every export that is gone. */
void smipc_gpu_reclaim(void);

/* The other end of a copy, reachable from one of this process's contexts. */
typedef struct smipc_mapping {
    smipc_view_t view;
    smipc_gpu_context_t *context;
    struct smipc_import *data;
    struct smipc_import *table;
    bool on_other_gpu;
    bool failure_is_passing; /* if mapping failed: only a stale mapping was in the way */
} smipc_mapping_t;

bool smipc_gpu_is_mapped(const smipc_gpu_context_t *context, int local_rank,
                         const smipc_region_t *region);
/* False if the region cannot be opened. A lasting cause gets a warning. */
bool smipc_gpu_map(smipc_gpu_context_t *context, int local_rank, const smipc_region_t *region,
                   smipc_mapping_t *mapping);
/* For a bound buffer of this process. False if it belongs to another context. */
bool smipc_gpu_map_own(smipc_gpu_context_t *context, const smipc_buffer_t *buffer,
                       smipc_mapping_t *mapping);
void smipc_gpu_unmap(smipc_mapping_t *mapping);
void smipc_gpu_revoke(int local_rank, uint64_t allocation);
/* Closes what was revoked or evicted. False if some must wait for the program's kernels. */
bool smipc_gpu_close_unused(void);

/* Device memory that has a handle, described as a bound buffer. NULL if there is none to spare. */
smipc_chunk_t *smipc_gpu_get_bounce(smipc_gpu_context_t *context, size_t length,
                                    smipc_buffer_t *buffer);

/* Sharing a GPU between processes */

/* Bracket time spent inside MPI. From the gaps follows whether the program may have run kernels. */
uint64_t smipc_gpu_enter(void);
void smipc_gpu_leave(void);
/* Tells the others that a stretch of work is beginning, which they should not take for absence. */
void smipc_gpu_stay(void);
/* The time of the last enter or leave. */
uint64_t smipc_gpu_clock(void);
/* Has the local rank been outside MPI for longer than this? */
bool smipc_gpu_is_away(int local_rank, uint64_t nanoseconds);
/* Notes a copy that this process makes for a message to or from the local rank. */
void smipc_gpu_note_copy(smipc_gpu_context_t *context, int local_rank, bool push);
/* Would the local rank's copy spare a context switch on the GPU that `context` and `gpu` both name?
 */
bool smipc_gpu_is_owned_by(const smipc_gpu_context_t *context, const uint8_t *gpu, int local_rank);

/* Copies */

/* The caller sets length, done and owner. `done` runs in a later smipc_gpu_progress. */
typedef struct smipc_gpu_copy {
    size_t length;
    void (*done)(struct smipc_gpu_copy *copy);
    void *owner;
    smipc_status_t status;
    uint64_t flag;     /* the segment offset of a 64-bit word that the GPU raises ... */
    uint64_t sequence; /* ... to at least this value if, and only if, the copy succeeds */
    ucs_list_link_t link;
    smipc_view_t from;
    smipc_view_t to;
    const smipc_reduction_t *reduction; /* instead of the views, unless NULL */
} smipc_gpu_copy_t;

/* Between a bound buffer, from `position` on, and packed bytes at an offset in the segment. */
void smipc_gpu_copy_to_host(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                            uint64_t offset);
void smipc_gpu_copy_from_host(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                              uint64_t offset);
/* Between a bound buffer, from `position` on, and a mapping in the same context. */
void smipc_gpu_copy_mapped(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                           const smipc_mapping_t *mapping, bool push);

/* Between two mappings of one context, each from a position on. */
void smipc_gpu_copy_between(smipc_gpu_copy_t *copy, const smipc_mapping_t *from,
                            size_t from_position, const smipc_mapping_t *to, size_t to_position);

/* Would a kernel start without waiting for the program's? Waits up to `timeout` nanoseconds, and
 * 10 ms at most, for those to end. */
bool smipc_gpu_can_launch(smipc_gpu_context_t *context, uint64_t timeout);
/* `reduction` must stay until the copy is done. */
void smipc_gpu_reduce(smipc_gpu_copy_t *copy, smipc_gpu_context_t *context,
                      const smipc_reduction_t *reduction);

/* NVTX ranges */

uint64_t smipc_gpu_start_range(const char *text);
void smipc_gpu_end_range(uint64_t range);

#endif
