/* A pool against a map of the cache lines that are taken. */
#include "config.h"

#include "util/pool.h"
#include "unit/unit.h"

enum {
    BLOCK = 4096,
    MOST_BLOCKS = 16,
    HOLDERS = 64,
    ROUNDS = 100,
    STEPS = 2000
};

/* Blocks lie apart, so that a chunk which runs over the end of one is seen. */
static const uint64_t block_spacing = (uint64_t)1 << 32;

static size_t blocks;
static size_t block_limit;
static bool is_taken[MOST_BLOCKS][BLOCK / SMIPC_CACHE_LINE];

static bool grow(smipc_pool_t *pool, uint64_t *block)
{
    (void)pool;
    if (blocks == block_limit) {
        return false;
    }
    *block = blocks++ * block_spacing;
    return true;
}

static size_t size_of(const smipc_chunk_t *chunk)
{
    return (size_t)1 << chunk->size_log2;
}

static void mark(const smipc_chunk_t *chunk, bool taken)
{
    const uint64_t block = chunk->address / block_spacing;
    const uint64_t start = chunk->address % block_spacing;

    CHECK(block < blocks && start % SMIPC_CACHE_LINE == 0 && start + size_of(chunk) <= BLOCK);
    for (uint64_t at = start; at < start + size_of(chunk); at += SMIPC_CACHE_LINE) {
        CHECK(is_taken[block][at / SMIPC_CACHE_LINE] != taken);
        is_taken[block][at / SMIPC_CACHE_LINE] = taken;
    }
}

static smipc_chunk_t *get(smipc_pool_t *pool, size_t size)
{
    smipc_chunk_t *chunk = smipc_pool_get(pool, size);

    if (chunk == NULL) {
        CHECK_EQ(blocks, block_limit);
        return NULL;
    }
    CHECK(size_of(chunk) >= size);
    CHECK(size_of(chunk) == SMIPC_CACHE_LINE || size_of(chunk) < 2 * size || blocks == block_limit);
    mark(chunk, true);
    return chunk;
}

static void put(smipc_chunk_t **chunk)
{
    if (*chunk != NULL) {
        mark(*chunk, false);
    }
    smipc_pool_put(*chunk);
    *chunk = NULL;
}

static void play_round(smipc_pool_t *pool, test_random_t *random)
{
    smipc_chunk_t *held[HOLDERS] = {NULL};
    size_t count = 0;

    for (size_t step = 0; step < STEPS; step++) {
        smipc_chunk_t **holder = &held[test_random_below(random, HOLDERS)];
        const size_t size = test_random_size(random, BLOCK);

        count -= *holder != NULL;
        put(holder);
        *holder = get(pool, size);
        count += *holder != NULL;
        CHECK_EQ(pool->chunks_in_use, count);
    }
    for (size_t i = 0; i < HOLDERS; i++) {
        put(&held[i]);
    }
}

/* The rest of a block is not lost, and a pool that cannot grow falls back on larger chunks. */
static void nothing_is_wasted(smipc_pool_t *pool)
{
    blocks = 0;
    block_limit = 2;

    smipc_chunk_t *small = get(pool, 1);
    smipc_chunk_t *whole = get(pool, BLOCK);
    smipc_chunk_t *half = get(pool, BLOCK / 2);

    CHECK(small != NULL && whole != NULL && half != NULL);
    CHECK(get(pool, BLOCK / 2) == NULL);
    put(&whole);
    whole = get(pool, BLOCK / 2);
    CHECK(whole != NULL && size_of(whole) == BLOCK);
    put(&small);
    put(&whole);
    put(&half);
    smipc_pool_reset(pool);
}

void test_pool(void)
{
    test_random_t random = unit_random();
    smipc_pool_t pool = {.block_size = BLOCK, .grow = grow};

    nothing_is_wasted(&pool);
    for (size_t round = 0; round < ROUNDS; round++) {
        test_describe("round %zu", round);
        blocks = 0;
        block_limit = test_random_below(&random, MOST_BLOCKS + 1);
        play_round(&pool, &random);
        smipc_pool_reset(&pool);
    }
}
