#include "config.h"

#include "util/pool.h"

#include "util/assert.h"

#include <stdlib.h>

static unsigned floor_log2(size_t value)
{
    return 63U - (unsigned)__builtin_clzll(value);
}

static void carve(smipc_pool_t *pool, unsigned size_log2)
{
    smipc_chunk_t *chunk = smipc_allocate(sizeof(*chunk));

    *chunk = (smipc_chunk_t){pool->spare[size_log2], pool, pool->next, size_log2};
    pool->spare[size_log2] = chunk;
    pool->next += (size_t)1 << size_log2;
    pool->left -= (size_t)1 << size_log2;
}

static bool start_block(smipc_pool_t *pool)
{
    uint64_t block = 0;

    if (!pool->grow(pool, &block)) {
        return false;
    }
    while (pool->left != 0) {
        carve(pool, floor_log2(pool->left));
    }
    pool->next = block;
    pool->left = pool->block_size;
    return true;
}

smipc_chunk_t *smipc_pool_get(smipc_pool_t *pool, size_t size)
{
    unsigned size_log2 = floor_log2(smipc_max(size, SMIPC_CACHE_LINE) - 1) + 1;

    SMIPC_ASSERT(size <= pool->block_size);
    if (pool->spare[size_log2] == NULL && (pool->left >> size_log2 != 0 || start_block(pool))) {
        carve(pool, size_log2);
    }
    while (pool->spare[size_log2] == NULL) {
        if (++size_log2 > floor_log2(pool->block_size)) {
            return NULL;
        }
    }

    smipc_chunk_t *chunk = pool->spare[size_log2];

    pool->spare[size_log2] = chunk->next;
    pool->chunks_in_use++;
    if (SMIPC_ENABLE_ASSERTIONS) {
        chunk->next = chunk; /* as no spare one does */
    }
    return chunk;
}

void smipc_pool_put(smipc_chunk_t *chunk)
{
    if (chunk != NULL) {
        SMIPC_ASSERT(chunk->next == chunk && chunk->pool->chunks_in_use > 0);
        chunk->next = chunk->pool->spare[chunk->size_log2];
        chunk->pool->spare[chunk->size_log2] = chunk;
        chunk->pool->chunks_in_use--;
    }
}

uint64_t smipc_pool_retire(smipc_chunk_t *chunk)
{
    const uint64_t address = chunk->address;

    chunk->pool->chunks_in_use--;
    free(chunk);
    return address;
}

void smipc_pool_reset(smipc_pool_t *pool)
{
    for (size_t i = 0; i < sizeof(pool->spare) / sizeof(pool->spare[0]); i++) {
        while (pool->spare[i] != NULL) {
            smipc_chunk_t *chunk = pool->spare[i];

            pool->spare[i] = chunk->next;
            free(chunk);
        }
    }
    pool->left = 0;
}
