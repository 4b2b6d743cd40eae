/* The cache behind smipc_pinned_get. */
#ifndef SMIPC_GPU_CUDA_MEMORY_PINNED_H
#define SMIPC_GPU_CUDA_MEMORY_PINNED_H

#include "gpu/buffer.h"

/* Before the contexts stop. */
void smipc_pinned_stop(void);

#endif
