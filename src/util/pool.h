/* Deals out chunks of memory that the CPU may be unable to touch, in power-of-two sizes. */
#ifndef SMIPC_UTIL_POOL_H
#define SMIPC_UTIL_POOL_H

#include "util/base.h"

typedef struct smipc_chunk {
    struct smipc_chunk *next;
    struct smipc_pool *pool;
    uint64_t address; /* in whatever terms the pool's `grow` uses */
    unsigned size_log2;
} smipc_chunk_t;

typedef struct smipc_pool {
    size_t block_size; /* a power of two */
    bool (*grow)(struct smipc_pool *pool, uint64_t *block);
    smipc_chunk_t *spare[64];
    uint64_t next;
    size_t left;
    size_t chunks_in_use;
} smipc_pool_t;

/* `size` is at most the block size. NULL if the pool cannot grow. */
smipc_chunk_t *smipc_pool_get(smipc_pool_t *pool, size_t size);
/* Does nothing with NULL. */
void smipc_pool_put(smipc_chunk_t *chunk);
/* Returns the address, which the pool will not deal out again, and forgets the chunk. */
uint64_t smipc_pool_retire(smipc_chunk_t *chunk);
/* Forgets all blocks; freeing them is the owner's business. */
void smipc_pool_reset(smipc_pool_t *pool);

#endif
