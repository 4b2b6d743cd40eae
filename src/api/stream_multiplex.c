/* The sends and receives of a multiplexed communicator. */
#include "config.h"

#include "api/stream_comm.h"

#include "ompi/communicator/communicator.h"

enum {
    ANY_STREAM = -1
};

typedef struct route {
    int peer;
    bool is_send;
    int source_index;
    int target_index;
} route_t;

static bool has_stream(const smipc_stream_set_t *set, int rank, int index)
{
    return index >= 0 && index < set->counts[rank];
}

/* Replaces `comm` by the communicator that carries the message. A peer that is no rank is left for
 * the MPI call to judge. */
static int choose_channel(const char *name, route_t route, MPI_Comm *comm)
{
    smipc_api_call_t call = {.name = name, .comm = *comm};
    const int error = smipc_api_find_state(&call);

    if (error != MPI_SUCCESS) {
        return error;
    }
    if (call.state == NULL || call.state->set.counts == NULL) {
        return smipc_api_refuse(&call, MPI_ERR_COMM,
                                "the communicator is not multiplexed. Make one that is with "
                                "MPIX_Stream_comm_create_multiplex");
    }

    const smipc_stream_set_t *set = &call.state->set;
    const int own_index = route.is_send ? route.source_index : route.target_index;
    const int peer_index = route.is_send ? route.target_index : route.source_index;
    const bool is_rank = !ompi_comm_peer_invalid(call.comm, route.peer);
    const bool names_stream = is_rank && (route.is_send || peer_index != ANY_STREAM);

    if (!has_stream(set, ompi_comm_rank(call.comm), own_index) ||
        (names_stream && !has_stream(set, route.peer, peer_index))) {
        return smipc_api_refuse(&call, MPI_ERR_ARG,
                                "a rank has no stream of that index. Count from 0, in the array "
                                "that it gave to MPIX_Stream_comm_create_multiplex");
    }
    if (route.target_index == 0 || (route.is_send && !is_rank)) {
        return MPI_SUCCESS;
    }
    *comm = set->channels[route.target_index - 1];
    return (*comm)->error_handler != call.comm->error_handler
               ? PMPI_Comm_set_errhandler(*comm, call.comm->error_handler)
               : MPI_SUCCESS;
}

int MPIX_Stream_send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                     MPI_Comm comm, int source_stream_index, int dest_stream_index)
{
    const int error = choose_channel(
        __func__, (route_t){dest, true, source_stream_index, dest_stream_index}, &comm);

    return error != MPI_SUCCESS ? error : PMPI_Send(buf, count, datatype, dest, tag, comm);
}

int MPIX_Stream_isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                      MPI_Comm comm, int source_stream_index, int dest_stream_index,
                      MPI_Request *request)
{
    const int error = choose_channel(
        __func__, (route_t){dest, true, source_stream_index, dest_stream_index}, &comm);

    return error != MPI_SUCCESS ? error
                                : PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

int MPIX_Stream_recv(void *buf, int count, MPI_Datatype datatype, int source, int tag,
                     MPI_Comm comm, int source_stream_index, int dest_stream_index,
                     MPI_Status *status)
{
    const int error = choose_channel(
        __func__, (route_t){source, false, source_stream_index, dest_stream_index}, &comm);

    return error != MPI_SUCCESS ? error
                                : PMPI_Recv(buf, count, datatype, source, tag, comm, status);
}

int MPIX_Stream_irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag,
                      MPI_Comm comm, int source_stream_index, int dest_stream_index,
                      MPI_Request *request)
{
    const int error = choose_channel(
        __func__, (route_t){source, false, source_stream_index, dest_stream_index}, &comm);

    return error != MPI_SUCCESS ? error
                                : PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
}
