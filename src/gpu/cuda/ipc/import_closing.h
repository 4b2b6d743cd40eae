/* Enters imports into a context's cache, and closes them when they are revoked or evicted. */
#ifndef SMIPC_GPU_CUDA_IPC_IMPORT_CLOSING_H
#define SMIPC_GPU_CUDA_IPC_IMPORT_CLOSING_H

#include "gpu/cuda/ipc/import_cache.h"

extern bool smipc_imports_need_closing;

static inline bool smipc_import_is_by_handle(const smipc_import_t *import)
{
    return import->allocation.sharing == SMIPC_SHARED_BY_HANDLE;
}

bool smipc_import_is_revoked(const smipc_import_t *import);

/* Enters a copy of `import`, with one user. */
smipc_import_t *smipc_imports_add(smipc_gpu_context_t *context, const smipc_import_t *import);
/* A mapping by cudaIpc handle is closed only with `close`, and else forgotten. */
void smipc_imports_remove(smipc_gpu_context_t *context, smipc_import_t *import, bool close);
/* The same for all of the context's. */
void smipc_imports_drop(smipc_gpu_context_t *context, bool close);

/* Closes what is stale or over the limits, with room for `incoming` bytes. False if a mapping is
 * left that should go. */
bool smipc_imports_trim(smipc_gpu_context_t *context, size_t incoming);
/* Needs no idle context. */
void smipc_imports_close_stale_vmm(void);
/* Closes the mappings of the newcomer's kind that overlap a range of its exporter's addresses. If a
 * new allocation covers the range they have been freed, so any copy that still counts as their user
 * is over. False if the program's kernels are in the way, or the newcomer is the freed one. */
bool smipc_imports_close_overlapping(smipc_gpu_context_t *context, const smipc_import_t *newcomer,
                                     uint64_t base, uint64_t size, bool are_freed);

/* Does what smipc_gpu_revoke would for each revocation that has been sent but not yet read. */
void smipc_imports_find_revoked(void);
/* For the program's own cuIpcOpenMemHandle. Closes the stale mappings, or if there are none, all by
 * handle that are not in use. False if it has closed none. */
bool smipc_imports_make_way(void);

#endif
