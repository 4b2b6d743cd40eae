/* Which ranks of a communicator share a node. Nodes are numbered by their lowest ranks. */
#ifndef SMIPC_COLL_TOPOLOGY_H
#define SMIPC_COLL_TOPOLOGY_H

#include "p2p/comm.h"

typedef struct smipc_topology {
    int nodes;
    int node;     /* this rank's */
    int index;    /* of this rank within its node */
    int smallest; /* the fewest ranks that a node has */
    int largest;
    int *starts; /* for each node and one more, where its ranks start below */
    int *ranks;
} smipc_topology_t;

/* The same on the ranks that share memory, and on no others. */
smipc_name_t smipc_node_name(void);
/* From every rank's node name. */
void smipc_topology_init(smipc_topology_t *topology, const smipc_name_t *names, int size, int rank);
void smipc_topology_destroy(smipc_topology_t *topology);
int smipc_topology_node_of(const smipc_topology_t *topology, int rank);

/* Names the channel of some ranks of this node; with no `ranks`, of the first `count`. */
uint64_t smipc_series_name(smipc_comm_t *comm, uint32_t series, const int *ranks, int count);

static inline int smipc_node_size(const smipc_topology_t *topology, int node)
{
    return topology->starts[node + 1] - topology->starts[node];
}

/* The rank with that index in the node `distance` further on, round the ring of nodes. -1 if that
 * node has none. */
static inline int smipc_rank_at(const smipc_topology_t *topology, int distance, int index)
{
    const int nodes = topology->nodes;
    const int node = (topology->node + distance % nodes + nodes) % nodes;

    return index < smipc_node_size(topology, node) ? topology->ranks[topology->starts[node] + index]
                                                   : -1;
}

#endif
