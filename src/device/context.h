/* What can be done with any of the program's CUDA contexts. */
#ifndef SMIPC_DEVICE_CONTEXT_H
#define SMIPC_DEVICE_CONTEXT_H

#include "device/memory.h"

extern smipc_gpu_context_t *smipc_gpu_contexts;

/* True from the first device buffer on. Until then no progress is needed. */
static inline bool smipc_gpu_is_in_use(void)
{
    return smipc_gpu_contexts != NULL;
}

/* Bracket calls that need the context to be current. False after an error has been reported. */
bool smipc_gpu_push_context(smipc_gpu_context_t *context);
void smipc_gpu_pop_context(void);
/* So do these, for calls that need none. Outside either pair, most calls would invalidate a graph
 * that the program is capturing. */
void smipc_gpu_relax_captures(void);
void smipc_gpu_restore_captures(void);

/* Bracket calls into a library that uses CUDA itself, as UCX does. They may nest. */
void smipc_gpu_begin_foreign_calls(void);
void smipc_gpu_end_foreign_calls(void);

/* A digest of its GPU's UUID, which is never 0. */
uint64_t smipc_gpu_of(const smipc_gpu_context_t *context);

bool smipc_context_is_alive(smipc_gpu_context_t *context);
/* The same, and reports an error if not. */
bool smipc_context_is_usable(smipc_gpu_context_t *context);
void smipc_context_free_later(smipc_gpu_context_t *context, uint64_t memory, bool is_on_host);
/* Drops its mappings of the segment. Those that may still be registered have to stay mapped. */
void smipc_context_drop_extents(smipc_gpu_context_t *context, bool may_be_registered);

/* The rest need the context to be current. */

/* The device address of a segment offset. 0 after an error has been reported. */
uint64_t smipc_context_reach(smipc_gpu_context_t *context, uint64_t offset);
void smipc_context_unregister_extents(smipc_gpu_context_t *context);
void smipc_context_collect_garbage(smipc_gpu_context_t *context);

#endif
