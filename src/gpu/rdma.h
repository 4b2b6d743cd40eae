/* Device memory that a network card reads or writes, by GPUDirect RDMA. Needs the engine's lock. */
#ifndef SMIPC_GPU_RDMA_H
#define SMIPC_GPU_RDMA_H

#include "gpu/buffer.h"

/* Is the bound buffer VMM memory within one mapping on the GPU, which a card may register? */
bool smipc_rdma_is_one_mapping(const smipc_buffer_t *buffer);

/* A card's writes may still be on their way when it reports them done. The launch of a kernel waits
 * for them, but a kernel that is running already would read stale bytes. */

/* Can the next make sure of them? */
bool smipc_rdma_can_flush(smipc_gpu_context_t *context);
/* Returns when every kernel would see them. False after an error has been reported. */
bool smipc_rdma_flush(smipc_gpu_context_t *context);

#endif
