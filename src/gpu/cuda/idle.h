/* What the program has running in a context, which must be current. No call can see all of its
 * streams and leave a graph capture intact, so smipc looks only while it hears of no capture. */
#ifndef SMIPC_GPU_CUDA_IDLE_H
#define SMIPC_GPU_CUDA_IDLE_H

#include "gpu/memory.h"

/* Counts the gaps between MPI calls that were long enough to launch a kernel in. Starts at 1. */
extern uint64_t smipc_compute_epoch;

/* Have the program's kernels ended, or do they within `timeout` nanoseconds? Never in the progress
 * thread, since the program may launch one at any moment. */
bool smipc_context_is_idle(smipc_gpu_context_t *context, uint64_t timeout);
/* The same by a fresh look, before loading a module, freeing memory or closing a mapping. Those
 * wait for the kernels, which might be waiting for a message. */
bool smipc_context_may_block(smipc_gpu_context_t *context, uint64_t timeout);

/* Does every plain cudaMemcpy and cudaMemset return only when done? Any context may be current. */
bool smipc_context_orders_plain_copies(smipc_gpu_context_t *context);
/* Waits for any plain cudaMemcpy or cudaMemset that has returned early, and where it may, sees to
 * it that none does again. False after an error has been reported. */
bool smipc_context_order_plain_copies(smipc_gpu_context_t *context);
/* Takes a chance to see to that, if an earlier call had none. */
void smipc_context_set_sync_flag(smipc_gpu_context_t *context);

#endif
