#include "config.h"

#include "transfer/slots.h"

#include "support/check.h"
#include "support/random.h"

#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 16,
    GAP = 48
};

static size_t slot_room(int size)
{
    return ((size_t)size + GAP) / ALIGNMENT * ALIGNMENT;
}

slots_t slots_create(test_memory_t kind, const int *sizes, int count, int skew)
{
    slots_t slots = {.count = count,
                     .at = test_calloc(count, sizeof(*slots.at)),
                     .size = test_calloc(count, sizeof(*slots.size))};
    size_t total = 0;

    for (int i = 0; i < count; i++) {
        total += slot_room(sizes[i]);
    }
    slots.buffer = test_buffer_alloc(kind, total, 0);
    slots.image = memset(test_calloc(total, 1), TEST_BLANK, total);
    uint8_t *next = slots.buffer.data;
    for (int i = 0; i < count; i++) {
        slots.at[i] = next + (i * skew) % ALIGNMENT;
        slots.size[i] = sizes[i];
        next += slot_room(sizes[i]);
    }
    return slots;
}

uint8_t *slots_image(const slots_t *slots, int slot)
{
    CHECK(slot >= 0 && slot < slots->count);
    return slots->image + (slots->at[slot] - slots->buffer.data);
}

void slots_expect(slots_t *slots, int slot, uint64_t seed, int length)
{
    uint8_t *image = slots_image(slots, slot);

    CHECK(length <= slots->size[slot]);
    test_pattern_fill(image, length, seed, 0);
}

void slots_expect_all(slots_t *slots, uint64_t seed)
{
    for (int i = 0; i < slots->count; i++) {
        slots_expect(slots, i, seed + i, slots->size[i]);
    }
}

void slots_fill(slots_t *slots, uint64_t seed)
{
    slots_expect_all(slots, seed);
    test_buffer_write(&slots->buffer, 0, slots->image, slots->buffer.size);
}

void slots_clear(slots_t *slots)
{
    memset(slots->image, TEST_BLANK, slots->buffer.size);
    test_buffer_clear(&slots->buffer);
}

static _Noreturn void report_difference(const slots_t *slots, const uint8_t *found)
{
    size_t offset = 0;
    int slot = 0;

    while (offset + 1 < slots->buffer.size && found[offset] == slots->image[offset]) {
        offset++;
    }
    const uint8_t *address = slots->buffer.data + offset;
    while (slot + 1 < slots->count && slots->at[slot + 1] <= address) {
        slot++;
    }
    FAIL("byte %td of slot %d (%d bytes of %s memory) is 0x%02x, expected 0x%02x; blank is 0x%02x",
         address - slots->at[slot], slot, slots->size[slot], test_memory_name(slots->buffer.kind),
         found[offset], slots->image[offset], TEST_BLANK);
}

void slots_verify(const slots_t *slots)
{
    uint8_t *found = test_buffer_snapshot(&slots->buffer);

    if (memcmp(found, slots->image, slots->buffer.size) != 0) {
        report_difference(slots, found);
    }
    free(found);
}

void slots_finish(slots_t *slots)
{
    slots_verify(slots);
    test_buffer_free(&slots->buffer);
    free(slots->image);
    free(slots->at);
    free(slots->size);
}
