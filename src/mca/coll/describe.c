/* Describes a call to the engine, which may then do it on the GPU. */
#include "config.h"

#include "mca/coll/direct.h"

#include "mca/coll/arithmetic.h"
#include "mca/services.h"

/* The elements of the result that a rank gets, but for their place. */
static size_t results_of(const struct smipc_coll_call *call, int rank)
{
    switch (call->kind) {
    case SMIPC_COLL_REDUCE_SCATTER:
        return (size_t)smipc_array_at(call->counts, rank);
    case SMIPC_COLL_REDUCE:
        return rank == call->root ? call->count : 0;
    case SMIPC_COLL_EXSCAN:
        return 0 != rank ? call->count : 0;
    default:
        return call->count;
    }
}

static void describe_reduction(const struct smipc_coll_call *call, struct smipc_coll_plan *plan)
{
    smipc_collective_t *collective = &plan->collective;
    ompi_datatype_t *type = call->send.type;
    const bool is_scattered =
        SMIPC_COLL_REDUCE_SCATTER == call->kind || SMIPC_COLL_REDUCE_SCATTER_BLOCK == call->kind;
    const int own = ompi_comm_rank(call->module->comm);
    uint64_t position = 0;

    for (int rank = 0; rank < ompi_comm_size(call->module->comm); rank++) {
        const smipc_piece_t result = {position, results_of(call, rank) * type->super.size};

        collective->with[rank].side[SMIPC_RECEIVE] = result;
        position += is_scattered ? result.length : 0;
    }
    collective->pattern = SMIPC_REDUCTION;
    collective->mode = SMIPC_COLL_SCAN == call->kind     ? SMIPC_SCAN
                       : SMIPC_COLL_EXSCAN == call->kind ? SMIPC_EXSCAN
                                                         : SMIPC_TOTAL;
    collective->overwrites_input =
        call->in_place && 0 != collective->with[own].side[SMIPC_RECEIVE].position;
    plan->stretch[SMIPC_SEND] = (struct smipc_mpi_buffer){
        call->in_place ? call->receive.base : call->send.base, call->send.count, type};
    plan->stretch[SMIPC_RECEIVE] =
        (struct smipc_mpi_buffer){call->receive.base, call->results, type};
}

/* A block's place, counted in elements of the buffer's type. */
static ptrdiff_t start_of(const struct smipc_coll_buffer *buffer, int block)
{
    return NULL != buffer->displacements.values ? smipc_array_at(buffer->displacements, block)
                                                : block * (ptrdiff_t)buffer->count;
}

/* Describes the stretch of elements that covers all blocks, and each peer's piece of it. */
static void describe_blocks(const struct smipc_coll_buffer *buffer, int peers,
                            struct smipc_coll_plan *plan, int side)
{
    ptrdiff_t first = PTRDIFF_MAX;
    ptrdiff_t end = PTRDIFF_MIN;
    void *address = NULL;

    for (int i = 0; i < buffer->blocks; i++) {
        const struct smipc_mpi_buffer block = smipc_coll_block(buffer, i);
        const ptrdiff_t start = start_of(buffer, i);

        if (0 != block.count && start < first) {
            first = start;
            address = block.address;
        }
        if (0 != block.count && start + (ptrdiff_t)block.count > end) {
            end = start + (ptrdiff_t)block.count;
        }
    }
    /* A buffer that this rank does not use may have any type. coll/han passes NULL. */
    plan->stretch[side] =
        first < end ? (struct smipc_mpi_buffer){address, (size_t)(end - first), buffer->type}
                    : (struct smipc_mpi_buffer){NULL, 0, MPI_BYTE};
    for (int peer = 0; peer < peers; peer++) {
        const int i = 1 == buffer->blocks ? 0 : peer;
        const size_t length = first < end ? smipc_mpi_buffer_size(smipc_coll_block(buffer, i)) : 0;

        plan->collective.with[peer].side[side] = (smipc_piece_t){
            0 == length ? 0 : (size_t)(start_of(buffer, i) - first) * buffer->type->super.size,
            length};
    }
}

static void describe_copies(const struct smipc_coll_call *call, struct smipc_coll_plan *plan)
{
    const enum smipc_coll_kind kind = call->kind;
    const bool is_gather = SMIPC_COLL_GATHER == kind || SMIPC_COLL_GATHERV == kind;
    const bool is_allgather = SMIPC_COLL_ALLGATHER == kind || SMIPC_COLL_ALLGATHERV == kind;
    const bool is_alltoall = SMIPC_COLL_ALLTOALL == kind || SMIPC_COLL_ALLTOALLV == kind;
    const int size = ompi_comm_size(call->module->comm);
    const int own = ompi_comm_rank(call->module->comm);
    smipc_collective_t *collective = &plan->collective;
    smipc_exchange_t *with = collective->with;

    collective->pattern = SMIPC_COLL_BCAST == kind    ? SMIPC_BROADCAST
                          : is_gather || is_allgather ? SMIPC_GATHER
                                                      : SMIPC_SCATTER;
    collective->root = call->root;
    collective->overwrites_input = call->in_place && is_alltoall;
    describe_blocks(call->in_place && (is_allgather || is_alltoall) ? &call->receive : &call->send,
                    size, plan, SMIPC_SEND);
    describe_blocks(&call->receive, size, plan, SMIPC_RECEIVE);
    for (int peer = 0; peer < size; peer++) {
        if (is_allgather && call->in_place) {
            with[peer].side[SMIPC_SEND] = with[own].side[SMIPC_RECEIVE];
        }
        if ((peer == own && (call->in_place || SMIPC_COLL_BCAST == kind)) ||
            (is_gather && peer != call->root)) {
            with[peer].side[SMIPC_SEND].length = 0;
        }
    }
}

/* Blocks in different kinds of memory show when the buffer is described. */
static bool is_on_host(const struct smipc_coll_buffer *buffer)
{
    return SMIPC_COLL_HOST == buffer->memory && smipc_coll_has_data(buffer);
}

/* A rank without data need not keep the others off the GPU, if it has ever had any there. */
bool smipc_coll_abstains(const struct smipc_coll_call *call)
{
    smipc_arithmetic_t arithmetic;

    return is_on_host(&call->send) || is_on_host(&call->receive) ||
           (!smipc_coll_has_gpu_memory(call) && !SMIPC_LOCKED(smipc_gpu_is_in_use())) ||
           (NULL != call->op && !smipc_find_arithmetic(call->op, call->send.type, &arithmetic));
}

void smipc_coll_describe(const struct smipc_coll_call *call, struct smipc_coll_plan *plan)
{
    if (NULL != call->op) {
        smipc_find_arithmetic(call->op, call->send.type, &plan->collective.arithmetic);
        describe_reduction(call, plan);
    } else {
        describe_copies(call, plan);
    }
}

smipc_collective_t *smipc_coll_look_at_memory(const struct smipc_coll_call *call,
                                              struct smipc_coll_plan *plan)
{
    const smipc_buffer_t *buffers = plan->collective.buffer;

    for (int side = 0; side < SMIPC_SIDES; side++) {
        const struct smipc_mpi_buffer stretch = plan->stretch[side];

        smipc_services.describe(&plan->collective.buffer[side], stretch.address, stretch.count,
                                stretch.type);
    }
    /* A stretch also covers the gaps between blocks, where there need be no memory. */
    plan->collective.has_bad_buffer = (SMIPC_BAD_BUFFER == buffers[SMIPC_SEND].status ||
                                       SMIPC_BAD_BUFFER == buffers[SMIPC_RECEIVE].status) &&
                                      smipc_coll_has_bad_buffer(call);
    return &plan->collective;
}
