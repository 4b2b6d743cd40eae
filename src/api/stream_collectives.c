/* The enqueued collectives that move data among all ranks. */
#include "config.h"

#include "api/stream_plan.h"

int MPIX_Barrier_enqueue(MPI_Comm comm)
{
    smipc_api_call_t call = {.name = __func__, .comm = comm};
    const int error = smipc_api_begin(&call);

    if (error != MPI_SUCCESS) {
        return error;
    }
    return smipc_api_raise_status(
        &call, SMIPC_LOCKED(smipc_stream_barrier(call.state->core, call.is_captured)));
}

int MPIX_Bcast_enqueue(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    smipc_api_call_t call = {.name = __func__, .comm = comm};
    smipc_buffer_t described;
    int error = smipc_api_begin(&call);

    error = error != MPI_SUCCESS ? error : smipc_api_check_root(&call, root);
    error = error != MPI_SUCCESS
                ? error
                : smipc_api_describe(&call, buffer, count, 1, datatype, &described);
    if (error != MPI_SUCCESS) {
        return error;
    }

    const smipc_status_t status =
        SMIPC_LOCKED(smipc_stream_bcast(call.state->core, &described, root, call.is_captured));

    smipc_api_hold_type(&call, datatype);
    return smipc_api_raise_status(&call, status);
}

typedef void add_t(smipc_plan_t *plan, smipc_side_t *side, int index, int rank);

/* Every rank has the block `own`, and the root has `all`. */
static int meet_at_root(smipc_plan_t plan, int root, smipc_side_t *own, add_t *add_own,
                        smipc_side_t *all, add_t *add_to_all)
{
    const bool is_root = plan.rank == root;
    const bool is_in_place = is_root && own->address == MPI_IN_PLACE;

    if (plan.error == MPI_SUCCESS) {
        plan.error = smipc_api_check_root(&plan.call, root);
    }
    if (!is_in_place) {
        smipc_plan_open(&plan, own, 1);
        add_own(&plan, own, 0, root);
    }
    if (is_root) {
        smipc_plan_open(&plan, all, plan.ranks);
        for (int rank = 0; rank < plan.ranks; rank++) {
            add_to_all(&plan, all, rank, is_in_place && rank == root ? MPI_PROC_NULL : rank);
        }
    }
    return smipc_plan_end(&plan, smipc_stream_move);
}

static int gather(const char *name, MPI_Comm comm, smipc_side_t send, smipc_side_t receive,
                  int root)
{
    return meet_at_root(smipc_plan_begin(name, comm), root, &send, smipc_plan_send, &receive,
                        smipc_plan_receive);
}

static int scatter(const char *name, MPI_Comm comm, smipc_side_t send, smipc_side_t receive,
                   int root)
{
    return meet_at_root(smipc_plan_begin(name, comm), root, &receive, smipc_plan_receive, &send,
                        smipc_plan_send);
}

static int allgather(const char *name, MPI_Comm comm, smipc_side_t send, smipc_side_t receive)
{
    smipc_plan_t plan = smipc_plan_begin(name, comm);
    const bool is_in_place = send.address == MPI_IN_PLACE;

    smipc_plan_open(&plan, &receive, plan.ranks);
    if (!is_in_place) {
        smipc_plan_open(&plan, &send, 1);
    }
    for (int rank = 0; rank < plan.ranks; rank++) {
        if (!is_in_place || rank != plan.rank) {
            smipc_plan_send(&plan, is_in_place ? &receive : &send, plan.rank, rank);
            smipc_plan_receive(&plan, &receive, rank, rank);
        }
    }
    return smipc_plan_end(&plan, smipc_stream_move);
}

static int alltoall(const char *name, MPI_Comm comm, smipc_side_t send, smipc_side_t receive)
{
    smipc_plan_t plan = smipc_plan_begin(name, comm);

    smipc_plan_open(&plan, &receive, plan.ranks);
    if (send.address == MPI_IN_PLACE) {
        for (int rank = 0; rank < plan.ranks; rank++) {
            smipc_plan_send(&plan, &receive, rank, rank != plan.rank ? rank : MPI_PROC_NULL);
        }
        return smipc_plan_end(&plan, smipc_stream_swap);
    }
    smipc_plan_open(&plan, &send, plan.ranks);
    for (int rank = 0; rank < plan.ranks; rank++) {
        smipc_plan_send(&plan, &send, rank, rank);
        smipc_plan_receive(&plan, &receive, rank, rank);
    }
    return smipc_plan_end(&plan, smipc_stream_move);
}

int MPIX_Gather_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                        int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    return gather(__func__, comm, smipc_side_single(sendbuf, sendcount, sendtype),
                  smipc_side_even(recvbuf, recvcount, recvtype), root);
}

int MPIX_Gatherv_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                         const int recvcounts[], const int displs[], MPI_Datatype recvtype,
                         int root, MPI_Comm comm)
{
    return gather(__func__, comm, smipc_side_single(sendbuf, sendcount, sendtype),
                  smipc_side_varying(recvbuf, recvcounts, displs, recvtype), root);
}

int MPIX_Scatter_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                         int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    return scatter(__func__, comm, smipc_side_even(sendbuf, sendcount, sendtype),
                   smipc_side_single(recvbuf, recvcount, recvtype), root);
}

int MPIX_Scatterv_enqueue(const void *sendbuf, const int sendcounts[], const int displs[],
                          MPI_Datatype sendtype, void *recvbuf, int recvcount,
                          MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    return scatter(__func__, comm, smipc_side_varying(sendbuf, sendcounts, displs, sendtype),
                   smipc_side_single(recvbuf, recvcount, recvtype), root);
}

int MPIX_Allgather_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                           int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    return allgather(__func__, comm, smipc_side_single(sendbuf, sendcount, sendtype),
                     smipc_side_even(recvbuf, recvcount, recvtype));
}

int MPIX_Allgatherv_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype,
                            void *recvbuf, const int recvcounts[], const int displs[],
                            MPI_Datatype recvtype, MPI_Comm comm)
{
    return allgather(__func__, comm, smipc_side_single(sendbuf, sendcount, sendtype),
                     smipc_side_varying(recvbuf, recvcounts, displs, recvtype));
}

int MPIX_Alltoall_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                          int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    return alltoall(__func__, comm, smipc_side_even(sendbuf, sendcount, sendtype),
                    smipc_side_even(recvbuf, recvcount, recvtype));
}

int MPIX_Alltoallv_enqueue(const void *sendbuf, const int sendcounts[], const int sdispls[],
                           MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                           const int rdispls[], MPI_Datatype recvtype, MPI_Comm comm)
{
    return alltoall(__func__, comm, smipc_side_varying(sendbuf, sendcounts, sdispls, sendtype),
                    smipc_side_varying(recvbuf, recvcounts, rdispls, recvtype));
}

int MPIX_Alltoallw_enqueue(const void *sendbuf, const int sendcounts[], const int sdispls[],
                           const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
                           const int rdispls[], const MPI_Datatype recvtypes[], MPI_Comm comm)
{
    return alltoall(__func__, comm, smipc_side_typed(sendbuf, sendcounts, sdispls, NULL, sendtypes),
                    smipc_side_typed(recvbuf, recvcounts, rdispls, NULL, recvtypes));
}
