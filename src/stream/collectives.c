#include "config.h"

#include "stream/collectives.h"

#include "stream/requests.h"

enum {
    TAG = -2,           /* all of them come in one order */
    RANKS_AT_ONCE = 64, /* in one wait */
    BCAST_RADIX = 8
};

/* A collective that is being enqueued. After an error, nothing more is. */
typedef struct call {
    smipc_stream_comm_t *comm;
    const smipc_stream_collective_t *collective;
    size_t ranks;
    size_t rank;
    smipc_buffer_t scratch;
    smipc_status_t status;
} call_t;

/* For each rank, the part of a buffer that starts at `first` + rank * `pitch`. It has `length`
 * bytes, or as many as lie before `end`. */
typedef struct parts {
    const smipc_buffer_t *buffer;
    size_t first;
    size_t pitch;
    size_t length;
    size_t end;
} parts_t;

static parts_t parts_of(const smipc_buffer_t *buffer, size_t first, size_t pitch, size_t length)
{
    return (parts_t){buffer, first, pitch, length, buffer->length};
}

static size_t length_of_part(const parts_t *parts, size_t rank)
{
    return smipc_min(parts->length,
                     parts->end - smipc_min(parts->first + rank * parts->pitch, parts->end));
}

static void post(call_t *call, bool is_send, size_t rank, const parts_t *parts)
{
    const smipc_stream_message_t message = {parts->buffer,
                                            parts->first + rank * parts->pitch,
                                            length_of_part(parts, rank),
                                            (int)rank,
                                            TAG,
                                            is_send,
                                            call->collective->is_captured};

    if (call->status != SMIPC_OK || message.length == 0) {
        return;
    }

    smipc_stream_request_t *request = smipc_requests_post(call->comm, &message);

    if (request != NULL) {
        smipc_requests_await(request, NULL);
    } else {
        smipc_watch_fail(call->comm->stream->watch, SMIPC_FAILURE_ENQUEUE);
        call->status = SMIPC_GPU_FAILED;
    }
}

static void wait_and_reduce(call_t *call, const smipc_stream_reduction_t *reduction)
{
    const bool reduces = reduction != NULL && reduction->length != 0 && call->status == SMIPC_OK;
    const smipc_status_t status =
        smipc_requests_launch(call->comm->stream, reduces ? reduction : NULL);

    call->status = call->status != SMIPC_OK ? call->status : status;
}

static void wait(call_t *call)
{
    wait_and_reduce(call, NULL);
}

/* The last wait is left to the caller. */
static void post_exchange(call_t *call, parts_t from, parts_t to, bool includes_self)
{
    for (size_t distance = includes_self ? 0 : 1; distance < call->ranks; distance++) {
        if (distance != 0 && distance % RANKS_AT_ONCE == 0) {
            wait(call);
        }
        post(call, false, (call->rank + call->ranks - distance) % call->ranks, &to);
        post(call, true, (call->rank + distance) % call->ranks, &from);
    }
}

static void exchange(call_t *call, parts_t from, parts_t to, bool includes_self)
{
    post_exchange(call, from, to, includes_self);
    wait(call);
}

static void copy(call_t *call, parts_t from, parts_t to)
{
    post(call, false, call->rank, &to);
    post(call, true, call->rank, &from);
    wait(call);
}

/* Brings `length` bytes of each rank's `inputs` into the scratch memory, and combines them. */
static void reduce(call_t *call, parts_t inputs, size_t pitch, size_t length, uint64_t result)
{
    post_exchange(call, inputs, parts_of(&call->scratch, 0, pitch, length), true);
    wait_and_reduce(call,
                    &(smipc_stream_reduction_t){call->collective->arithmetic, (uint32_t)call->ranks,
                                                call->scratch.origin, pitch, length, result});
}

/* Every rank gets all the operands, which saves a second exchange. */
static void reduce_everywhere(call_t *call, size_t pitch)
{
    const smipc_buffer_t *receive = &call->collective->receive;
    const size_t length = receive->length;
    const uint32_t element = call->collective->arithmetic.element_size;
    const size_t total = call->ranks * pitch;
    const parts_t inputs = parts_of(&call->collective->send, 0, 0, length);

    if (receive->on_device && receive->layout == NULL &&
        receive->origin % (element & (0 - element)) == 0) {
        reduce(call, inputs, pitch, length, receive->origin);
    } else {
        reduce(call, inputs, pitch, length, call->scratch.origin + total);
        copy(call, parts_of(&call->scratch, total, 0, length), parts_of(receive, 0, 0, length));
    }
}

/* Each rank reduces a slice of as much as the scratch memory holds, and sends it to all. */
static void reduce_in_slices(call_t *call, size_t pitch)
{
    const smipc_stream_collective_t *collective = call->collective;
    const size_t length = collective->receive.length;
    const size_t total = call->ranks * pitch;

    for (size_t at = 0; at < length; at += total) {
        const size_t slice = smipc_min(
            smipc_round_up(smipc_divide_up(length - at, call->ranks), SMIPC_REDUCE_GRAIN), pitch);
        const parts_t inputs = parts_of(&collective->send, at, slice, slice);
        const size_t own = length_of_part(&inputs, call->rank);

        reduce(call, inputs, pitch, own, call->scratch.origin + total);
        exchange(call, parts_of(&call->scratch, total, 0, own),
                 parts_of(&collective->receive, at, slice, slice), true);
    }
}

static void allreduce(call_t *call)
{
    const size_t length = call->collective->receive.length;
    const size_t room = call->scratch.length / (call->ranks + 1);
    const size_t pitch = room - room % SMIPC_REDUCE_GRAIN;

    if (length <= smipc_min(pitch, SMIPC_EAGER_SLOT_SIZE)) {
        reduce_everywhere(call, pitch);
    } else {
        reduce_in_slices(call, pitch);
    }
}

static void bcast(call_t *call)
{
    const smipc_buffer_t *buffer = &call->collective->receive;
    const parts_t whole = parts_of(buffer, 0, 0, buffer->length);
    const size_t root = (size_t)call->collective->root;
    const size_t place = (call->rank + call->ranks - root) % call->ranks;

    if (place != 0) {
        post(call, false, ((place - 1) / BCAST_RADIX + root) % call->ranks, &whole);
        wait(call);
    }
    for (size_t child = place * BCAST_RADIX + 1;
         child <= (place + 1) * BCAST_RADIX && child < call->ranks; child++) {
        post(call, true, (child + root) % call->ranks, &whole);
    }
    wait(call);
}

static void allgather(call_t *call)
{
    const smipc_stream_collective_t *collective = call->collective;
    const size_t block = collective->receive.length / call->ranks;

    exchange(call,
             collective->is_in_place ? parts_of(&collective->send, call->rank * block, 0, block)
                                     : parts_of(&collective->send, 0, 0, collective->send.length),
             parts_of(&collective->receive, 0, block, block), !collective->is_in_place);
}

/* What a block is replaced by waits in the scratch memory until the block has left. */
static void alltoall_in_place(call_t *call)
{
    const smipc_buffer_t *buffer = &call->collective->receive;
    const size_t block = buffer->length / call->ranks;
    const size_t room = call->scratch.length / call->ranks;
    const size_t pitch = room - room % SMIPC_REDUCE_WORD;

    for (size_t at = 0; at < block; at += pitch) {
        const size_t length = smipc_min(block - at, pitch);

        exchange(call, parts_of(buffer, at, block, length),
                 parts_of(&call->scratch, 0, pitch, length), false);
        for (size_t rank = 0; rank < call->ranks; rank++) {
            const parts_t from = parts_of(&call->scratch, rank * pitch, 0, length);
            const parts_t to = parts_of(buffer, rank * block + at, 0, length);

            if (rank != call->rank) {
                post(call, false, call->rank, &to);
                post(call, true, call->rank, &from);
            }
            if ((rank + 1) % RANKS_AT_ONCE == 0 || rank + 1 == call->ranks) {
                wait(call);
            }
        }
    }
}

static void alltoall(call_t *call)
{
    const smipc_stream_collective_t *collective = call->collective;
    const size_t sent = collective->send.length / call->ranks;
    const size_t received = collective->receive.length / call->ranks;

    if (collective->is_in_place) {
        alltoall_in_place(call);
    } else {
        exchange(call, parts_of(&collective->send, 0, sent, sent),
                 parts_of(&collective->receive, 0, received, received), true);
    }
}

smipc_status_t smipc_stream_collective_enqueue(smipc_stream_comm_t *comm,
                                               smipc_stream_collective_t *collective)
{
    static void (*const algorithms[])(call_t * call) = {[SMIPC_STREAM_ALLREDUCE] = allreduce,
                                                        [SMIPC_STREAM_BCAST] = bcast,
                                                        [SMIPC_STREAM_ALLGATHER] = allgather,
                                                        [SMIPC_STREAM_ALLTOALL] = alltoall};
    call_t call = {comm,
                   collective,
                   (size_t)comm->comm->size,
                   (size_t)comm->rank,
                   {.origin = comm->scratch, .length = comm->scratch_size, .on_device = true},
                   smipc_requests_adopt(comm->stream, &collective->receive)};

    if (call.status == SMIPC_OK) {
        call.status = smipc_requests_adopt(comm->stream, &collective->send);
    }
    if (call.status == SMIPC_OK) {
        algorithms[collective->kind](&call);
    }
    return call.status;
}
