/* Copies and reductions on the GPU. They are put in queues, and smipc_gpu_progress launches them.
 * Needs the engine's lock. */
#ifndef SMIPC_GPU_COPY_H
#define SMIPC_GPU_COPY_H

#include "gpu/ipc.h"
#include "util/containers.h"

/* The caller sets length, done and user_data. `done` runs in a later smipc_gpu_progress. */
typedef struct smipc_gpu_copy {
    size_t length;
    void (*done)(struct smipc_gpu_copy *copy);
    void *user_data;
    smipc_status_t status;
    uint64_t flag;     /* the segment offset of a 64-bit word that the GPU raises ... */
    uint64_t sequence; /* ... to at least this number if, and only if, the copy succeeds */
    ucs_list_link_t link;
    smipc_view_t from;
    smipc_view_t to;
    uint64_t peer_gpu;            /* the other GPU, if just one end lies on such; else 0 */
    smipc_reduction_t *reduction; /* instead of the views, unless NULL */
} smipc_gpu_copy_t;

/* Is it a copy from one run of bytes to another? */
static inline bool smipc_gpu_copy_is_contiguous(const smipc_gpu_copy_t *copy)
{
    return copy->reduction == NULL && smipc_shape_is_contiguous(&copy->from.shape) &&
           smipc_shape_is_contiguous(&copy->to.shape);
}

/* Between a bound buffer, from `position` on, and a mapping in the same context. */
void smipc_gpu_copy_mapped(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                           const smipc_mapping_t *mapping, bool push);

/* Between two mappings of one context, each from a position on. */
void smipc_gpu_copy_between(smipc_gpu_copy_t *copy, const smipc_mapping_t *from,
                            size_t from_position, const smipc_mapping_t *to, size_t to_position);

/* The device address of a segment offset. 0 after an error has been reported. */
uint64_t smipc_gpu_reach(smipc_gpu_context_t *context, uint64_t offset);

/* The same as a mapping. False after an error has been reported. */
static inline bool smipc_gpu_map_pinned(smipc_gpu_context_t *context, uint64_t offset,
                                        smipc_mapping_t *mapping)
{
    *mapping = (smipc_mapping_t){
        .view.origin = smipc_gpu_reach(context, offset), .context = context, .is_pinned = true};
    mapping->has_failed = mapping->view.origin == 0;
    return !mapping->has_failed;
}

/* Copies to the device at once, and waits for that. False after an error has been reported. */
bool smipc_gpu_upload(smipc_gpu_context_t *context, uint64_t to, const void *from, size_t size);

/* Launches at once. The caller sets the operands and, of the head, all from the arithmetic to the
 * end but end_of_words. `reduction` must stay until the copy is done. `stays_on_gpu` is true if
 * every result goes to this GPU's own memory. */
void smipc_gpu_reduce(smipc_gpu_copy_t *copy, smipc_gpu_context_t *context,
                      smipc_reduction_t *reduction, bool stays_on_gpu);

/* A buffer as kernels see it. False after an error has been reported. */
bool smipc_view_of(const smipc_buffer_t *buffer, size_t position, smipc_view_t *view);

/* A rank that waits in MPI launches its copy kernel ahead, which takes the launch off the path of
 * the next small messages. Until that kernel ends it has a place on the GPU, and it holds up
 * cudaDeviceSynchronize, so it stays only for microseconds. */

/* A device request has been started, or has completed. */
void smipc_waiter_expect(void);
void smipc_waiter_forget(void);
/* A device receive is being posted. */
void smipc_waiter_prepare(void);
/* Around the program's own wait for a stream, after which it may start device requests. */
void smipc_waiter_before_stream_wait(void *stream);
void smipc_waiter_after_stream_wait(void);
/* For each progress call of a wait: at its start, and then if it has done something or nothing. */
void smipc_waiter_begin_wait(uint64_t now);
void smipc_waiter_postpone(uint64_t now);
bool smipc_waiter_launch_if_due(uint64_t now); /* true if it has tried */
void smipc_waiter_end_wait(void);

/* Is the local rank, which may be this one, waiting with a kernel that copies between
 * such shapes? */
bool smipc_waiter_is_ready(int local_rank, const smipc_shape_t *one, const smipc_shape_t *other,
                           size_t length);

#endif
