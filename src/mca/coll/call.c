/* Reading a described call, and handing it to the module beneath. */
#include "config.h"

#include "mca/coll/coll.h"

#include "mca/patches/han.h"
#include "mca/services.h"

#include "opal/runtime/opal_progress.h"

#include <limits.h>

size_t smipc_coll_large_size;
size_t smipc_coll_across_size;

struct smipc_mpi_buffer smipc_coll_block(const struct smipc_coll_buffer *buffer, int index)
{
    struct smipc_mpi_buffer block = {
        .address = buffer->base,
        .count = NULL != buffer->counts.values ? (size_t)smipc_array_at(buffer->counts, index)
                                               : buffer->count,
        .type = NULL != buffer->types ? buffer->types[index] : buffer->type,
    };
    if (0 != block.count) {
        ptrdiff_t offset = NULL != buffer->displacements.values
                               ? smipc_array_at(buffer->displacements, index)
                               : index * (ptrdiff_t)block.count;
        if (NULL == buffer->types) {
            offset *= smipc_type_extent(block.type);
        }
        block.address = (char *)buffer->base + offset;
    }
    return block;
}

struct smipc_mpi_buffer smipc_coll_block_of(const struct smipc_coll_buffer *buffer, int peer)
{
    return smipc_coll_block(buffer, 1 == buffer->blocks ? 0 : peer);
}

size_t smipc_coll_size(const struct smipc_coll_buffer *buffer)
{
    size_t size = 0;
    for (int i = 0; i < buffer->blocks; i++) {
        size += smipc_mpi_buffer_size(smipc_coll_block(buffer, i));
    }
    return size;
}

bool smipc_coll_has_data(const struct smipc_coll_buffer *buffer)
{
    for (int i = 0; i < buffer->blocks; i++) {
        if (0 != smipc_mpi_buffer_size(smipc_coll_block(buffer, i))) {
            return true;
        }
    }
    return false;
}

static enum smipc_coll_memory memory_of(struct smipc_mpi_buffer block)
{
    smipc_buffer_t described;

    smipc_services.describe(&described, block.address, block.count, block.type);
    if (SMIPC_OK != described.status) {
        return SMIPC_COLL_DEVICE;
    }
    return !described.on_device          ? SMIPC_COLL_HOST
           : described.memory.is_managed ? SMIPC_COLL_MANAGED
                                         : SMIPC_COLL_DEVICE;
}

void smipc_coll_examine(struct smipc_coll_buffer *buffer)
{
    for (int i = 0; i < buffer->blocks && !smipc_coll_is_on_device(buffer); i++) {
        const struct smipc_mpi_buffer block = smipc_coll_block(buffer, i);
        if (0 == smipc_mpi_buffer_size(block)) {
            continue;
        }
        const enum smipc_coll_memory memory = memory_of(block);
        buffer->memory = memory > buffer->memory ? memory : buffer->memory;
        /* Only datatypes with absolute addresses can put the blocks in different kinds
         * of memory. */
        if (MPI_BOTTOM != buffer->base || NULL == buffer->types) {
            break;
        }
    }
}

#define PLAIN(buffer) (buffer).base, (smipc_coll_count_t)(buffer).count, (buffer).type
#define BLOCKS(buffer)                                                                             \
    (buffer).base, smipc_array_to_counts((buffer).counts),                                         \
        smipc_array_to_displacements((buffer).displacements)
#define VECTOR(buffer) BLOCKS(buffer), (buffer).type
#define TYPED(buffer) BLOCKS(buffer), (buffer).types
#define OPERANDS(count) call->send.base, call->receive.base, count, call->send.type, call->op

#define NEIGHBOR(buffer)                                                                           \
    (buffer).base, smipc_array_to_counts((buffer).counts),                                         \
        smipc_array_to_offsets((buffer).displacements), (buffer).types

/* Each signature's arguments, up to the communicator. */
#define NOTHING comm
#define BROADCAST PLAIN(0 != call->send.blocks ? call->send : call->receive), call->root, comm
#define REGULAR PLAIN(call->send), PLAIN(call->receive), comm
#define ROOTED PLAIN(call->send), PLAIN(call->receive), call->root, comm
#define ALLGATHER_VECTOR PLAIN(call->send), VECTOR(call->receive), comm
#define GATHER_VECTOR PLAIN(call->send), VECTOR(call->receive), call->root, comm
#define SCATTER_VECTOR VECTOR(call->send), PLAIN(call->receive), call->root, comm
#define ALLTOALL_VECTOR VECTOR(call->send), VECTOR(call->receive), comm
#define ALLTOALL_TYPED TYPED(call->send), TYPED(call->receive), comm
#define NEIGHBOR_TYPED NEIGHBOR(call->send), NEIGHBOR(call->receive), comm
#define REDUCTION OPERANDS((smipc_coll_count_t)call->count), comm
#define ROOTED_REDUCTION OPERANDS((smipc_coll_count_t)call->count), call->root, comm
#define VECTOR_REDUCTION OPERANDS(smipc_array_to_counts(call->counts)), comm

#define RUN_BLOCKING(KIND, name, SIGNATURE)                                                        \
    case SMIPC_COLL_##KIND:                                                                        \
        return beneath->coll_##name(SIGNATURE, beneath->coll_##name##_module);
#define RUN_NONBLOCKING(KIND, name, SIGNATURE)                                                     \
    case SMIPC_COLL_##KIND:                                                                        \
        return beneath->coll_i##name(SIGNATURE, request, beneath->coll_i##name##_module);
#define RUN_PERSISTENT(KIND, name, SIGNATURE)                                                      \
    case SMIPC_COLL_##KIND:                                                                        \
        return beneath->coll_##name##_init(SIGNATURE, call->info, request,                         \
                                           beneath->coll_##name##_init_module);

/* Components such as ucc and adapt number blocking and non-blocking calls together. */
void smipc_coll_await_turn(const struct smipc_coll_module *module)
{
    for (const uint64_t ticket = module->next_ticket; module->serving < ticket;) {
        opal_progress();
    }
}

static int run_blocking(const struct smipc_coll_call *call,
                        const mca_coll_base_comm_coll_t *beneath)
{
    ompi_communicator_t *comm = call->module->comm;
    switch (call->kind) {
        SMIPC_COLLECTIVES(RUN_BLOCKING)
    default:
        break;
    }
    return MPI_ERR_INTERN;
}

static void skip_elements(struct smipc_coll_buffer *buffer, size_t count, ptrdiff_t extent)
{
    if (MPI_IN_PLACE != buffer->base) {
        buffer->base = (void *)((uintptr_t)buffer->base + count * (uintptr_t)extent);
    }
}

/* The most elements of a blocking call that the module beneath gets right at once. */
static size_t piece_limit(const struct smipc_coll_call *call)
{
    /* Open MPI 6's reductions over a tree cut the count to an int, and report no error. */
    if (SMIPC_COLL_REDUCE == call->kind && call->count > INT_MAX) {
        return INT_MAX / 2;
    }
    return NULL != call->module->han ? smipc_coll_han_limit(call) : SIZE_MAX;
}

static int reduce_in_pieces(const struct smipc_coll_call *call, size_t limit,
                            const mca_coll_base_comm_coll_t *beneath)
{
    const ptrdiff_t extent = smipc_type_extent(call->send.type);
    struct smipc_coll_call piece = *call;
    int error = MPI_SUCCESS;

    for (size_t left = call->count; MPI_SUCCESS == error && 0 != left; left -= piece.count) {
        piece.count = smipc_min(left, limit);
        error = run_blocking(&piece, beneath);
        skip_elements(&piece.send, piece.count, extent);
        skip_elements(&piece.receive, piece.count, extent);
    }
    return error;
}

int smipc_coll_barrier_beneath(struct smipc_coll_module *module)
{
    smipc_coll_await_turn(module);
    const mca_coll_base_comm_coll_t *beneath = smipc_coll_step_aside(module);
    const int error = beneath->coll_barrier(module->comm, beneath->coll_barrier_module);
    smipc_coll_step_back(module);
    return error;
}

int smipc_coll_run_beneath(const struct smipc_coll_call *call, ompi_request_t **request)
{
    const mca_coll_base_comm_coll_t *beneath = &call->module->beneath;
    ompi_communicator_t *comm = call->module->comm;
    if (SMIPC_COLL_REDUCE_LOCAL == call->kind) {
        return beneath->coll_reduce_local(OPERANDS((smipc_coll_count_t)call->count),
                                          beneath->coll_reduce_local_module);
    }
    if (SMIPC_COLL_NONBLOCKING != call->form) {
        smipc_coll_await_turn(call->module);
    }
    if (SMIPC_COLL_BLOCKING == call->form) {
        const size_t limit = piece_limit(call);
        beneath = smipc_coll_step_aside(call->module);
        const int error = call->count > limit ? reduce_in_pieces(call, limit, beneath)
                                              : run_blocking(call, beneath);
        smipc_coll_step_back(call->module);
        return error;
    }
    if (SMIPC_COLL_NONBLOCKING == call->form) {
        switch (call->kind) {
            SMIPC_COLLECTIVES(RUN_NONBLOCKING)
            SMIPC_PASSING_COLLECTIVES(RUN_NONBLOCKING)
        case SMIPC_COLL_REDUCE_LOCAL:
            break;
        }
    } else {
        switch (call->kind) {
            SMIPC_COLLECTIVES(RUN_PERSISTENT)
            SMIPC_PASSING_COLLECTIVES(RUN_PERSISTENT)
        case SMIPC_COLL_REDUCE_LOCAL:
            break;
        }
    }
    return MPI_ERR_INTERN;
}

#define MODULES_BY_FORM(KIND, name, SIGNATURE)                                                     \
    {beneath->coll_##name##_module, beneath->coll_i##name##_module,                                \
     beneath->coll_##name##_init_module},

const char *smipc_coll_component_beneath(const struct smipc_coll_call *call)
{
    const mca_coll_base_comm_coll_t *beneath = &call->module->beneath;
    const mca_coll_base_module_t *const modules[][SMIPC_COLL_PERSISTENT + 1] = {
        SMIPC_COLLECTIVES(MODULES_BY_FORM){beneath->coll_reduce_local_module},
    };
    mca_coll_base_avail_coll_t *available = NULL;
    OPAL_LIST_FOREACH(available, beneath->module_list, mca_coll_base_avail_coll_t)
    {
        if (available->ac_module == modules[call->kind][call->form]) {
            return available->ac_component_name;
        }
    }
    return "";
}
