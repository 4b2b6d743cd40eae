/* Asks the driver about addresses, for gpu/memory.h and for this layer. */
#ifndef SMIPC_GPU_CUDA_MEMORY_CLASSIFY_H
#define SMIPC_GPU_CUDA_MEMORY_CLASSIFY_H

#include "gpu/memory.h"

void smipc_memory_start(void);

/* The id of the allocation or VMM mapping at an address, which is 0 if there is none. False if the
 * driver has failed to say. */
bool smipc_memory_identify(uint64_t address, uint64_t *id);

/* For managed memory: is the page there now? */
bool smipc_memory_is_with_cpu(uintptr_t address);

#endif
