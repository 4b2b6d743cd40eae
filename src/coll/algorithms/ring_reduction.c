/* A reduction across nodes. The node's total of a round's data is scattered over its leaders. Each
 * forms a ring with its like on the other nodes, which reduces one piece of the slice on each node
 * and then passes the pieces round, so a node sends 2 (N - 1) / N of the data.
 *
 * 16-bit floats are widened first and narrowed last, so that they are rounded once. */
#include "config.h"

#include "coll/cluster/round.h"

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

/* The slice, a piece of it as it arrives, and the widened data. */
static size_t scratch_size(const smipc_collective_t *whole)
{
    return round_size(whole) * (is_widened(whole) ? 5 : 3) / 2;
}

static smipc_buffer_t in_slice(const smipc_round_t *round, smipc_piece_t piece)
{
    return smipc_buffer_part(&round->scratch, piece.position, piece.length);
}

static smipc_buffer_t arrival(const smipc_round_t *round, uint64_t size)
{
    return smipc_buffer_part(&round->scratch, round_size(round->whole), size);
}

static smipc_buffer_t widened(const smipc_round_t *round, uint64_t size)
{
    return smipc_buffer_part(&round->scratch, round_size(round->whole) * 3 / 2, size);
}

static uint64_t rounds(const smipc_round_t *round)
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

static void prepare(smipc_round_t *round)
{
    if (is_widened(round->whole)) {
        const smipc_buffer_t from = input_of(round);
        const smipc_buffer_t to = widened(round, data_of(round).length);

        smipc_local_convert(&round->local, &round->whole->arithmetic, SMIPC_WIDEN, &from, &to);
    }
}

static bool collect(smipc_round_t *round)
{
    const int index = round->topology->index;
    const uint64_t size = data_of(round).length;
    const smipc_piece_t slice = smipc_round_slice(round, (smipc_piece_t){0, size}, index);
    smipc_collective_t *node = &round->node;

    node->pattern = SMIPC_REDUCTION;
    node->arithmetic = arithmetic(round->whole);
    node->buffer[SMIPC_SEND] = is_widened(round->whole) ? widened(round, size) : input_of(round);
    node->buffer[SMIPC_RECEIVE] = in_slice(round, (smipc_piece_t){0, slice.length});
    node->with[index].side[SMIPC_RECEIVE] = slice;
    return true;
}

/* Even steps pass a piece on, and odd ones add the piece that has come. */
static bool exchange(smipc_round_t *round, int step)
{
    const smipc_topology_t *topology = round->topology;
    const int nodes = topology->nodes;
    const int hop = step / 2;
    const smipc_piece_t slice = {0,
                                 smipc_round_slice(round, data_of(round), topology->index).length};
    const smipc_buffer_t out = in_slice(
        round, smipc_piece_share(slice, nodes, (topology->node + 2 * nodes - hop) % nodes));
    const smipc_buffer_t in = in_slice(
        round, smipc_piece_share(slice, nodes, (topology->node + 2 * nodes - hop - 1) % nodes));
    const smipc_buffer_t operand = arrival(round, in.length);
    const bool is_reducing = hop < nodes - 1;

    if (hop == 2 * (nodes - 1)) {
        return false;
    }
    if (step % 2 == 0) {
        smipc_coll_step_receive(&round->step, smipc_rank_at(topology, -1, topology->index),
                                is_reducing ? operand : in);
        smipc_coll_step_send(&round->step, smipc_rank_at(topology, 1, topology->index), out,
                             round->whole->status);
    } else if (is_reducing && in.length != 0) {
        const smipc_arithmetic_t wide = arithmetic(round->whole);

        smipc_local_reduce(&round->local, &wide, &operand, &in);
    }
    return true;
}

static smipc_piece_t from_start_of(smipc_piece_t whole, smipc_piece_t other)
{
    smipc_piece_t common = smipc_piece_overlap(whole, other);

    common.position -= whole.position;
    return common;
}

static bool spread(smipc_round_t *round)
{
    const smipc_piece_t data = data_of(round);
    const smipc_piece_t slice = smipc_round_slice(round, data, round->topology->index);
    const smipc_piece_t result = result_of(round, round->topology->index);
    smipc_collective_t *node = &round->node;
    bool is_wanted = false;

    node->pattern = SMIPC_SCATTER;
    node->buffer[SMIPC_SEND] = in_slice(round, (smipc_piece_t){0, slice.length});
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

static void conclude(smipc_round_t *round)
{
    const smipc_buffer_t to = output_of(round);
    const smipc_buffer_t from = widened(round, 2 * to.length);

    if (is_widened(round->whole) && to.length != 0) {
        smipc_local_convert(&round->local, &round->whole->arithmetic, SMIPC_NARROW, &from, &to);
    }
}

static const smipc_cluster_steps_t steps = {
    .scratch_size = scratch_size,
    .rounds = rounds,
    .prepare = prepare,
    .collect = collect,
    .exchange = exchange,
    .spread = spread,
    .conclude = conclude,
};

const smipc_algorithm_t smipc_algorithm_ring_reduction = {
    .name = "ring_reduction",
    .patterns = SMIPC_PATTERN(SMIPC_REDUCTION),
    .across_nodes = &steps,
};
