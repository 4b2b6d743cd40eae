/* The words that all of a process's partitioned requests draw on: device memory for their state,
 * and the host memory by which their kernels learn that the process is ending. */
#ifndef SMIPC_PART_MEMORY_H
#define SMIPC_PART_MEMORY_H

#include "gpu/buffer.h"

/* At most SMIPC_GPU_PAGE bytes that peers can map, which `buffer` then describes. NULL after an
 * error has been reported. */
smipc_chunk_t *smipc_part_memory_get(smipc_gpu_context_t *context, size_t size,
                                     smipc_buffer_t *buffer);
/* The segment offset of the process's smipc_part_process_t. */
uint64_t smipc_part_process_words(void);
/* Before the GPU layer stops, and after all chunks have been given back. */
void smipc_part_memory_stop(void);

#endif
