#include "config.h"

#include "coll/topology.h"

#include <limits.h>

smipc_name_t smipc_node_name(void)
{
    int local_rank = 0;

    while (smipc_local_peers[local_rank] == NULL) {
        local_rank++;
    }
    return smipc_local_peers[local_rank]->endpoint.name;
}

void smipc_topology_init(smipc_topology_t *topology, const smipc_name_t *names, int size, int rank)
{
    int *node_of = smipc_allocate((size_t)size * sizeof(int));
    int *starts = smipc_allocate_zeroed(((size_t)size + 2) * sizeof(int));
    smipc_map_t first_ranks = {0};

    *topology = (smipc_topology_t){
        .smallest = INT_MAX, .starts = starts, .ranks = smipc_allocate((size_t)size * sizeof(int))};
    for (int each = 0; each < size; each++) {
        void **first = smipc_map_insert(&first_ranks, names[each]);

        node_of[each] = *first != NULL ? *(const int *)*first : topology->nodes++;
        *first = &node_of[each];
        topology->index = each == rank ? starts[node_of[each] + 2] : topology->index;
        topology->node = each == rank ? node_of[each] : topology->node;
        starts[node_of[each] + 2]++;
    }
    /* A counting sort, which leaves each node's start one place further down. */
    for (int node = 0; node < topology->nodes; node++) {
        const int count = starts[node + 2];

        topology->smallest = count < topology->smallest ? count : topology->smallest;
        topology->largest = count > topology->largest ? count : topology->largest;
        starts[node + 2] += starts[node + 1];
    }
    for (int each = 0; each < size; each++) {
        topology->ranks[starts[node_of[each] + 1]++] = each;
    }
    smipc_map_clear(&first_ranks, NULL);
    free(node_of);
}

void smipc_topology_destroy(smipc_topology_t *topology)
{
    free(topology->starts);
    free(topology->ranks);
}

int smipc_topology_node_of(const smipc_topology_t *topology, int rank)
{
    int place = 0;
    int node = 0;

    while (topology->ranks[place] != rank) {
        place++;
    }
    while (topology->starts[node + 1] <= place) {
        node++;
    }
    return node;
}

static uint64_t mix(uint64_t digest, uint64_t word)
{
    digest = (digest ^ word) * 0x9e3779b97f4a7c15U;
    return digest ^ digest >> 32;
}

/* Communicators without a common rank may have the same context. */
uint64_t smipc_series_name(smipc_comm_t *comm, uint32_t series, const int *ranks, int count)
{
    uint64_t digest = mix(mix(0, smipc_comm_digest(comm)), series);

    for (int i = 0; i < count; i++) {
        digest =
            mix(digest + 1, smipc_comm_peer(comm, ranks != NULL ? ranks[i] : i)->endpoint.name);
    }
    return digest;
}
