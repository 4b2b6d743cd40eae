/* Calls any collective in any form. */
#include "config.h"

#include "coll/trial.h"

#include "coll/widths.h"

#include <string.h>

#define CALL(Name, name, ...)                                                                      \
    return CALL_IN_FORM(call->form, Name, name, request, __VA_ARGS__, call->comm)

#define PLAIN(side) (side)->address, (side)->counts[0], (side)->types[0]
#define VECTOR(side) (side)->address, (side)->counts, (side)->displacements, (side)->types[0]
#define TYPED(side) (side)->address, (side)->counts, (side)->displacements, (side)->types
#define OPERANDS(count) send->address, receive->address, count, receive->types[0], call->op

#if HAS_LARGE_COUNTS
typedef struct {
    void *address;
    MPI_Count counts[MAX_PEERS];
    MPI_Aint displacements[MAX_PEERS];
    const MPI_Datatype *types;
} large_side_t;

static const large_side_t *widen(const side_t *side, large_side_t *large)
{
    *large = (large_side_t){.address = side->address, .types = side->types};
    for (int i = 0; i < MAX_PEERS; i++) {
        large->counts[i] = side->counts[i];
        large->displacements[i] = side->displacements[i];
    }
    return large;
}

#define CALL_LARGE(Name, name, ...)                                                                \
    (BLOCKING == call->form ? MPI_##Name##_c(__VA_ARGS__, call->comm)                              \
     : NONBLOCKING == call->form                                                                   \
         ? MPI_I##name##_c(__VA_ARGS__, call->comm, request)                                       \
         : MPI_##Name##_init_c(__VA_ARGS__, call->comm, MPI_INFO_NULL, request))

/* False for a call without arrays, which reaches smipc alike in both widths. */
static bool try_large(const call_t *call, large_side_t sides[2], MPI_Request *request, int *error)
{
    const large_side_t *send = widen(&call->send, &sides[0]);
    const large_side_t *receive = widen(&call->receive, &sides[1]);
    switch (call->collective) {
    case GATHERV:
        *error = CALL_LARGE(Gatherv, gatherv, PLAIN(send), VECTOR(receive), call->root);
        return true;
    case SCATTERV:
        *error = CALL_LARGE(Scatterv, scatterv, VECTOR(send), PLAIN(receive), call->root);
        return true;
    case ALLGATHERV:
        *error = CALL_LARGE(Allgatherv, allgatherv, PLAIN(send), VECTOR(receive));
        return true;
    case ALLTOALLV:
        *error = CALL_LARGE(Alltoallv, alltoallv, VECTOR(send), VECTOR(receive));
        return true;
    case ALLTOALLW:
        *error = CALL_LARGE(Alltoallw, alltoallw, TYPED(send), TYPED(receive));
        return true;
    case REDUCE_SCATTER:
        *error = CALL_LARGE(Reduce_scatter, reduce_scatter, OPERANDS(receive->counts));
        return true;
    default:
        return false;
    }
}
#endif

static int try_plain(const call_t *call, MPI_Request *request)
{
    const side_t *send = &call->send;
    const side_t *receive = &call->receive;
    switch (call->collective) {
    case BCAST:
        CALL(Bcast, bcast, PLAIN(receive), call->root);
    case GATHER:
        CALL(Gather, gather, PLAIN(send), PLAIN(receive), call->root);
    case GATHERV:
        CALL(Gatherv, gatherv, PLAIN(send), VECTOR(receive), call->root);
    case SCATTER:
        CALL(Scatter, scatter, PLAIN(send), PLAIN(receive), call->root);
    case SCATTERV:
        CALL(Scatterv, scatterv, VECTOR(send), PLAIN(receive), call->root);
    case ALLGATHER:
        CALL(Allgather, allgather, PLAIN(send), PLAIN(receive));
    case ALLGATHERV:
        CALL(Allgatherv, allgatherv, PLAIN(send), VECTOR(receive));
    case ALLTOALL:
        CALL(Alltoall, alltoall, PLAIN(send), PLAIN(receive));
    case ALLTOALLV:
        CALL(Alltoallv, alltoallv, VECTOR(send), VECTOR(receive));
    case ALLTOALLW:
        CALL(Alltoallw, alltoallw, TYPED(send), TYPED(receive));
    case REDUCE:
        CALL(Reduce, reduce, OPERANDS(receive->counts[0]), call->root);
    case ALLREDUCE:
        CALL(Allreduce, allreduce, OPERANDS(receive->counts[0]));
    case REDUCE_SCATTER:
        CALL(Reduce_scatter, reduce_scatter, OPERANDS(receive->counts));
    case REDUCE_SCATTER_BLOCK:
        CALL(Reduce_scatter_block, reduce_scatter_block, OPERANDS(receive->counts[0]));
    case SCAN:
        CALL(Scan, scan, OPERANDS(receive->counts[0]));
    case EXSCAN:
        CALL(Exscan, exscan, OPERANDS(receive->counts[0]));
    case COLLECTIVES:
        break;
    }
    FAIL("not a collective");
}

/* The arrays are overwritten as soon as the call has returned, as they may be under mpi4py. */
int call_try(const call_t *call, MPI_Request *request)
{
    *request = MPI_REQUEST_NULL;
#if HAS_LARGE_COUNTS
    large_side_t sides[2];
    int large_error = MPI_SUCCESS;
    if (uses_large_counts() && try_large(call, sides, request, &large_error)) {
        explicit_bzero(sides, sizeof(sides));
        return large_error;
    }
#endif
    call_t copy = *call;
    const int error = try_plain(&copy, request);
    explicit_bzero(&copy, sizeof(copy));
    return error;
}

MPI_Request call_make(const call_t *call)
{
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_MPI(call_try(call, &request));
    return request;
}

void request_complete(form_t form, MPI_Request request)
{
    if (PERSISTENT == form) {
        MPI_Start(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (PERSISTENT == form) {
        MPI_Request_free(&request);
    }
}

void call_complete(const call_t *call)
{
    request_complete(call->form, call_make(call));
}

const char *collective_name(collective_t collective)
{
    static const char *const names[COLLECTIVES] = {"bcast",          "gather",
                                                   "gatherv",        "scatter",
                                                   "scatterv",       "allgather",
                                                   "allgatherv",     "alltoall",
                                                   "alltoallv",      "alltoallw",
                                                   "reduce",         "allreduce",
                                                   "reduce_scatter", "reduce_scatter_block",
                                                   "scan",           "exscan"};
    return names[collective];
}
