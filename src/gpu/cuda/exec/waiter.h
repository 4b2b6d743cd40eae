/* Decides when to launch the waiting kernel that gpu/copy.h describes, and posts batches to it. */
#ifndef SMIPC_GPU_CUDA_EXEC_WAITER_H
#define SMIPC_GPU_CUDA_EXEC_WAITER_H

#include "gpu/copy.h"

struct smipc_batch;
struct smipc_queue;

/* Learns from each batch whether a waiting kernel would be of use, and on which queue. */
void smipc_waiter_observe(smipc_gpu_context_t *context, const struct smipc_batch *batch);
/* Ends the queue's kernel, if it has one, once that has done its commands. */
void smipc_waiter_dismiss(struct smipc_queue *queue);
/* When the context is gone or going, and no kernel of the queue's is left. */
void smipc_waiter_destroy(struct smipc_queue *queue);

bool smipc_waiter_can_take(const struct smipc_batch *batch);
/* False after an error has been reported. */
bool smipc_waiter_post(smipc_gpu_context_t *context, struct smipc_batch *batch);

#endif
