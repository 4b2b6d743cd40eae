/* Where the two ends of a rendezvous within a node settle who copies. It lies in the segment and
 * belongs to the sender. */
#ifndef SMIPC_P2P_SLOT_H
#define SMIPC_P2P_SLOT_H

#include "util/assert.h"
#include "util/counters.h"

#include <stdatomic.h>

typedef enum smipc_slot_state {
    SMIPC_SLOT_OPEN,     /* either end may take the next step, by compare-and-swap */
    SMIPC_SLOT_CLAIMED,  /* one end makes the copy, and will say when it is done */
    SMIPC_SLOT_LAUNCHED, /* the same, but the GPU says so too: see flag and sequence */
    SMIPC_SLOT_EAGER, /* the sender has paid credit, and by that flag its data is in the segment */
    SMIPC_SLOT_PIPELINED, /* the sender sends fragments */
    SMIPC_SLOT_DONE,
    SMIPC_SLOT_FAILED,
} smipc_slot_state_t;

enum {
    SMIPC_SENDER = 1,
    SMIPC_RECEIVER = 2,
    SMIPC_BOTH_ENDS = 3
};

/* All zero is an open slot. */
typedef struct smipc_slot {
    _Atomic uint32_t word;     /* the state, and above it the path that both ends count */
    _Atomic uint32_t unable;   /* the ends that cannot reach the other's buffer */
    _Atomic uint32_t released; /* the receiver will not look again */
    uint64_t accepted;
    uint64_t flag; /* a segment offset; 0 for data that is in place */
    uint64_t sequence;
    uint64_t eager_data;
    _Atomic uint64_t claimed_bytes; /* of a copy that both ends share piece by piece */
    _Atomic uint64_t copied_bytes;
} smipc_slot_t;

_Static_assert(sizeof(smipc_slot_t) <= SMIPC_CACHE_LINE, "a look at a slot costs one cache miss");

enum {
    SMIPC_SLOT_PATH_SHIFT = 8
};

static inline smipc_slot_state_t smipc_slot_state(const smipc_slot_t *slot)
{
    return (smipc_slot_state_t)(uint8_t)atomic_load_explicit(&slot->word, memory_order_acquire);
}

/* Once the slot has left the open state. */
static inline smipc_path_t smipc_slot_path(const smipc_slot_t *slot)
{
    return (smipc_path_t)(atomic_load_explicit(&slot->word, memory_order_relaxed) >>
                          SMIPC_SLOT_PATH_SHIFT);
}

static inline uint32_t smipc_slot_word(smipc_slot_state_t state, smipc_path_t path)
{
    return state == SMIPC_SLOT_OPEN ? 0 : (uint32_t)state | (uint32_t)path << SMIPC_SLOT_PATH_SHIFT;
}

/* False if the other end came first. */
static inline bool smipc_slot_leave_open(smipc_slot_t *slot, smipc_slot_state_t state,
                                         smipc_path_t path)
{
    uint32_t open = 0;

    SMIPC_ASSERT(state != SMIPC_SLOT_OPEN && state != SMIPC_SLOT_LAUNCHED);
    return atomic_compare_exchange_strong(&slot->word, &open, smipc_slot_word(state, path));
}

static inline bool smipc_slot_may_advance(smipc_slot_state_t from, smipc_slot_state_t to)
{
    switch (to) {
    case SMIPC_SLOT_OPEN:
    case SMIPC_SLOT_LAUNCHED:
    case SMIPC_SLOT_EAGER:
        return from == SMIPC_SLOT_CLAIMED;
    case SMIPC_SLOT_FAILED:
        return from >= SMIPC_SLOT_CLAIMED && from <= SMIPC_SLOT_EAGER;
    case SMIPC_SLOT_DONE:
        return from < SMIPC_SLOT_PIPELINED;
    default:
        return false;
    }
}

/* For a step that only this end can take: after its claim, as the receiver of eager data, or with
 * the last piece of a shared copy. */
static inline void smipc_slot_advance(smipc_slot_t *slot, smipc_slot_state_t state,
                                      smipc_path_t path)
{
    SMIPC_ASSERT(smipc_slot_may_advance(smipc_slot_state(slot), state));
    atomic_store_explicit(&slot->word, smipc_slot_word(state, path), memory_order_release);
}

/* By the receiver. From the moment at which the sender can finish, it must leave the slot alone. */
static inline void smipc_slot_release(smipc_slot_t *slot)
{
    SMIPC_ASSERT(atomic_load(&slot->released) == 0);
    atomic_store_explicit(&slot->released, 1, memory_order_release);
}

static inline bool smipc_slot_is_released(const smipc_slot_t *slot)
{
    return atomic_load_explicit(&slot->released, memory_order_acquire) != 0;
}

#endif
