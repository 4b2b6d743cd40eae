/* The bookkeeping of one context's open mappings: which to keep and which to close next. A mapping
 * in use is never offered for closing, even if that exceeds the limits. */
#ifndef SMIPC_GPU_CUDA_IPC_IMPORT_CACHE_H
#define SMIPC_GPU_CUDA_IPC_IMPORT_CACHE_H

#include "gpu/ipc.h"
#include "util/containers.h"

typedef struct smipc_import {
    ucs_list_link_t link;
    int local_rank;
    smipc_allocation_t allocation; /* in the exporter's address space */
    uint64_t record;               /* the segment offset of the exporter's description of it */
    uint64_t mapped_at; /* 0 if it is awaited, was refused, or was closed ahead of its last user */
    void *pool;
    struct smipc_mirror *mirror; /* that VMM memory is mapped in */
    size_t users;
    uint64_t wanted_until; /* a transfer is waiting to use it, so no limit evicts it before then */
    bool is_awaited;       /* its descriptor has been asked for, which counts as a user */
    bool is_stale;         /* the exporter has freed it */
    bool is_borrowed;      /* it stays until it is stale, which counts as a user */
    bool may_be_freed;     /* while it is being opened */
    bool on_other_gpu;
} smipc_import_t;

typedef struct smipc_import_cache {
    smipc_map_t by_identity;
    ucs_list_link_t unused; /* the stale first, then the least recently used */
    size_t bytes;
    size_t entry_limit;
    size_t byte_limit;
} smipc_import_cache_t;

void smipc_import_cache_init(smipc_import_cache_t *cache, size_t entry_limit, size_t byte_limit);

smipc_import_t *smipc_import_cache_find(const smipc_import_cache_t *cache, int local_rank,
                                        uint64_t id);
/* Enters a copy of `import`, with one user. */
smipc_import_t *smipc_import_cache_add(smipc_import_cache_t *cache, const smipc_import_t *import);
void smipc_import_cache_acquire(smipc_import_t *import);
void smipc_import_cache_release(smipc_import_cache_t *cache, smipc_import_t *import);

void smipc_import_cache_mark_stale(smipc_import_cache_t *cache, smipc_import_t *import);
/* The local rank's mappings that overlap a range of its addresses, one a call. Start `cursor`
 * at 0. */
smipc_import_t *smipc_import_cache_next_overlap(const smipc_import_cache_t *cache, int local_rank,
                                                uint64_t base, uint64_t size, size_t *cursor);

/* The next mapping to close, also to make room for `incoming` bytes unless 0. NULL if none. */
smipc_import_t *smipc_import_cache_victim(const smipc_import_cache_t *cache, size_t incoming);
void smipc_import_cache_remove(smipc_import_cache_t *cache, smipc_import_t *import);

#endif
