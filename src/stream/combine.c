/* A reduction that no team serves goes in rounds. In each, a rank gathers the operands of one part
 * of the result in its scratch memory, and combines them. The next round's wait also delivers that
 * part.
 *
 * No round overwrites an operand that is still needed in place: a byte's result lands no further
 * into the buffer than its operand lay, and only after the round that has sent what lay there. */
#include "config.h"

#include "stream/combine.h"

#include "stream/requests.h"
#include "stream/team.h"

enum {
    /* Up to here a second wait costs more than sending all the operands to every rank. */
    REPEATED_MAX = 32 * SMIPC_KIB
};

typedef struct call {
    const smipc_buffer_t *send;
    const smipc_buffer_t *receive;
    const smipc_range_t *shares;
    smipc_buffer_t scratch; /* each rank's operands, and then their result */
    smipc_blocks_t blocks;
    size_t ranks;
    size_t rank;
    size_t pitch;
    size_t rounds;
    /* All ranks combine a slice and pass it on. Otherwise each combines its own share. */
    bool is_sliced;
    bool are_whole;      /* the shares that are not empty */
    bool skips_delivery; /* the kernel writes to the receive buffer */
} call_t;

static void plan(call_t *call, uint32_t element_size)
{
    const smipc_buffer_t *receive = call->receive;
    const size_t length = call->send->length;
    const size_t room = call->scratch.length / (call->ranks + 1);
    const uint32_t alignment = element_size & (0 - element_size);
    size_t longest = 0;
    size_t takers = 0;
    bool are_whole = true;

    for (size_t rank = 0; rank < call->ranks; rank++) {
        const size_t share = call->shares[rank].length;

        longest = smipc_max(longest, share);
        takers += share != 0 ? 1 : 0;
        are_whole &= share == 0 || share == length;
    }
    call->are_whole = are_whole;
    call->pitch = room - room % SMIPC_REDUCE_GRAIN;
    call->is_sliced =
        are_whole && (longest > call->pitch || (takers > 1 && longest > REPEATED_MAX));
    call->rounds = smipc_divide_up(longest, call->pitch * (call->is_sliced ? call->ranks : 1));
    call->skips_delivery = !call->is_sliced && receive->on_device && receive->layout == NULL &&
                           receive->origin % alignment == 0;
}

/* The bytes of the result that a rank combines in a round. */
static smipc_range_t part_of(const call_t *call, size_t rank, size_t round)
{
    if (!call->is_sliced) {
        return smipc_range_part(call->shares[rank], round * call->pitch, call->pitch);
    }

    const size_t total = call->ranks * call->pitch;
    const smipc_range_t all =
        smipc_range_part((smipc_range_t){0, call->send->length}, round * total, total);
    const size_t slice =
        smipc_round_up(smipc_divide_up(all.length, call->ranks), SMIPC_REDUCE_GRAIN);

    return smipc_range_part(all, rank * slice, slice);
}

static bool delivers(const call_t *call, size_t from, size_t to)
{
    return call->is_sliced ? call->shares[to].length != 0 : from == to && !call->skips_delivery;
}

static void add_results(call_t *call, size_t round)
{
    const smipc_range_t own = {call->ranks * call->pitch, part_of(call, call->rank, round).length};

    for (size_t rank = 0; rank < call->ranks; rank++) {
        if (delivers(call, call->rank, rank)) {
            smipc_blocks_add(&call->blocks, true, (int)rank, &call->scratch, own);
        }
        if (delivers(call, rank, call->rank)) {
            smipc_range_t part = part_of(call, rank, round);

            part.position -= call->shares[call->rank].position;
            smipc_blocks_add(&call->blocks, false, (int)rank, call->receive, part);
        }
    }
}

static smipc_status_t enqueue_round(call_t *call, size_t round, smipc_arithmetic_t arithmetic)
{
    const size_t length = part_of(call, call->rank, round).length;
    const smipc_stream_reduction_t reduction = {
        .arithmetic = arithmetic,
        .ranks = (uint32_t)call->ranks,
        .operands = call->scratch.origin,
        .pitch = call->pitch,
        .length = length,
        .result = call->skips_delivery ? call->receive->origin + round * call->pitch
                                       : call->scratch.origin + call->ranks * call->pitch};

    for (size_t rank = 0; rank < call->ranks; rank++) {
        smipc_blocks_add(&call->blocks, true, (int)rank, call->send, part_of(call, rank, round));
        smipc_blocks_add(&call->blocks, false, (int)rank, &call->scratch,
                         (smipc_range_t){rank * call->pitch, length});
    }
    return smipc_blocks_enqueue(&call->blocks, length != 0 ? &reduction : NULL);
}

smipc_status_t smipc_stream_combine(smipc_stream_comm_t *comm, smipc_buffer_t *send,
                                    smipc_buffer_t *receive, smipc_arithmetic_t arithmetic,
                                    const smipc_range_t *shares, bool is_captured)
{
    call_t call = {.send = send,
                   .receive = receive,
                   .shares = shares,
                   .scratch = comm->scratch,
                   .blocks = {.comm = comm, .is_captured = is_captured},
                   .ranks = (size_t)comm->comm->size,
                   .rank = (size_t)comm->rank};
    smipc_status_t status = smipc_requests_adopt(comm->stream, receive);

    status = status == SMIPC_OK ? smipc_requests_adopt(comm->stream, send) : status;
    plan(&call, arithmetic.element_size);
    if (status == SMIPC_OK && comm->team != 0 && call.rounds != 0) {
        return smipc_stream_team_reduce(
            comm, &(smipc_team_reduction_t){send, receive, shares[comm->rank].position,
                                            shares[comm->rank].length, arithmetic, call.are_whole,
                                            is_captured});
    }
    for (size_t round = 0; round < call.rounds && status == SMIPC_OK; round++) {
        status = enqueue_round(&call, round, arithmetic);
        add_results(&call, round);
    }
    status = status == SMIPC_OK ? smipc_blocks_enqueue(&call.blocks, NULL) : status;
    smipc_blocks_destroy(&call.blocks);
    return status;
}
