/* What an algorithm across nodes does in each round of coll/cluster/hierarchy.h. */
#ifndef SMIPC_COLL_CLUSTER_ROUND_H
#define SMIPC_COLL_CLUSTER_ROUND_H

#include "coll/algorithm.h"
#include "coll/local.h"
#include "coll/messages.h"
#include "coll/topology.h"

typedef struct smipc_round {
    smipc_collective_t *whole;
    const smipc_topology_t *topology;
    uint64_t length; /* of the whole's data, which is the size of the problem */
    uint64_t index;
    smipc_buffer_t scratch;
    smipc_coll_step_t step;
    smipc_local_t local;
    smipc_collective_t node; /* comes empty to `collect` and `spread` */
    smipc_exchange_t with[SMIPC_TEAM_LIMIT];
} smipc_round_t;

/* A round calls these in order, each once all that the last has started is over. */
typedef struct smipc_cluster_steps {
    /* For one round; it is needed before the topology is known. May be NULL. */
    size_t (*scratch_size)(const smipc_collective_t *whole);
    uint64_t (*rounds)(const smipc_round_t *round);
    bool is_sequential; /* a round's exchange needs that of the round before */

    void (*prepare)(smipc_round_t *round); /* may be NULL */
    /* False, on all ranks of the node, if there is no direct collective to run. */
    bool (*collect)(smipc_round_t *round);
    /* Only on leaders: steps from 0 on, until it returns false. */
    bool (*exchange)(smipc_round_t *round, int step);
    bool (*spread)(smipc_round_t *round);
    void (*conclude)(smipc_round_t *round); /* may be NULL */
} smipc_cluster_steps_t;

static inline int smipc_round_node_size(const smipc_round_t *round)
{
    return smipc_node_size(round->topology, round->topology->node);
}

/* A leader's slice of some data; empty for the node's other ranks. */
static inline smipc_piece_t smipc_round_slice(const smipc_round_t *round, smipc_piece_t data,
                                              int index)
{
    return smipc_piece_share(data, round->topology->smallest, index);
}

#endif
