/* A reduction across nodes. Each leader forms a ring with its like on the other nodes, which
 * reduces one piece of the slice on each node and then passes the pieces round, so a node sends
 * 2 (N - 1) / N of the data. */
#include "config.h"

#include "coll/cluster/reduction.h"

static size_t scratch_size(const smipc_collective_t *whole)
{
    return smipc_reduction_scratch_size(whole, 2);
}

/* The piece that started on the node so many hops back. */
static smipc_buffer_t piece_from(const smipc_round_t *round, int hops)
{
    const int nodes = round->topology->nodes;
    const smipc_buffer_t slice = smipc_reduction_slice(round);
    const smipc_piece_t piece =
        smipc_piece_share((smipc_piece_t){0, slice.length}, nodes,
                          (round->topology->node + 2 * nodes - hops) % nodes);

    return smipc_buffer_part(&slice, piece.position, piece.length);
}

/* Even steps pass a piece on, and odd ones add the piece that has come. */
static bool exchange(smipc_round_t *round, int step)
{
    const smipc_topology_t *topology = round->topology;
    const int hop = step / 2;
    const smipc_buffer_t in = piece_from(round, hop + 1);
    const smipc_buffer_t operand = smipc_reduction_arrival(round, in.length);
    const bool is_reducing = hop < topology->nodes - 1;

    if (hop == 2 * (topology->nodes - 1)) {
        return false;
    }
    if (step % 2 == 0) {
        smipc_coll_step_receive(&round->step, smipc_rank_at(topology, -1, topology->index),
                                is_reducing ? operand : in);
        smipc_coll_step_send(&round->step, smipc_rank_at(topology, 1, topology->index),
                             piece_from(round, hop), round->whole->status);
    } else if (is_reducing) {
        smipc_reduction_combine(round, &operand, &in, &in);
    }
    return true;
}

const smipc_algorithm_t smipc_algorithm_ring_reduction = {
    .name = "ring_reduction",
    .patterns = SMIPC_PATTERN(SMIPC_REDUCTION),
    .across_nodes =
        &(const smipc_cluster_steps_t){SMIPC_REDUCTION_STEPS, .scratch_size = scratch_size,
                                       .exchange = exchange},
};
