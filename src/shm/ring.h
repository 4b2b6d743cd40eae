/* A queue of variable-sized records from one process to one other.
 *
 * A record starts on a cache line, with a word that holds its position in the stream and its size.
 * The reader polls that word, so a small message costs one cache miss. Zeroed memory is an empty
 * ring. */
#ifndef SMIPC_SHM_RING_H
#define SMIPC_SHM_RING_H

#include "util/assert.h"

#include <stdatomic.h>

typedef struct smipc_ring {
    _Alignas(2 * SMIPC_CACHE_LINE) _Atomic uint64_t consumed;
    _Alignas(2 * SMIPC_CACHE_LINE) char data[];
} smipc_ring_t;

/* One end's private state. */
typedef struct smipc_ring_end {
    smipc_ring_t *ring;
    size_t capacity; /* a power of two */
    uint64_t position;
    uint64_t consumed;     /* as the writer last saw it */
    uint64_t unsafe_until; /* from this position on, every line holds the start of an old record */
} smipc_ring_end_t;

/* The writer fetches lines this far ahead, or each of a burst's records would wait for its own. */
enum {
    SMIPC_RING_LOOKAHEAD = 8 * SMIPC_CACHE_LINE
};

/* The size of the filler that skips the rest of the ring. */
static const uint32_t smipc_ring_wrap = UINT32_MAX;

static inline _Atomic uint64_t *smipc_ring_word(const smipc_ring_end_t *end, uint64_t position)
{
    return (_Atomic uint64_t *)(end->ring->data + (position & (end->capacity - 1)));
}

/* Never zero, and different from what stood there one lap before. */
static inline uint32_t smipc_ring_stamp(uint64_t position)
{
    return (uint32_t)position | 1U;
}

static inline uint64_t smipc_ring_first_word(uint64_t position, uint32_t size)
{
    return (uint64_t)size << 32 | smipc_ring_stamp(position);
}

static inline size_t smipc_ring_footprint(const smipc_ring_end_t *end, uint32_t size)
{
    return size == smipc_ring_wrap ? end->capacity - (end->position & (end->capacity - 1))
                                   : smipc_round_up(sizeof(uint64_t) + size, SMIPC_CACHE_LINE);
}

static inline bool smipc_ring_has_room(smipc_ring_end_t *writer, size_t footprint)
{
    /* One line stays free, so the word after a record is always the writer's to inspect. */
    const uint64_t end = writer->position + footprint + SMIPC_CACHE_LINE;

    if (end - writer->consumed > writer->capacity) {
        writer->consumed = atomic_load_explicit(&writer->ring->consumed, memory_order_acquire);
    }
    return end - writer->consumed <= writer->capacity;
}

/* The part of a record that shares the line which the reader polls. */
typedef struct smipc_ring_head {
    uint64_t words[SMIPC_CACHE_LINE / sizeof(uint64_t) - 1];
} smipc_ring_head_t;

/* Publishes the record that was just reserved, and written but for its head. The reader takes the
 * line back between any two stores that are not adjacent, so the head is written in one go. */
static SMIPC_ALWAYS_INLINE void smipc_ring_commit(smipc_ring_end_t *writer, uint32_t size,
                                                  const void *head)
{
    const smipc_ring_end_t end = *writer; /* which the stores below cannot be taken to change */
    _Atomic uint64_t *place = smipc_ring_word(&end, end.position);
    const size_t footprint = smipc_ring_footprint(&end, size);
    const uint64_t next = end.position + footprint;
    _Atomic uint64_t *next_word = smipc_ring_word(&end, next);

    SMIPC_ASSERT(end.position % SMIPC_CACHE_LINE == 0);
    SMIPC_ASSERT(next + SMIPC_CACHE_LINE - end.consumed <= end.capacity);
    /* Old payload could look like the next record. Even looking costs a cache miss. */
    if (next < end.unsafe_until &&
        (uint32_t)atomic_load_explicit(next_word, memory_order_relaxed) == smipc_ring_stamp(next)) {
        atomic_store_explicit(next_word, 0, memory_order_relaxed);
    }
    __builtin_memcpy((void *)(place + 1), head, sizeof(smipc_ring_head_t));
    atomic_store_explicit(place, smipc_ring_first_word(end.position, size), memory_order_release);
    if (footprint > SMIPC_CACHE_LINE) {
        writer->unsafe_until = next + end.capacity;
    }
    for (uint64_t line = next - smipc_min(footprint, SMIPC_RING_LOOKAHEAD); line != next;
         line += SMIPC_CACHE_LINE) {
        smipc_prefetch_for_write(smipc_ring_word(&end, line + SMIPC_RING_LOOKAHEAD));
    }
    writer->position = next;
}

/* Fills the rest of the ring. False while it is too full for that. */
static SMIPC_NOINLINE __attribute__((unused)) bool smipc_ring_skip_end(smipc_ring_end_t *writer)
{
    if (!smipc_ring_has_room(writer, smipc_ring_footprint(writer, smipc_ring_wrap))) {
        return false;
    }
    smipc_ring_commit(writer, smipc_ring_wrap, &(smipc_ring_head_t){0});
    return true;
}

/* Room for a record of at most half the capacity, or NULL while the ring is too full. */
static SMIPC_ALWAYS_INLINE void *smipc_ring_reserve(smipc_ring_end_t *writer, uint32_t size)
{
    const size_t footprint = smipc_ring_footprint(writer, size);

    SMIPC_ASSERT(size <= writer->capacity / 2);
    if (footprint > smipc_ring_footprint(writer, smipc_ring_wrap) && !smipc_ring_skip_end(writer)) {
        return NULL;
    }
    return smipc_ring_has_room(writer, footprint) ? smipc_ring_word(writer, writer->position) + 1
                                                  : NULL;
}

/* Gives the record that was just peeked back to the writer. */
static inline void smipc_ring_consume(smipc_ring_end_t *reader, uint32_t size)
{
    SMIPC_ASSERT(atomic_load(smipc_ring_word(reader, reader->position)) ==
                 smipc_ring_first_word(reader->position, size));
    reader->position += smipc_ring_footprint(reader, size);
    atomic_store_explicit(&reader->ring->consumed, reader->position, memory_order_release);
}

/* The oldest record, or NULL. */
static inline const void *smipc_ring_peek(smipc_ring_end_t *reader, uint32_t *size)
{
    for (;;) {
        _Atomic uint64_t *place = smipc_ring_word(reader, reader->position);
        const uint64_t word = atomic_load_explicit(place, memory_order_acquire);

        if ((uint32_t)word != smipc_ring_stamp(reader->position)) {
            return NULL;
        }
        if (word >> 32 != smipc_ring_wrap) {
            *size = (uint32_t)(word >> 32);
            SMIPC_ASSERT(smipc_ring_footprint(reader, *size) <=
                         smipc_ring_footprint(reader, smipc_ring_wrap));
            return place + 1;
        }
        smipc_ring_consume(reader, smipc_ring_wrap);
    }
}

#endif
