/* Many message buffers in one allocation, with blank bytes between them. A host image says what
 * the whole should hold, so filling and checking take one driver call each. */
#ifndef SMIPC_TEST_SLOTS_H
#define SMIPC_TEST_SLOTS_H

#include "support/buffer.h"

typedef struct {
    test_buffer_t buffer;
    uint8_t *image;
    int count;
    uint8_t **at;
    int *size;
} slots_t;

/* Blank slots. Slot i begins (i * skew) % 16 bytes past a 16-byte boundary. */
slots_t slots_create(test_memory_t kind, const int *sizes, int count, int skew);

/* Writes pattern seed + i into slot i. */
void slots_fill(slots_t *slots, uint64_t seed);
void slots_clear(slots_t *slots);

/* The slot's place in the image. */
uint8_t *slots_image(const slots_t *slots, int slot);

/* Notes that the slot should now begin with `length` bytes of the seed's pattern. */
void slots_expect(slots_t *slots, int slot, uint64_t seed, int length);

/* Notes that the slots should be as slots_fill would make them. */
void slots_expect_all(slots_t *slots, uint64_t seed);

/* Fails unless every byte, gaps and guards included, is as written or noted. */
void slots_verify(const slots_t *slots);

/* Verifies and frees. */
void slots_finish(slots_t *slots);

#endif
