/* The form of every stream-ordered collective: a list of blocks to send and to receive, which the
 * stream's own messages carry. So a collective takes any memory and reaches any rank, and the ranks
 * need agree on nothing but the arguments. */
#ifndef SMIPC_STREAM_BLOCKS_H
#define SMIPC_STREAM_BLOCKS_H

#include "stream/ports.h"

/* The packed bytes [position, position + length) of a buffer. */
typedef struct smipc_range {
    size_t position;
    size_t length;
} smipc_range_t;

typedef struct smipc_block {
    smipc_buffer_t buffer;
    smipc_range_t range;
    int rank;
    bool is_send;
    size_t distance; /* from its sender up to its receiver, in a ring of the ranks */
    size_t order;    /* in which it was added */
} smipc_block_t;

/* The blocks between two ranks match in the order in which each rank adds them. Set the first three
 * members, and leave the rest zero. */
typedef struct smipc_blocks {
    smipc_stream_comm_t *comm;
    bool is_captured;
    bool keeps_empty; /* otherwise a block without bytes is left out */
    smipc_block_t *items;
    size_t count;
    size_t capacity;
} smipc_blocks_t;

/* These three need no lock. */
void smipc_blocks_add(smipc_blocks_t *blocks, bool is_send, int rank, const smipc_buffer_t *buffer,
                      smipc_range_t range);
/* Does each block that the rank sends to itself have a receive of its size, and the reverse? */
bool smipc_blocks_suit_self(const smipc_blocks_t *blocks);
void smipc_blocks_destroy(smipc_blocks_t *blocks);

/* Makes the program's buffers fit for the next call. A bad one leaves the stream as it was. */
smipc_status_t smipc_blocks_adopt(smipc_blocks_t *blocks);
/* Enqueues them all, in one wait unless there are hundreds, and empties the list. `reduction`
 * follows unless it is NULL. After an error the stream has failed. */
smipc_status_t smipc_blocks_enqueue(smipc_blocks_t *blocks,
                                    const smipc_stream_reduction_t *reduction);

/* What is left of `range` after `skipped` bytes, up to `limit` bytes. */
static inline smipc_range_t smipc_range_part(smipc_range_t range, size_t skipped, size_t limit)
{
    const size_t start = smipc_min(skipped, range.length);

    return (smipc_range_t){range.position + start, smipc_min(range.length - start, limit)};
}

#endif
