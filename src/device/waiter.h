/* A rank that waits in MPI launches its copy kernel ahead, which takes the launch off the path of
 * the next small messages. Until that kernel ends it has a place on the GPU, and it holds up
 * cudaDeviceSynchronize, so it stays only for microseconds. */
#ifndef SMIPC_DEVICE_WAITER_H
#define SMIPC_DEVICE_WAITER_H

#include "device/memory.h"
#include "layout/shape.h"

struct smipc_batch;
struct smipc_queue;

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

/* Is the local rank, which may be this one, waiting with a kernel that copies between such shapes?
 */
bool smipc_waiter_is_ready(int local_rank, const smipc_shape_t *one, const smipc_shape_t *other,
                           size_t length);

/* The rest are for this layer. */

/* Learns from each batch whether a waiting kernel would be of use, and on which queue. */
void smipc_waiter_observe(smipc_gpu_context_t *context, const struct smipc_batch *batch);
/* Ends the queue's kernel, if it has one, once that has done its jobs. */
void smipc_waiter_dismiss(struct smipc_queue *queue);
/* When the context is gone or going, and no kernel of the queue's is left. */
void smipc_waiter_destroy(struct smipc_queue *queue);

bool smipc_waiter_can_take(const struct smipc_batch *batch);
/* False after an error has been reported. */
bool smipc_waiter_post(smipc_gpu_context_t *context, struct smipc_batch *batch);

#endif
