/* The enqueued neighbourhood collectives. */
#include "config.h"

#include "api/stream_plan.h"

#include "ompi/communicator/communicator.h"

/* In the order of the blocks. */
typedef struct neighbours {
    int source_count;
    int target_count;
    int *sources; /* the allocation, which holds the targets too */
    int *targets;
} neighbours_t;

/* The lists start with room for as many weights behind them. */
static void make_room(neighbours_t *neighbours, int sources, int targets)
{
    int *ranks = smipc_allocate(2 * ((size_t)sources + (size_t)targets) * sizeof(*ranks));

    *neighbours = (neighbours_t){sources, targets, ranks, ranks + sources};
}

static int find_in_grid(MPI_Comm comm, neighbours_t *neighbours)
{
    int dimensions = 0;
    int error = PMPI_Cartdim_get(comm, &dimensions);

    make_room(neighbours, 2 * dimensions, 2 * dimensions);
    neighbours->targets = neighbours->sources;
    for (int i = 0; i < dimensions && error == MPI_SUCCESS; i++) {
        error = PMPI_Cart_shift(comm, i, 1, &neighbours->sources[2 * i],
                                &neighbours->sources[2 * i + 1]);
    }
    return error;
}

static int find_in_graph(MPI_Comm comm, neighbours_t *neighbours)
{
    const int rank = ompi_comm_rank(comm);
    int count = 0;
    const int error = PMPI_Graph_neighbors_count(comm, rank, &count);

    make_room(neighbours, count, count);
    neighbours->targets = neighbours->sources;
    return error != MPI_SUCCESS ? error
                                : PMPI_Graph_neighbors(comm, rank, count, neighbours->sources);
}

static int find_in_distributed_graph(MPI_Comm comm, neighbours_t *neighbours)
{
    int sources = 0;
    int targets = 0;
    int is_weighted = 0;
    const int error = PMPI_Dist_graph_neighbors_count(comm, &sources, &targets, &is_weighted);

    make_room(neighbours, sources, targets);

    int *weights = neighbours->targets + targets;

    return error != MPI_SUCCESS
               ? error
               : PMPI_Dist_graph_neighbors(comm, sources, neighbours->sources, weights, targets,
                                           neighbours->targets, weights + sources);
}

static int find_neighbours(const smipc_api_call_t *call, neighbours_t *neighbours)
{
    if (OMPI_COMM_IS_CART(call->comm)) {
        return find_in_grid(call->comm, neighbours);
    }
    if (OMPI_COMM_IS_GRAPH(call->comm)) {
        return find_in_graph(call->comm, neighbours);
    }
    if (OMPI_COMM_IS_DIST_GRAPH(call->comm)) {
        return find_in_distributed_graph(call->comm, neighbours);
    }
    return smipc_api_refuse(call, MPI_ERR_TOPOLOGY,
                            "the communicator has no topology. Give MPIX_Stream_comm_create one "
                            "that has, such as that of MPI_Cart_create");
}

static int exchange(const char *name, MPI_Comm comm, smipc_side_t send, smipc_side_t receive)
{
    smipc_plan_t plan = smipc_plan_begin(name, comm);
    neighbours_t neighbours = {0};

    if (plan.error == MPI_SUCCESS) {
        plan.error = find_neighbours(&plan.call, &neighbours);
    }
    smipc_plan_open(&plan, &send, neighbours.target_count);
    smipc_plan_open(&plan, &receive, neighbours.source_count);
    for (int i = 0; i < neighbours.target_count && plan.error == MPI_SUCCESS; i++) {
        smipc_plan_send(&plan, &send, i, neighbours.targets[i]);
    }
    for (int i = 0; i < neighbours.source_count && plan.error == MPI_SUCCESS; i++) {
        /* In a grid, what is sent downwards arrives from above. The order shows where one rank is
         * both neighbours, in a periodic dimension of one or two ranks. */
        const int index = OMPI_COMM_IS_CART(comm) ? i ^ 1 : i;

        smipc_plan_receive(&plan, &receive, index, neighbours.sources[index]);
    }
    free(neighbours.sources);
    return smipc_plan_end(&plan, smipc_stream_move);
}

int MPIX_Neighbor_allgather_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype,
                                    void *recvbuf, int recvcount, MPI_Datatype recvtype,
                                    MPI_Comm comm)
{
    return exchange(__func__, comm, smipc_side_single(sendbuf, sendcount, sendtype),
                    smipc_side_even(recvbuf, recvcount, recvtype));
}

int MPIX_Neighbor_allgatherv_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype,
                                     void *recvbuf, const int recvcounts[], const int displs[],
                                     MPI_Datatype recvtype, MPI_Comm comm)
{
    return exchange(__func__, comm, smipc_side_single(sendbuf, sendcount, sendtype),
                    smipc_side_varying(recvbuf, recvcounts, displs, recvtype));
}

int MPIX_Neighbor_alltoall_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype,
                                   void *recvbuf, int recvcount, MPI_Datatype recvtype,
                                   MPI_Comm comm)
{
    return exchange(__func__, comm, smipc_side_even(sendbuf, sendcount, sendtype),
                    smipc_side_even(recvbuf, recvcount, recvtype));
}

int MPIX_Neighbor_alltoallv_enqueue(const void *sendbuf, const int sendcounts[],
                                    const int sdispls[], MPI_Datatype sendtype, void *recvbuf,
                                    const int recvcounts[], const int rdispls[],
                                    MPI_Datatype recvtype, MPI_Comm comm)
{
    return exchange(__func__, comm, smipc_side_varying(sendbuf, sendcounts, sdispls, sendtype),
                    smipc_side_varying(recvbuf, recvcounts, rdispls, recvtype));
}

int MPIX_Neighbor_alltoallw_enqueue(const void *sendbuf, const int sendcounts[],
                                    const MPI_Aint sdispls[], const MPI_Datatype sendtypes[],
                                    void *recvbuf, const int recvcounts[], const MPI_Aint rdispls[],
                                    const MPI_Datatype recvtypes[], MPI_Comm comm)
{
    return exchange(__func__, comm, smipc_side_typed(sendbuf, sendcounts, NULL, sdispls, sendtypes),
                    smipc_side_typed(recvbuf, recvcounts, NULL, rdispls, recvtypes));
}
