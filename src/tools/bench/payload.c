#include "config.h"

#include "tools/bench/payload.h"

#include "tools/bench/fail.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SLOT_ALIGNMENT = 256
};

uint64_t smipc_payload_word(int rank, size_t slot, size_t index)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    uint64_t word = ((uint64_t)rank << 48 ^ (uint64_t)slot << 28 ^ index) * golden_ratio + 1;
    word = (word ^ word >> 32) * golden_ratio;
    /* Without this bit, not even a message of one byte can look erased. */
    return (word ^ word >> 32) & ~(uint64_t)0x80;
}

struct smipc_slots smipc_payload_slots(size_t count, size_t bytes)
{
    return (struct smipc_slots){
        .count = count,
        .pitch = (bytes / SLOT_ALIGNMENT + 1) * SLOT_ALIGNMENT,
        .piece_size = bytes,
        .piece_count = 1,
    };
}

void smipc_payload_open_send(struct smipc_trial *trial, smipc_image_fn *make_image)
{
    trial->send = smipc_buffer_allocate(trial->memory, trial->slots.count * trial->slots.pitch);
    smipc_payload_fill_send(trial, make_image);
}

void smipc_payload_fill_send(const struct smipc_trial *trial, smipc_image_fn *make_image)
{
    const size_t pitch = trial->slots.pitch;
    unsigned char *image = smipc_resize(NULL, pitch, 1);
    for (size_t slot = 0; slot < trial->slots.count; slot++) {
        make_image(trial, slot, image);
        smipc_buffer_write(&trial->send, slot * pitch, image, pitch);
    }
    free(image);
}

void smipc_payload_open_receive(struct smipc_trial *trial)
{
    trial->receive = smipc_buffer_allocate(trial->memory, trial->slots.count * trial->slots.pitch);
    smipc_payload_erase(trial);
}

void smipc_payload_erase(const struct smipc_trial *trial)
{
    if (trial->receive.data != NULL) {
        smipc_buffer_set(&trial->receive, SMIPC_ERASED);
    }
}

bool smipc_payload_compare(const struct smipc_trial *trial, const void *actual,
                           const void *expected, size_t size, size_t base)
{
    if (memcmp(actual, expected, size) == 0) {
        return true;
    }
    const unsigned char *found = actual;
    const unsigned char *wanted = expected;
    size_t i = 0;
    while (found[i] == wanted[i]) {
        i++;
    }
    fprintf(stderr,
            "smipc-bench: wrong data in %s at %zu bytes: byte %zu of rank %d's %s buffer "
            "is 0x%02x, not 0x%02x\n",
            trial->point->test->name, trial->point->bytes, base + i, trial->rank,
            smipc_memory_names[trial->memory], found[i], wanted[i]);
    return false;
}

bool smipc_payload_holds(const struct smipc_trial *trial, const struct smipc_buffer *buffer,
                         size_t offset, const void *expected, size_t size)
{
    void *actual = smipc_resize(NULL, size, 1);
    smipc_buffer_read(buffer, offset, actual, size);
    const bool right = smipc_payload_compare(trial, actual, expected, size, offset);
    free(actual);
    return right;
}

bool smipc_payload_check(const struct smipc_trial *trial, smipc_image_fn *make_image)
{
    if (trial->receive.data == NULL) {
        return true;
    }
    const size_t pitch = trial->slots.pitch;
    unsigned char *expected = smipc_resize(NULL, pitch, 1);
    bool right = true;
    for (size_t slot = 0; right && slot < trial->slots.count; slot++) {
        make_image(trial, slot, expected);
        right = smipc_payload_holds(trial, &trial->receive, slot * pitch, expected, pitch);
    }
    free(expected);
    return right;
}

static void fill(int rank, size_t slot, unsigned char *image, size_t size)
{
    uint64_t word = 0;
    size_t offset = 0;
    for (; offset + sizeof(word) <= size; offset += sizeof(word)) {
        word = smipc_payload_word(rank, slot, offset / sizeof(word));
        memcpy(image + offset, &word, sizeof(word));
    }
    word = smipc_payload_word(rank, slot, offset / sizeof(word));
    memcpy(image + offset, &word, size - offset);
}

void smipc_payload_sent(const struct smipc_trial *trial, size_t slot, unsigned char *image)
{
    fill(trial->rank, trial->first_slot + slot, image, trial->slots.pitch);
}

void smipc_payload_delivered(const struct smipc_trial *trial, int source, size_t source_slot,
                             unsigned char *image)
{
    const struct smipc_slots *slots = &trial->slots;
    fill(source, trial->first_slot + source_slot, image, slots->pitch);
    size_t gap = 0;
    for (size_t i = 0; i < slots->piece_count; i++) {
        const size_t piece = slots->piece_offsets != NULL ? (size_t)slots->piece_offsets[i] : 0;
        memset(image + gap, SMIPC_ERASED, piece - gap);
        gap = piece + slots->piece_size;
    }
    memset(image + gap, SMIPC_ERASED, slots->pitch - gap);
}
