/* Seeded random numbers and byte patterns. */
#ifndef SMIPC_TEST_RANDOM_H
#define SMIPC_TEST_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* Fills guards and gaps. It is even and every byte of a pattern is odd, so they never agree. */
enum {
    TEST_BLANK = 0xA6
};

/* Start one as {seed}; equal seeds give equal numbers on every rank. */
typedef struct {
    uint64_t state;
} test_random_t;

uint64_t test_random_next(test_random_t *random);

/* A number from 0 to limit - 1. */
uint64_t test_random_below(test_random_t *random, uint64_t limit);

/* A number from 0 to maximum, with every order of magnitude about as likely. */
size_t test_random_size(test_random_t *random, size_t maximum);

/* Writes bytes [position, position + size) of the endless pattern that belongs to the seed. */
void test_pattern_fill(void *data, size_t size, uint64_t seed, size_t position);

/* These fail the test at the first byte that is not as described. */
void test_pattern_expect(const void *data, size_t size, uint64_t seed, size_t position);
void test_blank_expect(const void *data, size_t size, const char *what);
void test_bytes_expect(const void *data, const void *expected, size_t size);

#endif
