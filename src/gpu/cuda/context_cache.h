/* Finds the context of device memory, and creates and destroys smipc's state for it. */
#ifndef SMIPC_GPU_CUDA_CONTEXT_CACHE_H
#define SMIPC_GPU_CUDA_CONTEXT_CACHE_H

#include "gpu/memory.h"

/* The context in which to copy this memory. NULL after an error has been reported. */
smipc_gpu_context_t *smipc_context_for(const smipc_gpu_memory_t *memory);
void smipc_contexts_stop(void);

#endif
