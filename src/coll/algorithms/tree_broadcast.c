/* A broadcast across nodes. The root's node gets a round's data directly. Each leader passes its
 * slice down a binary tree of nodes, whose ranks then gather the slices. */
#include "config.h"

#include "coll/cluster/round.h"

#include "util/tuning.h"

/* Each rank has but one. */
static const smipc_buffer_t *buffer_of(const smipc_collective_t *whole)
{
    return &whole->buffer[whole->buffer[SMIPC_SEND].length != 0 ? SMIPC_SEND : SMIPC_RECEIVE];
}

static uint64_t rounds(const smipc_round_t *round)
{
    return smipc_divide_up(round->length, smipc_tuning.coll_window);
}

static smipc_piece_t data_of(const smipc_round_t *round)
{
    return smipc_piece_part((smipc_piece_t){0, round->length}, smipc_tuning.coll_window,
                            round->index);
}

/* This node's, counted from the root's. */
static int place_in_tree(const smipc_round_t *round)
{
    const smipc_topology_t *topology = round->topology;

    return (topology->node + topology->nodes -
            smipc_topology_node_of(topology, round->whole->root)) %
           topology->nodes;
}

static bool collect(smipc_round_t *round)
{
    const int root = round->whole->root;
    const bool is_root = round->step.rank == root;
    const int side = is_root ? SMIPC_SEND : SMIPC_RECEIVE;

    round->node.pattern = SMIPC_BROADCAST;
    round->node.buffer[side] = *buffer_of(round->whole);
    for (int index = 0; index < smipc_round_node_size(round); index++) {
        if ((smipc_rank_at(round->topology, 0, index) == root) != is_root) {
            round->with[index].side[side] = data_of(round);
        }
    }
    return place_in_tree(round) == 0;
}

static bool exchange(smipc_round_t *round, int step)
{
    const smipc_topology_t *topology = round->topology;
    const int place = place_in_tree(round);
    const smipc_piece_t piece = smipc_round_slice(round, data_of(round), topology->index);
    const smipc_buffer_t slice =
        smipc_buffer_part(buffer_of(round->whole), piece.position, piece.length);

    if (step == 0 && place != 0) {
        smipc_coll_step_receive(
            &round->step, smipc_rank_at(topology, (place - 1) / 2 - place, topology->index), slice);
    }
    for (int child = 2 * place + 1; step == 1 && child <= 2 * place + 2 && child < topology->nodes;
         child++) {
        smipc_coll_step_send(&round->step, smipc_rank_at(topology, child - place, topology->index),
                             slice, round->whole->status);
    }
    return step <= 1;
}

static bool spread(smipc_round_t *round)
{
    const int own = round->topology->index;

    round->node.pattern = SMIPC_GATHER;
    round->node.buffer[SMIPC_SEND] = round->node.buffer[SMIPC_RECEIVE] = *buffer_of(round->whole);
    for (int index = 0; index < smipc_round_node_size(round); index++) {
        if (index != own) {
            round->with[index] =
                (smipc_exchange_t){{smipc_round_slice(round, data_of(round), own),
                                    smipc_round_slice(round, data_of(round), index)}};
        }
    }
    return place_in_tree(round) != 0;
}

static const smipc_cluster_steps_t steps = {
    .rounds = rounds,
    .collect = collect,
    .exchange = exchange,
    .spread = spread,
};

const smipc_algorithm_t smipc_algorithm_tree_broadcast = {
    .name = "tree_broadcast",
    .patterns = SMIPC_PATTERN(SMIPC_BROADCAST),
    .across_nodes = &steps,
};
