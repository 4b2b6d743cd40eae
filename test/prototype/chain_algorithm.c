/* An example of an algorithm across nodes: a broadcast that goes from each node to the next. Within
 * the nodes it does what the tree does. Its row lies below the tree's, so it runs only if named. */
#include "config.h"

#include "coll/cluster/round.h"
#include "util/tuning.h"

extern const smipc_algorithm_t smipc_algorithm_tree_broadcast;

static uint64_t rounds(const smipc_round_t *round)
{
    return smipc_algorithm_tree_broadcast.across_nodes->rounds(round);
}

static bool collect(smipc_round_t *round)
{
    return smipc_algorithm_tree_broadcast.across_nodes->collect(round);
}

static bool spread(smipc_round_t *round)
{
    return smipc_algorithm_tree_broadcast.across_nodes->spread(round);
}

static bool exchange(smipc_round_t *round, int step)
{
    const smipc_topology_t *topology = round->topology;
    const smipc_collective_t *whole = round->whole;
    const int first = smipc_topology_node_of(topology, whole->root);
    const smipc_piece_t data =
        smipc_piece_part((smipc_piece_t){0, round->length}, smipc_tuning.coll_window, round->index);
    const smipc_piece_t piece = smipc_round_slice(round, data, topology->index);
    const smipc_buffer_t slice = smipc_buffer_part(
        &whole->buffer[round->step.rank == whole->root ? SMIPC_SEND : SMIPC_RECEIVE],
        piece.position, piece.length);

    if (step == 0 && topology->node != first) {
        smipc_coll_step_receive(&round->step, smipc_rank_at(topology, -1, topology->index), slice);
    } else if (step == 1 && (topology->node + 1) % topology->nodes != first) {
        smipc_coll_step_send(&round->step, smipc_rank_at(topology, 1, topology->index), slice,
                             whole->status);
    }
    return step <= 1;
}

const smipc_algorithm_t smipc_algorithm_chain = {
    .name = "chain",
    .patterns = SMIPC_PATTERN(SMIPC_BROADCAST),
    .across_nodes =
        &(const smipc_cluster_steps_t){
            .rounds = rounds, .collect = collect, .exchange = exchange, .spread = spread},
};
