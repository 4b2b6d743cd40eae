/* An allgather across nodes. Each node gathers its own blocks. They then go round the ring of
 * nodes, one block for each leader in a round, and each node gathers those that arrive. */
#include "config.h"

#include "coll/cluster/round.h"

/* How many rounds it takes the largest node's blocks to get to the next. */
static uint64_t rounds_per_hop(const smipc_topology_t *topology)
{
    return smipc_divide_up((size_t)topology->largest, (size_t)topology->smallest);
}

static uint64_t rounds(const smipc_round_t *round)
{
    return smipc_max((uint64_t)(round->topology->nodes - 1) * rounds_per_hop(round->topology), 1);
}

/* The one that a leader sends in this round, or that it receives. It may be empty. */
static smipc_piece_t block_of(const smipc_round_t *round, int leader, int side)
{
    const smipc_topology_t *topology = round->topology;
    const int hop = (int)(round->index / rounds_per_hop(topology));
    const int index = (int)(round->index % rounds_per_hop(topology)) * topology->smallest + leader;
    const int rank = smipc_rank_at(topology, side == SMIPC_SEND ? -hop : -hop - 1, index);

    return rank >= 0 && leader < topology->smallest && topology->nodes > 1
               ? round->whole->with[rank].side[SMIPC_RECEIVE]
               : (smipc_piece_t){0};
}

static bool collect(smipc_round_t *round)
{
    round->node.pattern = SMIPC_GATHER;
    memcpy(round->node.buffer, round->whole->buffer, sizeof(round->node.buffer));
    for (int index = 0; index < smipc_round_node_size(round); index++) {
        round->with[index] = round->whole->with[smipc_rank_at(round->topology, 0, index)];
    }
    return round->index == 0;
}

static bool exchange(smipc_round_t *round, int step)
{
    const smipc_topology_t *topology = round->topology;
    const smipc_buffer_t *blocks = &round->whole->buffer[SMIPC_RECEIVE];
    const smipc_piece_t out = block_of(round, topology->index, SMIPC_SEND);
    const smipc_piece_t in = block_of(round, topology->index, SMIPC_RECEIVE);

    if (step == 0) {
        smipc_coll_step_receive(&round->step, smipc_rank_at(topology, -1, topology->index),
                                smipc_buffer_part(blocks, in.position, in.length));
        smipc_coll_step_send(&round->step, smipc_rank_at(topology, 1, topology->index),
                             smipc_buffer_part(blocks, out.position, out.length),
                             round->whole->status);
    }
    return step == 0;
}

static bool spread(smipc_round_t *round)
{
    const int own = round->topology->index;

    round->node.pattern = SMIPC_GATHER;
    round->node.buffer[SMIPC_SEND] = round->node.buffer[SMIPC_RECEIVE] =
        round->whole->buffer[SMIPC_RECEIVE];
    for (int index = 0; index < smipc_round_node_size(round); index++) {
        if (index != own) {
            round->with[index] = (smipc_exchange_t){
                {block_of(round, own, SMIPC_RECEIVE), block_of(round, index, SMIPC_RECEIVE)}};
        }
    }
    return true;
}

static const smipc_cluster_steps_t steps = {
    .rounds = rounds,
    .is_sequential = true,
    .collect = collect,
    .exchange = exchange,
    .spread = spread,
};

const smipc_algorithm_t smipc_algorithm_ring_allgather = {
    .name = "ring_allgather",
    .patterns = SMIPC_PATTERN(SMIPC_GATHER),
    .across_nodes = &steps,
};
