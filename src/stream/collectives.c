#include "config.h"

#include "stream/collectives.h"

#include "stream/requests.h"

enum {
    BCAST_RADIX = 8,
    BARRIER_RADIX = 16
};

smipc_status_t smipc_stream_move(smipc_blocks_t *blocks)
{
    const smipc_status_t status = smipc_blocks_adopt(blocks);

    return status == SMIPC_OK ? smipc_blocks_enqueue(blocks, NULL) : status;
}

/* What replaces a part of a block waits in the scratch memory until that part has left. */
static smipc_status_t swap_parts(const smipc_blocks_t *blocks, size_t skipped, size_t pitch)
{
    const smipc_buffer_t scratch = blocks->comm->scratch;
    const int own = blocks->comm->rank;
    smipc_blocks_t trades = {.comm = blocks->comm, .is_captured = blocks->is_captured};
    smipc_blocks_t copies = trades;

    for (size_t i = 0; i < blocks->count; i++) {
        const smipc_block_t *block = &blocks->items[i];
        const smipc_range_t part = smipc_range_part(block->range, skipped, pitch);
        const smipc_range_t room = {i * pitch, part.length};

        smipc_blocks_add(&trades, true, block->rank, &block->buffer, part);
        smipc_blocks_add(&trades, false, block->rank, &scratch, room);
        smipc_blocks_add(&copies, true, own, &scratch, room);
        smipc_blocks_add(&copies, false, own, &block->buffer, part);
    }

    smipc_status_t status = smipc_blocks_enqueue(&trades, NULL);

    status = status == SMIPC_OK ? smipc_blocks_enqueue(&copies, NULL) : status;
    smipc_blocks_destroy(&copies);
    smipc_blocks_destroy(&trades);
    return status;
}

smipc_status_t smipc_stream_swap(smipc_blocks_t *blocks)
{
    const size_t peers = smipc_max((size_t)blocks->comm->comm->size - 1, 1);
    const size_t room = blocks->comm->scratch.length / peers;
    const size_t pitch = room - room % SMIPC_REDUCE_WORD;
    smipc_status_t status = smipc_blocks_adopt(blocks);
    size_t longest = 1; /* an empty call is a wait too, and starts the program's requests */

    for (size_t i = 0; i < blocks->count; i++) {
        longest = smipc_max(longest, blocks->items[i].range.length);
    }
    for (size_t skipped = 0; skipped < longest && status == SMIPC_OK; skipped += pitch) {
        status = swap_parts(blocks, skipped, pitch);
    }
    return status;
}

smipc_status_t smipc_stream_bcast(smipc_stream_comm_t *comm, smipc_buffer_t *buffer, int root,
                                  bool is_captured)
{
    const size_t ranks = (size_t)comm->comm->size;
    const size_t first = (size_t)root;
    const size_t place = ((size_t)comm->rank + ranks - first) % ranks;
    const smipc_range_t whole = {0, buffer->length};
    smipc_blocks_t blocks = {.comm = comm, .is_captured = is_captured};
    smipc_status_t status = smipc_requests_adopt(comm->stream, buffer);

    if (status == SMIPC_OK && place != 0) {
        smipc_blocks_add(&blocks, false, (int)(((place - 1) / BCAST_RADIX + first) % ranks), buffer,
                         whole);
        status = smipc_blocks_enqueue(&blocks, NULL);
    }
    for (size_t child = place * BCAST_RADIX + 1;
         child <= (place + 1) * BCAST_RADIX && child < ranks; child++) {
        smipc_blocks_add(&blocks, true, (int)((child + first) % ranks), buffer, whole);
    }
    status = status == SMIPC_OK ? smipc_blocks_enqueue(&blocks, NULL) : status;
    smipc_blocks_destroy(&blocks);
    return status;
}

/* Each wait multiplies the number of ranks that a rank has heard of by the radix. */
smipc_status_t smipc_stream_barrier(smipc_stream_comm_t *comm, bool is_captured)
{
    static const smipc_buffer_t nothing;
    const size_t ranks = (size_t)comm->comm->size;
    const size_t rank = (size_t)comm->rank;
    smipc_blocks_t blocks = {.comm = comm, .is_captured = is_captured, .keeps_empty = true};
    smipc_status_t status = SMIPC_OK;
    size_t heard = 1;

    do {
        for (size_t distance = heard; distance < smipc_min(heard * BARRIER_RADIX, ranks);
             distance += heard) {
            smipc_blocks_add(&blocks, true, (int)((rank + distance) % ranks), &nothing,
                             (smipc_range_t){0});
            smipc_blocks_add(&blocks, false, (int)((rank + ranks - distance) % ranks), &nothing,
                             (smipc_range_t){0});
        }
        status = smipc_blocks_enqueue(&blocks, NULL);
        heard *= BARRIER_RADIX;
    } while (status == SMIPC_OK && heard < ranks);
    smipc_blocks_destroy(&blocks);
    return status;
}
