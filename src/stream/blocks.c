#include "config.h"

#include "stream/blocks.h"

#include "stream/requests.h"

#include <stdlib.h>

enum {
    TAG = -2, /* all collectives come in one order */
    BLOCKS_PER_WAIT = 256,
    FIRST_CAPACITY = 16
};

void smipc_blocks_add(smipc_blocks_t *blocks, bool is_send, int rank, const smipc_buffer_t *buffer,
                      smipc_range_t range)
{
    const int ahead = is_send ? rank - blocks->comm->rank : blocks->comm->rank - rank;

    if (range.length == 0 && !blocks->keeps_empty) {
        return;
    }
    if (blocks->count == blocks->capacity) {
        blocks->capacity = smipc_max(2 * blocks->capacity, FIRST_CAPACITY);
        blocks->items = smipc_reallocate(blocks->items, blocks->capacity * sizeof(*blocks->items));
    }
    blocks->items[blocks->count] =
        (smipc_block_t){.buffer = *buffer,
                        .range = range,
                        .rank = rank,
                        .is_send = is_send,
                        .distance = (size_t)(ahead < 0 ? ahead + blocks->comm->comm->size : ahead),
                        .order = blocks->count};
    blocks->count++;
}

/* The count of the blocks if there is none from `index` on. */
static size_t find_own(const smipc_blocks_t *blocks, bool is_send, size_t index)
{
    while (index < blocks->count &&
           (blocks->items[index].distance != 0 || blocks->items[index].is_send != is_send)) {
        index++;
    }
    return index;
}

bool smipc_blocks_suit_self(const smipc_blocks_t *blocks)
{
    size_t send = find_own(blocks, true, 0);
    size_t receive = find_own(blocks, false, 0);

    while (send < blocks->count && receive < blocks->count &&
           blocks->items[send].range.length == blocks->items[receive].range.length) {
        send = find_own(blocks, true, send + 1);
        receive = find_own(blocks, false, receive + 1);
    }
    return send == blocks->count && receive == blocks->count;
}

void smipc_blocks_destroy(smipc_blocks_t *blocks)
{
    free(blocks->items);
}

smipc_status_t smipc_blocks_adopt(smipc_blocks_t *blocks)
{
    smipc_status_t status = SMIPC_OK;

    for (size_t i = 0; i < blocks->count && status == SMIPC_OK; i++) {
        status = smipc_requests_adopt(blocks->comm->stream, &blocks->items[i].buffer);
    }
    return status;
}

/* The receives come before the sends. */
static int compare(const void *first, const void *second)
{
    const smipc_block_t *a = first;
    const smipc_block_t *b = second;

    if (a->is_send != b->is_send) {
        return a->is_send ? 1 : -1;
    }
    if (a->distance != b->distance) {
        return a->distance > b->distance ? 1 : -1;
    }
    return (a->order > b->order) - (a->order < b->order);
}

/* Sorts the list, and returns the index of its first send. */
static size_t sort(smipc_blocks_t *blocks)
{
    size_t receives = 0;

    if (blocks->count > 1) {
        qsort(blocks->items, blocks->count, sizeof(*blocks->items), compare);
    }
    while (receives < blocks->count && !blocks->items[receives].is_send) {
        receives++;
    }
    return receives;
}

static bool post(const smipc_blocks_t *blocks, const smipc_block_t *block)
{
    const smipc_stream_message_t message = {.buffer = &block->buffer,
                                            .position = block->range.position,
                                            .length = block->range.length,
                                            .rank = block->rank,
                                            .tag = TAG,
                                            .is_send = block->is_send,
                                            .is_captured = blocks->is_captured};
    smipc_stream_request_t *request = smipc_requests_post(blocks->comm, &message);

    if (request != NULL) {
        smipc_requests_await(request, NULL);
    }
    return request != NULL;
}

/* All ranks go through the distances upwards, and keep the nth send and the nth receive of a
 * distance in one wait. So the earliest message that has not arrived is in the current wait of both
 * its ends, wherever each rank has had to begin a new one. */
smipc_status_t smipc_blocks_enqueue(smipc_blocks_t *blocks,
                                    const smipc_stream_reduction_t *reduction)
{
    smipc_stream_t *stream = blocks->comm->stream;
    const size_t receives = sort(blocks);
    const size_t count = blocks->count;
    size_t receive = 0;
    size_t send = receives;
    size_t posted = 0;
    smipc_status_t status = SMIPC_OK;

    blocks->count = 0;
    while (status == SMIPC_OK && (receive < receives || send < count)) {
        const size_t from = receive < receives ? blocks->items[receive].distance : SIZE_MAX;
        const size_t to = send < count ? blocks->items[send].distance : SIZE_MAX;
        const size_t added = from == to ? 2 : 1;

        if (posted + added > BLOCKS_PER_WAIT) {
            status = smipc_requests_launch(stream, NULL);
            posted = 0;
        } else if ((from > to || post(blocks, &blocks->items[receive++])) &&
                   (to > from || post(blocks, &blocks->items[send++]))) {
            posted += added;
        } else {
            /* On a stream that has failed, the wait only frees what has been posted. */
            smipc_watch_fail(stream->watch, SMIPC_FAILURE_ENQUEUE);
            (void)smipc_requests_launch(stream, NULL);
            status = SMIPC_GPU_FAILED;
        }
    }
    return status == SMIPC_OK ? smipc_requests_launch(stream, reduction) : status;
}
