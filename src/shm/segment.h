/* The memory that a node's ranks share: one memfd, which ends with its last user.
 *
 *   header | a smipc_local_rank_t for each | a ring per ordered pair of ranks | slabs ...
 *
 * Any rank can append a slab and deal it out in chunks, which others know by their offset. */
#ifndef SMIPC_SHM_SEGMENT_H
#define SMIPC_SHM_SEGMENT_H

#include "shm/fd_passing.h"
#include "shm/ring.h"
#include "util/pool.h"

enum {
    SMIPC_SLAB_SIZE = 2 * SMIPC_MIB,
    SMIPC_NODE_GPUS = 64
};

typedef struct smipc_local_rank {
    _Alignas(2 * SMIPC_CACHE_LINE) _Atomic uint32_t ready; /* its rings are reserved */
    int32_t pid;
    uint64_t canary; /* a peer that reads this value at canary_address has the right process */
    uint64_t canary_address;
    _Atomic uint64_t gpus; /* a bit for each entry of the header's table that it uses */
    smipc_fd_address_t fd_address;
    _Atomic bool has_revocations; /* a peer has freed memory that this rank may have mapped */
    _Atomic bool has_loan_work;   /* a peer's stream needs this rank to make progress */
    _Alignas(2 * SMIPC_CACHE_LINE) _Atomic bool has_waiter; /* it waits with a kernel launched */
    _Alignas(2 * SMIPC_CACHE_LINE) _Atomic uint64_t last_in_mpi;
} smipc_local_rank_t;

/* Who is believed to have run on a GPU last. */
typedef struct smipc_gpu_owner {
    _Alignas(SMIPC_CACHE_LINE) _Atomic uint64_t gpu; /* a digest of its UUID; 0 if unused */
    _Atomic uint64_t local_rank;
    _Atomic uint64_t changes;
    _Atomic uint64_t contexts;
} smipc_gpu_owner_t;

typedef struct smipc_segment_header {
    _Atomic uint64_t slabs;
    _Atomic bool channels_lock; /* guards open_channels, which coll/node/channel.c keeps */
    uint64_t open_channels;
    smipc_gpu_owner_t owners[SMIPC_NODE_GPUS];
    smipc_local_rank_t ranks[];
} smipc_segment_header_t;

typedef struct smipc_segment {
    smipc_segment_header_t *header;
    int local_size;
    int self; /* a local rank: an index among the node's ranks */
    size_t ring_capacity;
    char **slabs; /* by offset, in slabs; NULL for one that this process has not mapped */
    size_t slab_count;
} smipc_segment_t;

extern smipc_segment_t smipc_segment;

/* Collective over the `count` owners of the addresses. Tells which of them share the segment. */
void smipc_segment_join(const smipc_fd_address_t *fd_addresses, int count, int self, bool *shares);
void smipc_segment_leave(void);

smipc_ring_end_t smipc_segment_ring(int from, int to);

/* At most a slab. The chunk's address is an offset; smipc_pool_put gives it back. */
smipc_chunk_t *smipc_segment_get_chunk(size_t size) __attribute__((returns_nonnull));
/* The offset of memory that is never given back. */
uint64_t smipc_segment_reserve(size_t size);
/* A new mapping of the slab that holds `offset`, for the caller to give to the next function. */
void *smipc_segment_map_slab(uint64_t offset);
void smipc_segment_unmap_slab(void *slab);

/* For the inline function below. */
void *smipc_segment_first_at(uint64_t offset) __attribute__((returns_nonnull, cold));

/* The address of any rank's chunk. */
static inline __attribute__((returns_nonnull)) void *smipc_segment_at(uint64_t offset)
{
    const size_t index = offset / SMIPC_SLAB_SIZE;

    return index < smipc_segment.slab_count && smipc_segment.slabs[index] != NULL
               ? smipc_segment.slabs[index] + offset % SMIPC_SLAB_SIZE
               : smipc_segment_first_at(offset);
}

#endif
