/* Launches kernels so that they can be withdrawn. Nothing tells beforehand whether the GPU has room
 * for one, and a kernel of the program's that fills it may be waiting for the message. The context
 * must be current, and its module loaded. */
#ifndef SMIPC_GPU_CUDA_EXEC_KERNEL_STREAM_H
#define SMIPC_GPU_CUDA_EXEC_KERNEL_STREAM_H

#include "gpu/cuda/state.h"

/* A non-blocking stream of the highest priority. A full GPU may have no memory for one. */
bool smipc_stream_create(CUstream *stream);
/* Raises a 64-bit word behind all that is on the stream. */
CUresult smipc_stream_raise(const smipc_queue_t *queue, CUstream stream, CUdeviceptr flag,
                            uint64_t value);

/* Creates the queue's, the first time. */
bool smipc_kernel_stream_open(smipc_queue_t *queue);

CUdeviceptr smipc_kernel_gate(const smipc_gpu_context_t *context, const smipc_queue_t *queue);
/* For the queue's next launch. */
smipc_pass_t smipc_kernel_pass(const smipc_gpu_context_t *context, smipc_queue_t *queue);
/* What a kernel does at the batch's end. */
smipc_signal_t smipc_kernel_signal(const smipc_batch_t *batch);
/* On the open stream. False after an error has been reported. */
bool smipc_kernel_launch(smipc_gpu_context_t *context, smipc_queue_t *queue, smipc_kernel_t kernel,
                         uint64_t blocks, unsigned threads, const void *argument);

/* A copy engine's `withdraw`. */
bool smipc_kernel_withdraw(smipc_gpu_context_t *context, smipc_batch_t *batch);
/* How many of the queue's withdrawn launches may still be waiting for room. */
size_t smipc_kernels_stuck(smipc_queue_t *queue);

#endif
