/* What can be done with any of the program's CUDA contexts. */
#ifndef SMIPC_GPU_CUDA_CONTEXT_H
#define SMIPC_GPU_CUDA_CONTEXT_H

#include "gpu/gpu.h"

/* Bracket calls that need no context. Outside these and smipc_gpu_push_context, most calls would
 * invalidate a graph that the program is capturing. */
void smipc_gpu_relax_captures(void);
void smipc_gpu_restore_captures(void);

/* Is it alive? Reports an error if not. */
bool smipc_context_is_usable(smipc_gpu_context_t *context);
void smipc_context_free_later(smipc_gpu_context_t *context, uint64_t memory, bool is_on_host);
/* The CPU's address for a device address in the segment. NULL for any other. */
void *smipc_context_host_address(const smipc_gpu_context_t *context, uint64_t address);
/* Drops its mappings of the segment. Those that may still be registered have to stay mapped. */
void smipc_context_drop_slabs(smipc_gpu_context_t *context, bool may_be_registered);

/* The rest need the context to be current. */

/* The device address of a segment offset. 0 after an error has been reported. */
uint64_t smipc_context_reach(smipc_gpu_context_t *context, uint64_t offset);
void smipc_context_unregister_slabs(smipc_gpu_context_t *context);
void smipc_context_collect_garbage(smipc_gpu_context_t *context);

#endif
