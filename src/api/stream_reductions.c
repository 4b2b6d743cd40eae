/* The enqueued reductions. They differ only in the share of the result that each rank gets. */
#include "config.h"

#include "api/stream_comm.h"

#include "mca/coll/arithmetic.h"
#include "stream/combine.h"

#include "ompi/communicator/communicator.h"
#include "ompi/op/op.h"

typedef enum sharing {
    TO_ROOT,
    TO_ALL,
    IN_EVEN_BLOCKS,
    IN_LISTED_BLOCKS
} sharing_t;

typedef struct arguments {
    sharing_t sharing;
    const void *send;
    void *receive;
    int count;
    const int *counts;
    MPI_Datatype type;
    MPI_Op op;
    int root;
} arguments_t;

static int find_arithmetic(const smipc_api_call_t *call, const arguments_t *given,
                           smipc_arithmetic_t *arithmetic)
{
    char *invalid = NULL;

    if (given->type == NULL || given->type == MPI_DATATYPE_NULL) {
        return smipc_api_raise(call, MPI_ERR_TYPE);
    }
    if (given->op == NULL || given->op == MPI_OP_NULL ||
        !ompi_op_is_valid(given->op, given->type, &invalid, call->name)) {
        free(invalid);
        return smipc_api_raise(call, MPI_ERR_OP);
    }
    if (!smipc_find_arithmetic(given->op, given->type, arithmetic)) {
        return smipc_api_refuse(call, MPI_ERR_OP,
                                "the GPU has neither user-defined operators nor long double. "
                                "Synchronize the stream and make the ordinary call");
    }
    return MPI_SUCCESS;
}

static int check_sharing(const smipc_api_call_t *call, const arguments_t *given)
{
    if (given->sharing == TO_ROOT) {
        return smipc_api_check_root(call, given->root);
    }
    if (given->sharing == IN_LISTED_BLOCKS && given->counts == NULL) {
        return smipc_api_refuse(
            call, MPI_ERR_COUNT,
            "the array of counts is NULL. Pass one with an entry for each rank");
    }
    return MPI_SUCCESS;
}

/* Sets each rank's share, and the number of elements that each rank contributes. */
static int find_shares(const smipc_api_call_t *call, const arguments_t *given,
                       smipc_range_t *shares, size_t *elements)
{
    const bool is_scattered =
        given->sharing == IN_EVEN_BLOCKS || given->sharing == IN_LISTED_BLOCKS;
    const size_t size = given->type->super.size;

    for (int rank = 0; rank < ompi_comm_size(call->comm); rank++) {
        const int count = given->sharing == IN_LISTED_BLOCKS ? given->counts[rank] : given->count;
        const size_t first = is_scattered ? *elements : 0;
        const bool gets_any = given->sharing != TO_ROOT || rank == given->root;

        if (count < 0) {
            return smipc_api_raise(call, MPI_ERR_COUNT);
        }
        shares[rank] = (smipc_range_t){first * size, gets_any ? (size_t)count * size : 0};
        *elements = first + (size_t)count;
    }
    return MPI_SUCCESS;
}

static int enqueue(const smipc_api_call_t *call, const arguments_t *given,
                   smipc_arithmetic_t arithmetic, const smipc_range_t *shares, size_t elements)
{
    const int rank = ompi_comm_rank(call->comm);
    const bool has_result = given->sharing != TO_ROOT || rank == given->root;
    const bool is_in_place = has_result && given->send == MPI_IN_PLACE;
    smipc_buffer_t send;
    smipc_buffer_t receive = {0};
    int error = smipc_api_describe_all(call, is_in_place ? given->receive : given->send, elements,
                                       given->type, &send);

    if (error == MPI_SUCCESS && has_result) {
        error = smipc_api_describe_all(call, given->receive,
                                       shares[rank].length / given->type->super.size, given->type,
                                       &receive);
    }
    if (error != MPI_SUCCESS) {
        return error;
    }
    return smipc_api_raise_status(
        call, SMIPC_LOCKED(smipc_stream_combine(call->state->core, &send, &receive, arithmetic,
                                                shares, call->is_captured)));
}

static int reduce(const char *name, MPI_Comm comm, const arguments_t *given)
{
    smipc_api_call_t call = {.name = name, .comm = comm};
    smipc_arithmetic_t arithmetic = {0};
    int error = smipc_api_begin(&call);

    error = error != MPI_SUCCESS ? error : find_arithmetic(&call, given, &arithmetic);
    error = error != MPI_SUCCESS ? error : check_sharing(&call, given);
    if (error != MPI_SUCCESS) {
        return error;
    }

    smipc_range_t *shares = smipc_allocate_zeroed((size_t)ompi_comm_size(comm) * sizeof(*shares));
    size_t elements = 0;

    error = find_shares(&call, given, shares, &elements);
    error = error != MPI_SUCCESS ? error : enqueue(&call, given, arithmetic, shares, elements);
    free(shares);
    return error;
}

int MPIX_Reduce_enqueue(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype,
                        MPI_Op op, int root, MPI_Comm comm)
{
    return reduce(__func__, comm,
                  &(arguments_t){TO_ROOT, sendbuf, recvbuf, count, NULL, datatype, op, root});
}

int MPIX_Allreduce_enqueue(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype,
                           MPI_Op op, MPI_Comm comm)
{
    return reduce(__func__, comm,
                  &(arguments_t){TO_ALL, sendbuf, recvbuf, count, NULL, datatype, op, 0});
}

int MPIX_Reduce_scatter_block_enqueue(const void *sendbuf, void *recvbuf, int recvcount,
                                      MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    return reduce(
        __func__, comm,
        &(arguments_t){IN_EVEN_BLOCKS, sendbuf, recvbuf, recvcount, NULL, datatype, op, 0});
}

int MPIX_Reduce_scatter_enqueue(const void *sendbuf, void *recvbuf, const int recvcounts[],
                                MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    return reduce(
        __func__, comm,
        &(arguments_t){IN_LISTED_BLOCKS, sendbuf, recvbuf, 0, recvcounts, datatype, op, 0});
}
