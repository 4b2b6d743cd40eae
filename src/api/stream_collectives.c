/* The enqueued collectives. */
#include "config.h"

#include "api/stream_comm.h"

#include "mca/coll/arithmetic.h"

#include "ompi/communicator/communicator.h"
#include "ompi/op/op.h"

/* One of a collective's two buffers. */
typedef struct side {
    const void *address;
    int count;
    MPI_Datatype type;
    bool has_all_blocks;
} side_t;

static int describe(const smipc_api_call_t *call, const side_t *side, smipc_buffer_t *buffer)
{
    return smipc_api_describe(call, side->address, side->count,
                              side->has_all_blocks ? ompi_comm_size(call->comm) : 1, side->type,
                              buffer);
}

static int run(const smipc_api_call_t *call, smipc_stream_collective_t *collective, side_t send,
               side_t receive)
{
    smipc_api_comm_t *state = call->state;

    collective->is_captured = call->is_captured;
    collective->is_in_place = send.address == MPI_IN_PLACE;
    if (collective->is_in_place) {
        send = receive;
    }

    int error = describe(call, &receive, &collective->receive);

    error = error != MPI_SUCCESS ? error : describe(call, &send, &collective->send);
    if (error != MPI_SUCCESS) {
        return error;
    }
    if ((size_t)send.count * send.type->super.size !=
        (size_t)receive.count * receive.type->super.size) {
        return smipc_api_refuse(call, MPI_ERR_COUNT,
                                "the blocks that it sends and receives differ in size");
    }

    const smipc_status_t status =
        SMIPC_LOCKED(smipc_stream_collective_enqueue(state->core, collective));

    smipc_held_types_add(&state->types, state->stream->core, send.type, call->is_captured);
    smipc_held_types_add(&state->types, state->stream->core, receive.type, call->is_captured);
    return smipc_api_raise_status(call, status);
}

int MPIX_Allreduce_enqueue(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype,
                           MPI_Op op, MPI_Comm comm)
{
    smipc_api_call_t call = {.name = __func__, .comm = comm};
    smipc_stream_collective_t collective = {.kind = SMIPC_STREAM_ALLREDUCE};
    const int error = smipc_api_begin(&call);
    char *invalid = NULL;

    if (error != MPI_SUCCESS) {
        return error;
    }
    if (datatype == NULL || datatype == MPI_DATATYPE_NULL) {
        return smipc_api_raise(&call, MPI_ERR_TYPE);
    }
    if (op == NULL || op == MPI_OP_NULL || !ompi_op_is_valid(op, datatype, &invalid, call.name)) {
        free(invalid);
        return smipc_api_raise(&call, MPI_ERR_OP);
    }
    if (!smipc_find_arithmetic(op, datatype, &collective.arithmetic)) {
        return smipc_api_refuse(&call, MPI_ERR_OP,
                                "the GPU has neither user-defined operators nor long double. "
                                "Synchronize the stream and call MPI_Allreduce");
    }
    return run(&call, &collective, (side_t){sendbuf, count, datatype, false},
               (side_t){recvbuf, count, datatype, false});
}

int MPIX_Bcast_enqueue(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm)
{
    smipc_api_call_t call = {.name = __func__, .comm = comm};
    smipc_stream_collective_t collective = {.kind = SMIPC_STREAM_BCAST, .root = root};
    const int error = smipc_api_begin(&call);

    if (error != MPI_SUCCESS) {
        return error;
    }
    if (ompi_comm_peer_invalid(comm, root)) {
        return smipc_api_raise(&call, MPI_ERR_ROOT);
    }
    return run(&call, &collective, (side_t){.address = MPI_IN_PLACE},
               (side_t){buffer, count, datatype, false});
}

int MPIX_Allgather_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                           int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    smipc_api_call_t call = {.name = __func__, .comm = comm};
    smipc_stream_collective_t collective = {.kind = SMIPC_STREAM_ALLGATHER};
    const int error = smipc_api_begin(&call);

    return error != MPI_SUCCESS
               ? error
               : run(&call, &collective, (side_t){sendbuf, sendcount, sendtype, false},
                     (side_t){recvbuf, recvcount, recvtype, true});
}

int MPIX_Alltoall_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                          int recvcount, MPI_Datatype recvtype, MPI_Comm comm)
{
    smipc_api_call_t call = {.name = __func__, .comm = comm};
    smipc_stream_collective_t collective = {.kind = SMIPC_STREAM_ALLTOALL};
    const int error = smipc_api_begin(&call);

    return error != MPI_SUCCESS
               ? error
               : run(&call, &collective, (side_t){sendbuf, sendcount, sendtype, true},
                     (side_t){recvbuf, recvcount, recvtype, true});
}
