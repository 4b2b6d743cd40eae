/* Keeps the guess, which gpu/gpu.h describes, at who owns a GPU that ranks take turns on. */
#ifndef SMIPC_GPU_CUDA_OWNER_H
#define SMIPC_GPU_CUDA_OWNER_H

#include "gpu/gpu.h"

void smipc_owner_join(smipc_gpu_context_t *context);
void smipc_owner_leave(smipc_gpu_context_t *context);
void smipc_owner_take(smipc_gpu_context_t *context);
void smipc_owner_hand_over_if_due(smipc_gpu_context_t *context);
/* Is another user of the GPU outside MPI, so that it may have kernels waiting? */
bool smipc_owner_is_contested(const smipc_gpu_context_t *context);

#endif
