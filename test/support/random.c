#include "config.h"

#include "support/random.h"

#include "support/check.h"

#include <string.h>

enum {
    BLOCK_WORDS = 512,
    BLOCK_SIZE = BLOCK_WORDS * sizeof(uint64_t)
};

static const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
static const uint64_t odd_bytes = 0x0101010101010101U;

/* SplitMix64. */
uint64_t test_random_next(test_random_t *random)
{
    random->state += golden_ratio;
    uint64_t value = random->state;
    value = (value ^ (value >> 30U)) * 0xBF58476D1CE4E5B9U;
    value = (value ^ (value >> 27U)) * 0x94D049BB133111EBU;
    return value ^ (value >> 31U);
}

uint64_t test_random_below(test_random_t *random, uint64_t limit)
{
    CHECK(limit > 0);
    return test_random_next(random) % limit;
}

size_t test_random_size(test_random_t *random, size_t maximum)
{
    const unsigned bits = 64U - (unsigned)__builtin_clzll(maximum | 1U);

    return test_random_below(random, (maximum >> test_random_below(random, bits)) + 1);
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

void test_pattern_fill(void *data, size_t size, uint64_t seed, size_t position)
{
    test_random_t random = {seed};
    const uint64_t key = test_random_next(&random);
    uint64_t block[BLOCK_WORDS + 1];

    for (size_t done = 0; done < size; done += BLOCK_SIZE) {
        const size_t length = smaller(size - done, BLOCK_SIZE);
        uint64_t word = key + (((position + done) / sizeof(word)) * golden_ratio);

        for (size_t i = 0; i <= (length + sizeof(word) - 1) / sizeof(word); i++) {
            block[i] = word | odd_bytes;
            word += golden_ratio;
        }
        memcpy((uint8_t *)data + done, (uint8_t *)block + (position % sizeof(word)), length);
    }
}

static void compare(const uint8_t *data, const uint8_t *expected, size_t size, size_t position,
                    const char *what)
{
    if (size == 0 || memcmp(data, expected, size) == 0) {
        return;
    }
    size_t i = 0;
    while (i + 1 < size && data[i] == expected[i]) {
        i++;
    }
    FAIL("byte %zu of %s is 0x%02x%s, expected 0x%02x%s", position + i, what, data[i],
         data[i] == TEST_BLANK ? " (blank)" : "", expected[i],
         expected[i] == TEST_BLANK ? " (blank)" : "");
}

void test_pattern_expect(const void *data, size_t size, uint64_t seed, size_t position)
{
    uint8_t expected[BLOCK_SIZE];

    for (size_t done = 0; done < size; done += BLOCK_SIZE) {
        const size_t length = smaller(size - done, BLOCK_SIZE);

        test_pattern_fill(expected, length, seed, position + done);
        compare((const uint8_t *)data + done, expected, length, position + done, "the data");
    }
}

void test_blank_expect(const void *data, size_t size, const char *what)
{
    uint8_t blank[BLOCK_SIZE];

    memset(blank, TEST_BLANK, smaller(size, BLOCK_SIZE));
    for (size_t done = 0; done < size; done += BLOCK_SIZE) {
        compare((const uint8_t *)data + done, blank, smaller(size - done, BLOCK_SIZE), done, what);
    }
}

void test_bytes_expect(const void *data, const void *expected, size_t size)
{
    compare(data, expected, size, 0, "the data");
}
