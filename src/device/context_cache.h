/* Finds the context of device memory, and creates and destroys smipc's state for it. */
#ifndef SMIPC_DEVICE_CONTEXT_CACHE_H
#define SMIPC_DEVICE_CONTEXT_CACHE_H

#include "device/memory.h"

/* The context in which to copy this memory. NULL after an error has been reported. */
smipc_gpu_context_t *smipc_context_for(const smipc_gpu_memory_t *memory);
void smipc_contexts_stop(void);

#endif
