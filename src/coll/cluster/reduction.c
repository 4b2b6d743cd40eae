#include "config.h"

#include "coll/cluster/reduction.h"

#include "util/tuning.h"

static bool is_widened(const smipc_collective_t *whole)
{
    return smipc_arithmetic_is_16_bit_float(&whole->arithmetic);
}

/* The functions below count bytes as they travel, which for 16-bit floats is twice over. */
static uint64_t scale(const smipc_collective_t *whole)
{
    return is_widened(whole) ? 2 : 1;
}

static smipc_arithmetic_t arithmetic(const smipc_collective_t *whole)
{
    return is_widened(whole) ? (smipc_arithmetic_t){whole->arithmetic.op, SMIPC_REAL, sizeof(float)}
                             : whole->arithmetic;
}

static uint64_t length(const smipc_collective_t *whole)
{
    return whole->buffer[SMIPC_SEND].length * scale(whole);
}

static uint64_t round_size(const smipc_collective_t *whole)
{
    return smipc_round_up(smipc_min(length(whole), smipc_tuning.coll_window / 2),
                          2 * (size_t)SMIPC_REDUCE_GRAIN);
}

/* The scratch holds the slice, the widened data if there is any, and a message as it arrives. */
size_t smipc_reduction_scratch_size(const smipc_collective_t *whole, size_t shares)
{
    return round_size(whole) * scale(whole) + round_size(whole) / shares;
}

static smipc_buffer_t widened(const smipc_round_t *round, uint64_t size)
{
    return smipc_buffer_part(&round->scratch, round_size(round->whole), size);
}

smipc_buffer_t smipc_reduction_arrival(const smipc_round_t *round, uint64_t length)
{
    return smipc_buffer_part(&round->scratch, round_size(round->whole) * scale(round->whole),
                             length);
}

uint64_t smipc_reduction_rounds(const smipc_round_t *round)
{
    return smipc_divide_up(length(round->whole), round_size(round->whole));
}

static smipc_piece_t data_of(const smipc_round_t *round)
{
    return smipc_piece_part((smipc_piece_t){0, length(round->whole)}, round_size(round->whole),
                            round->index);
}

static smipc_buffer_t input_of(const smipc_round_t *round)
{
    const smipc_piece_t data = data_of(round);

    return smipc_buffer_part(&round->whole->buffer[SMIPC_SEND], data.position / scale(round->whole),
                             data.length / scale(round->whole));
}

/* What the node's rank with that index gets of this round's data. */
static smipc_piece_t result_of(const smipc_round_t *round, int index)
{
    const smipc_piece_t result =
        round->whole->with[smipc_rank_at(round->topology, 0, index)].side[SMIPC_RECEIVE];
    const uint64_t factor = scale(round->whole);

    return smipc_piece_overlap(data_of(round),
                               (smipc_piece_t){result.position * factor, result.length * factor});
}

static smipc_buffer_t output_of(const smipc_round_t *round)
{
    const smipc_collective_t *whole = round->whole;
    const smipc_piece_t result = result_of(round, round->topology->index);

    return smipc_buffer_part(&whole->buffer[SMIPC_RECEIVE],
                             result.position / scale(whole) -
                                 whole->with[round->step.rank].side[SMIPC_RECEIVE].position,
                             result.length / scale(whole));
}

void smipc_reduction_prepare(smipc_round_t *round)
{
    if (is_widened(round->whole)) {
        const smipc_buffer_t from = input_of(round);
        const smipc_buffer_t to = widened(round, data_of(round).length);

        smipc_local_convert(&round->local, &round->whole->arithmetic, SMIPC_WIDEN, &from, &to);
    }
}

bool smipc_reduction_collect(smipc_round_t *round)
{
    const int index = round->topology->index;
    const uint64_t size = data_of(round).length;
    const smipc_piece_t slice = smipc_round_slice(round, (smipc_piece_t){0, size}, index);
    smipc_collective_t *node = &round->node;

    node->pattern = SMIPC_REDUCTION;
    node->arithmetic = arithmetic(round->whole);
    node->buffer[SMIPC_SEND] = is_widened(round->whole) ? widened(round, size) : input_of(round);
    node->buffer[SMIPC_RECEIVE] = smipc_reduction_slice(round);
    node->with[index].side[SMIPC_RECEIVE] = slice;
    return true;
}

smipc_buffer_t smipc_reduction_slice(const smipc_round_t *round)
{
    return smipc_buffer_part(
        &round->scratch, 0,
        smipc_round_slice(round, data_of(round), round->topology->index).length);
}

void smipc_reduction_combine(smipc_round_t *round, const smipc_buffer_t *first,
                             const smipc_buffer_t *second, const smipc_buffer_t *result)
{
    const smipc_arithmetic_t wide = arithmetic(round->whole);

    if (result->length != 0) {
        smipc_local_reduce(&round->local, &wide, first, second, result);
    }
}

static smipc_piece_t from_start_of(smipc_piece_t whole, smipc_piece_t other)
{
    smipc_piece_t common = smipc_piece_overlap(whole, other);

    common.position -= whole.position;
    return common;
}

bool smipc_reduction_spread(smipc_round_t *round)
{
    const smipc_piece_t data = data_of(round);
    const smipc_piece_t slice = smipc_round_slice(round, data, round->topology->index);
    const smipc_piece_t result = result_of(round, round->topology->index);
    smipc_collective_t *node = &round->node;
    bool is_wanted = false;

    node->pattern = SMIPC_SCATTER;
    node->buffer[SMIPC_SEND] = smipc_reduction_slice(round);
    node->buffer[SMIPC_RECEIVE] =
        is_widened(round->whole) ? widened(round, result.length) : output_of(round);
    for (int index = 0; index < smipc_round_node_size(round); index++) {
        node->with[index] =
            (smipc_exchange_t){{from_start_of(slice, result_of(round, index)),
                                from_start_of(result, smipc_round_slice(round, data, index))}};
        is_wanted = is_wanted || result_of(round, index).length != 0;
    }
    return is_wanted;
}

void smipc_reduction_conclude(smipc_round_t *round)
{
    const smipc_buffer_t to = output_of(round);
    const smipc_buffer_t from = widened(round, 2 * to.length);

    if (is_widened(round->whole) && to.length != 0) {
        smipc_local_convert(&round->local, &round->whole->arithmetic, SMIPC_NARROW, &from, &to);
    }
}
