/* Device memory with a cudaIpc handle, for messages between two buffers that have none. It grows
 * with the data in flight, since every refill costs ranks that share a GPU two context switches. */
#ifndef SMIPC_GPU_CUDA_MEMORY_BOUNCE_H
#define SMIPC_GPU_CUDA_MEMORY_BOUNCE_H

#include "gpu/buffer.h"

void smipc_bounce_init(smipc_gpu_context_t *context);
/* Turns the blocks into garbage. No chunk may be in use. */
void smipc_bounce_release(smipc_gpu_context_t *context);

#endif
