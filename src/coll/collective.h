/* One rank's part in a collective call. */
#ifndef SMIPC_COLL_COLLECTIVE_H
#define SMIPC_COLL_COLLECTIVE_H

#include "gpu/buffer.h"
#include "gpu/kernel_args.h"

#include <stdatomic.h>

enum {
    SMIPC_SEND,
    SMIPC_RECEIVE,
    SMIPC_SIDES
};

/* Packed bytes of a buffer. */
typedef struct smipc_piece {
    uint64_t position;
    uint64_t length;
} smipc_piece_t;

/* What a rank sends to one peer, and what it receives from that peer. */
typedef struct smipc_exchange {
    smipc_piece_t side[SMIPC_SIDES];
} smipc_exchange_t;

typedef enum smipc_pattern {
    SMIPC_BROADCAST,
    SMIPC_GATHER,  /* a rank sends the same piece to all that get one */
    SMIPC_SCATTER, /* it may send each a piece of its own */
    SMIPC_REDUCTION
} smipc_pattern_t;

typedef enum smipc_outcome {
    SMIPC_UNDECIDED,
    SMIPC_UNDER_WAY, /* every rank takes part */
    SMIPC_DONE,
    /* All ranks get a refusal alike, and no buffer has then been written. */
    SMIPC_DECLINED,  /* a rank has abstained */
    SMIPC_UNSUITABLE /* for a rank's buffers or free memory */
} smipc_outcome_t;

typedef struct smipc_collective {
    smipc_pattern_t pattern;
    bool abstains;         /* as with host memory; nothing below is then read */
    bool has_bad_buffer;   /* it then fails on every rank, before any data moves */
    bool overwrites_input; /* a result lands on other bytes of the input than it comes from */
    smipc_buffer_t buffer[SMIPC_SIDES]; /* either may be empty */
    /* For each rank. In a reduction `side[SMIPC_RECEIVE]` is the part of the result that
     * it gets. */
    smipc_exchange_t *with;
    int root; /* of a broadcast */
    smipc_arithmetic_t arithmetic;
    smipc_reduce_mode_t mode;

    /* The engine has let go once this is past SMIPC_UNDER_WAY. */
    _Atomic smipc_outcome_t outcome;
    /* If it is not OK at the start, the collective fails on every rank. */
    smipc_status_t status;
    bool is_part;     /* of a collective across nodes */
    bool is_with_cpu; /* the buffers are managed memory that the CPU has used last */
} smipc_collective_t;

static inline smipc_outcome_t smipc_collective_outcome(const smipc_collective_t *collective)
{
    return atomic_load_explicit(&collective->outcome, memory_order_acquire);
}

static inline bool smipc_collective_has_ended(const smipc_collective_t *collective)
{
    return smipc_collective_outcome(collective) >= SMIPC_DONE;
}

static inline void smipc_collective_reach(smipc_collective_t *collective, smipc_outcome_t outcome)
{
    atomic_store_explicit(&collective->outcome, outcome, memory_order_release);
}

/* Sets the status of one in which some rank has a bad buffer. */
static inline void smipc_collective_refuse(smipc_collective_t *collective)
{
    collective->status = collective->has_bad_buffer ? SMIPC_BAD_BUFFER : SMIPC_PEER_FAILED;
}

/* That of its bound buffers; NULL if both are empty. */
static inline smipc_gpu_context_t *smipc_collective_context(const smipc_collective_t *collective)
{
    for (int side = 0; side < SMIPC_SIDES; side++) {
        if (collective->buffer[side].length != 0) {
            return collective->buffer[side].memory.context;
        }
    }
    return NULL;
}

/* Can the reduction kernel take the buffer as it is? */
static inline bool smipc_is_operand(const smipc_buffer_t *buffer,
                                    const smipc_arithmetic_t *arithmetic)
{
    return buffer->length == 0 ||
           (buffer->layout == NULL && buffer->origin % smipc_arithmetic_alignment(arithmetic) == 0);
}

/* Empty if they have nothing in common. */
static inline smipc_piece_t smipc_piece_overlap(smipc_piece_t a, smipc_piece_t b)
{
    const uint64_t first = smipc_max(a.position, b.position);
    const uint64_t end = smipc_min(a.position + a.length, b.position + b.length);

    return (smipc_piece_t){first, end > first ? end - first : 0};
}

/* The part with that index, when a piece is cut every `step` bytes. */
static inline smipc_piece_t smipc_piece_part(smipc_piece_t whole, uint64_t step, uint64_t index)
{
    return smipc_piece_overlap(whole, (smipc_piece_t){whole.position + index * step, step});
}

/* The same, when a reduction's piece is cut into `count` shares. */
static inline smipc_piece_t smipc_piece_share(smipc_piece_t whole, int count, int index)
{
    return smipc_piece_part(
        whole, smipc_round_up(smipc_divide_up(whole.length, (size_t)count), SMIPC_REDUCE_GRAIN),
        (uint64_t)index);
}

#endif
