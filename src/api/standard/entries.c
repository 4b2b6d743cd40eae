/* The calls of smipc.h for the standard ABI. Each converts its arguments and calls the one for Open
 * MPI's own ABI, of which this library has a hidden copy. smipc_abi.h gives them their names. */
#include "config.h"

#ifdef SMIPC_HAVE_STANDARD_ABI

#include "api/standard/arguments.h"

#include "api/standard/statuses.h"
#include "mca/topology.h"
#include "util/base.h"

/* Handles are pointers in both ABIs, so the two forms of a call have one prototype. */
#define EXPORT(name) __attribute__((visibility("default"))) __typeof__(MPIX_##name) smipc_abi_##name

#define ENTRY(name, ...)                                                                           \
    EXPORT(name);                                                                                  \
    int smipc_abi_##name(FOR_EACH(PARAMETER, __VA_ARGS__))                                         \
    {                                                                                              \
        return standard_error(MPIX_##name(FOR_EACH(OWN_ARGUMENT, __VA_ARGS__)));                   \
    }

ENTRY(Info_set_hex, INFO, TEXT, SEND, INT)
ENTRY(Stream_create, INFO, STREAMS)
ENTRY(Stream_free, STREAMS)
ENTRY(Comm_get_stream, COMM, INT, STREAMS)
ENTRY(Stream_progress, STREAM)
ENTRY(Start_progress_thread, STREAM)
ENTRY(Stop_progress_thread, STREAM)
ENTRY(Stream_send, SEND, INT, TYPE, PEER, TAG, COMM, INT, INT)
ENTRY(Stream_isend, SEND, INT, TYPE, PEER, TAG, COMM, INT, INT, NEW_REQUEST)
ENTRY(Stream_recv, RECEIVE, INT, TYPE, PEER, TAG, COMM, INT, INT, STATUS)
ENTRY(Stream_irecv, RECEIVE, INT, TYPE, PEER, TAG, COMM, INT, INT, NEW_REQUEST)
ENTRY(Send_enqueue, SEND, INT, TYPE, PEER, TAG, COMM)
ENTRY(Isend_enqueue, SEND, INT, TYPE, PEER, TAG, COMM, NEW_REQUEST)
ENTRY(Irecv_enqueue, RECEIVE, INT, TYPE, PEER, TAG, COMM, NEW_REQUEST)
ENTRY(Send_init_enqueue, SEND, INT, TYPE, PEER, TAG, COMM, NEW_REQUEST)
ENTRY(Recv_init_enqueue, RECEIVE, INT, TYPE, PEER, TAG, COMM, NEW_REQUEST)
ENTRY(Barrier_enqueue, COMM)
ENTRY(Bcast_enqueue, RECEIVE, INT, TYPE, INT, COMM)
ENTRY(Gather_enqueue, SEND, INT, TYPE, RECEIVE, INT, TYPE, INT, COMM)
ENTRY(Gatherv_enqueue, SEND, INT, TYPE, RECEIVE, INTS, INTS, TYPE, INT, COMM)
ENTRY(Scatter_enqueue, SEND, INT, TYPE, RECEIVE, INT, TYPE, INT, COMM)
ENTRY(Scatterv_enqueue, SEND, INTS, INTS, TYPE, RECEIVE, INT, TYPE, INT, COMM)
ENTRY(Allgather_enqueue, SEND, INT, TYPE, RECEIVE, INT, TYPE, COMM)
ENTRY(Allgatherv_enqueue, SEND, INT, TYPE, RECEIVE, INTS, INTS, TYPE, COMM)
ENTRY(Alltoall_enqueue, SEND, INT, TYPE, RECEIVE, INT, TYPE, COMM)
ENTRY(Alltoallv_enqueue, SEND, INTS, INTS, TYPE, RECEIVE, INTS, INTS, TYPE, COMM)
ENTRY(Reduce_enqueue, SEND, RECEIVE, INT, TYPE, OP, INT, COMM)
ENTRY(Allreduce_enqueue, SEND, RECEIVE, INT, TYPE, OP, COMM)
ENTRY(Reduce_scatter_block_enqueue, SEND, RECEIVE, INT, TYPE, OP, COMM)
ENTRY(Reduce_scatter_enqueue, SEND, RECEIVE, INTS, TYPE, OP, COMM)
ENTRY(Neighbor_allgather_enqueue, SEND, INT, TYPE, RECEIVE, INT, TYPE, COMM)
ENTRY(Neighbor_allgatherv_enqueue, SEND, INT, TYPE, RECEIVE, INTS, INTS, TYPE, COMM)
ENTRY(Neighbor_alltoall_enqueue, SEND, INT, TYPE, RECEIVE, INT, TYPE, COMM)
ENTRY(Neighbor_alltoallv_enqueue, SEND, INTS, INTS, TYPE, RECEIVE, INTS, INTS, TYPE, COMM)
ENTRY(Prequest_create, REQUEST, INFO, PREQUESTS)
ENTRY(Prequest_free, PREQUESTS)

__attribute__((visibility("default"))) __typeof__(smipc_float16_type) smipc_abi_float16_type;
MPI_Datatype smipc_abi_float16_type(void)
{
    return (MPI_Datatype)STANDARD_TYPE(smipc_float16_type());
}

__attribute__((visibility("default"))) __typeof__(smipc_bfloat16_type) smipc_abi_bfloat16_type;
MPI_Datatype smipc_abi_bfloat16_type(void)
{
    return (MPI_Datatype)STANDARD_TYPE(smipc_bfloat16_type());
}

/* A creation that fails may leave MPI_COMM_NULL. */
static int with_new_comm(int result, MPI_Comm *comm)
{
    if (comm != NULL) {
        *comm = (MPI_Comm)STANDARD_COMM(*comm);
    }
    return standard_error(result);
}

EXPORT(Stream_comm_create);
int smipc_abi_Stream_comm_create(MPI_Comm comm, MPIX_Stream stream, MPI_Comm *newcomm)
{
    return with_new_comm(MPIX_Stream_comm_create(OWN_COMM(comm), stream, newcomm), newcomm);
}

EXPORT(Stream_comm_create_multiplex);
int smipc_abi_Stream_comm_create_multiplex(MPI_Comm comm, int count, MPIX_Stream streams[],
                                           MPI_Comm *newcomm)
{
    return with_new_comm(MPIX_Stream_comm_create_multiplex(OWN_COMM(comm), count, streams, newcomm),
                         newcomm);
}

static int with_error(int result, int *error)
{
    if (result == MPI_SUCCESS && error != NULL) {
        *error = standard_error(*error);
    }
    return standard_error(result);
}

EXPORT(Stream_comm_get_error);
int smipc_abi_Stream_comm_get_error(MPI_Comm comm, int *error)
{
    return with_error(MPIX_Stream_comm_get_error(OWN_COMM(comm), error), error);
}

EXPORT(Prequest_get_error);
int smipc_abi_Prequest_get_error(MPIX_Prequest prequest, int *error)
{
    return with_error(MPIX_Prequest_get_error(prequest, error), error);
}

EXPORT(Recv_enqueue);
int smipc_abi_Recv_enqueue(void *buf, int count, MPI_Datatype datatype, int source, int tag,
                           MPI_Comm comm, MPI_Status *status)
{
    smipc_statuses_t statuses;
    const int result =
        MPIX_Recv_enqueue(OWN_RECEIVE(buf), count, OWN_TYPE(datatype), OWN_PEER(source),
                          OWN_TAG(tag), OWN_COMM(comm), smipc_statuses_open(&statuses, status, 1));

    smipc_statuses_close(&statuses);
    return standard_error(result);
}

EXPORT(Sendrecv_enqueue);
int smipc_abi_Sendrecv_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest,
                               int sendtag, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                               int source, int recvtag, MPI_Comm comm, MPI_Status *status)
{
    smipc_statuses_t statuses;
    const int result = MPIX_Sendrecv_enqueue(
        OWN_SEND(sendbuf), sendcount, OWN_TYPE(sendtype), OWN_PEER(dest), OWN_TAG(sendtag),
        OWN_RECEIVE(recvbuf), recvcount, OWN_TYPE(recvtype), OWN_PEER(source), OWN_TAG(recvtag),
        OWN_COMM(comm), smipc_statuses_open(&statuses, status, 1));

    smipc_statuses_close(&statuses);
    return standard_error(result);
}

/* In place, for the length of a call that may change them. */
static MPI_Request *lend_requests(int count, MPI_Request *requests)
{
    for (int i = 0; i < count && requests != NULL; i++) {
        requests[i] = OWN_REQUEST(requests[i]);
    }
    return requests;
}

static int with_requests(int result, int count, MPI_Request *requests)
{
    for (int i = 0; i < count && requests != NULL; i++) {
        requests[i] = (MPI_Request)ompi_convert_ompi_request_abi_request(requests[i]);
    }
    return standard_error(result);
}

EXPORT(Start_enqueue);
int smipc_abi_Start_enqueue(MPI_Request *request)
{
    return with_requests(MPIX_Start_enqueue(lend_requests(1, request)), 1, request);
}

EXPORT(Startall_enqueue);
int smipc_abi_Startall_enqueue(int count, MPI_Request requests[])
{
    return with_requests(MPIX_Startall_enqueue(count, lend_requests(count, requests)), count,
                         requests);
}

EXPORT(Wait_enqueue);
int smipc_abi_Wait_enqueue(MPI_Request *request, MPI_Status *status)
{
    smipc_statuses_t statuses;
    const int result =
        MPIX_Wait_enqueue(lend_requests(1, request), smipc_statuses_open(&statuses, status, 1));

    smipc_statuses_close(&statuses);
    return with_requests(result, 1, request);
}

EXPORT(Waitall_enqueue);
int smipc_abi_Waitall_enqueue(int count, MPI_Request requests[], MPI_Status *array_of_statuses)
{
    smipc_statuses_t statuses;
    const int result =
        MPIX_Waitall_enqueue(count, lend_requests(count, requests),
                             smipc_statuses_open(&statuses, array_of_statuses, count));

    smipc_statuses_close(&statuses);
    return with_requests(result, count, requests);
}

/* A copy for the caller to free. The call itself judges a missing array or a bad communicator. */
static MPI_Datatype *copy_types(const MPI_Datatype *types, int count)
{
    if (types == NULL) {
        return NULL;
    }

    MPI_Datatype *copy = smipc_allocate(((size_t)count + 1) * sizeof(MPI_Datatype));

    for (int i = 0; i < count; i++) {
        copy[i] = OWN_TYPE(types[i]);
    }
    return copy;
}

static bool is_comm(MPI_Comm comm)
{
    return comm != NULL && comm != MPI_COMM_NULL;
}

EXPORT(Alltoallw_enqueue);
int smipc_abi_Alltoallw_enqueue(const void *sendbuf, const int sendcounts[], const int sdispls[],
                                const MPI_Datatype sendtypes[], void *recvbuf,
                                const int recvcounts[], const int rdispls[],
                                const MPI_Datatype recvtypes[], MPI_Comm comm)
{
    MPI_Comm own = OWN_COMM(comm);
    const int ranks = is_comm(own) && OMPI_COMM_IS_INTRA(own) ? ompi_comm_size(own) : 0;
    MPI_Datatype *sent = copy_types(sendtypes, OWN_SEND(sendbuf) != MPI_IN_PLACE ? ranks : 0);
    MPI_Datatype *received = copy_types(recvtypes, ranks);
    const int result =
        MPIX_Alltoallw_enqueue(OWN_SEND(sendbuf), sendcounts, sdispls, sent, OWN_RECEIVE(recvbuf),
                               recvcounts, rdispls, received, own);

    free(sent);
    free(received);
    return standard_error(result);
}

EXPORT(Neighbor_alltoallw_enqueue);
int smipc_abi_Neighbor_alltoallw_enqueue(const void *sendbuf, const int sendcounts[],
                                         const MPI_Aint sdispls[], const MPI_Datatype sendtypes[],
                                         void *recvbuf, const int recvcounts[],
                                         const MPI_Aint rdispls[], const MPI_Datatype recvtypes[],
                                         MPI_Comm comm)
{
    MPI_Comm own = OWN_COMM(comm);
    MPI_Datatype *sent =
        copy_types(sendtypes, is_comm(own) ? smipc_count_neighbours(own, false) : 0);
    MPI_Datatype *received =
        copy_types(recvtypes, is_comm(own) ? smipc_count_neighbours(own, true) : 0);
    const int result =
        MPIX_Neighbor_alltoallw_enqueue(OWN_SEND(sendbuf), sendcounts, sdispls, sent,
                                        OWN_RECEIVE(recvbuf), recvcounts, rdispls, received, own);

    free(sent);
    free(received);
    return standard_error(result);
}

#endif
