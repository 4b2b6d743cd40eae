/* The neighbours of a rank, read from Open MPI's structures. See bindings.h for why. */
#ifndef SMIPC_MCA_TOPOLOGY_H
#define SMIPC_MCA_TOPOLOGY_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/topo/topo.h"

#include <stdbool.h>

/* The number of blocks that a neighbourhood collective receives or sends. 0 without a topology. */
static inline int smipc_count_neighbours(ompi_communicator_t *comm, bool receives)
{
    if (OMPI_COMM_IS_CART(comm)) {
        return 2 * comm->c_topo->mtc.cart->ndims;
    }
    if (OMPI_COMM_IS_GRAPH(comm)) {
        const int *ends = comm->c_topo->mtc.graph->index;
        const int rank = ompi_comm_rank(comm);

        return ends[rank] - (rank > 0 ? ends[rank - 1] : 0);
    }
    if (OMPI_COMM_IS_DIST_GRAPH(comm)) {
        return receives ? comm->c_topo->mtc.dist_graph->indegree
                        : comm->c_topo->mtc.dist_graph->outdegree;
    }
    return 0;
}

#endif
