/* Describes a blocking collective to the engine, which may then do it on the GPU. */
#include "config.h"

#include "mca/coll/coll.h"

#include "engine/collectives.h"
#include "mca/services.h"

#include "ompi/op/op.h"
#include "opal/datatype/opal_datatype_internal.h"

static bool has_direct_form(enum smipc_coll_kind kind)
{
    return SMIPC_COLL_BCAST == kind || SMIPC_COLL_ALLGATHER == kind ||
           SMIPC_COLL_ALLGATHERV == kind || SMIPC_COLL_ALLTOALL == kind ||
           SMIPC_COLL_ALLTOALLV == kind || SMIPC_COLL_REDUCE == kind ||
           SMIPC_COLL_ALLREDUCE == kind || SMIPC_COLL_REDUCE_SCATTER == kind ||
           SMIPC_COLL_REDUCE_SCATTER_BLOCK == kind;
}

/* Every rank comes here in the same call: the communicator's first that has a direct form or can
 * be an exchange. Ranks that differed in the large size would hang in the latter. */
static int form_team(struct smipc_coll_module *module)
{
    smipc_comm_t *comm = (smipc_comm_t *)module->comm->c_pml_comm;
    const int rank = ompi_comm_rank(module->comm);

    module->has_tried_team = true;
    if (!module->within_node) {
        return MPI_SUCCESS;
    }

    const bool is_possible = smipc_team_is_possible(comm);
    struct {
        uint64_t control;
        size_t large_size;
    } first = {is_possible && 0 == rank ? smipc_team_create_control(comm) : 0,
               smipc_coll_large_size};
    const int error = module->beneath.coll_bcast(&first, sizeof(first), MPI_BYTE, 0, module->comm,
                                                 module->beneath.coll_bcast_module);

    if (MPI_SUCCESS != error) {
        return error;
    }
    if (first.large_size != smipc_coll_large_size) {
        smipc_fatal("different-large-size", smipc_coll_large_size, first.large_size);
    }
    if (is_possible) {
        module->team = smipc_team_join(comm, rank, first.control);
    }
    return MPI_SUCCESS;
}

static bool find_operator(const ompi_op_t *op, smipc_operator_t *found)
{
#define OPERATOR_TYPE(name, result) [SMIPC_##name] = OMPI_OP_##name,
    static const enum ompi_op_type types[] = {SMIPC_OPERATORS(OPERATOR_TYPE)};

    for (size_t i = 0; i < sizeof(types) / sizeof(types[0]); i++) {
        if (0 != (op->o_flags & OMPI_OP_FLAGS_INTRINSIC) && types[i] == op->op_type) {
            *found = (smipc_operator_t)i;
            return true;
        }
    }
    return false;
}

/* The GPU has no long double, and nothing wider than 64 bits. */
static bool find_number_kind(uint16_t basic_type, smipc_number_kind_t *kind)
{
    switch (basic_type) {
    case OPAL_DATATYPE_INT1:
    case OPAL_DATATYPE_INT2:
    case OPAL_DATATYPE_INT4:
    case OPAL_DATATYPE_INT8:
#ifdef OPAL_DATATYPE_LONG
    case OPAL_DATATYPE_LONG:
#endif
        *kind = SMIPC_SIGNED;
        return true;
    case OPAL_DATATYPE_UINT1:
    case OPAL_DATATYPE_UINT2:
    case OPAL_DATATYPE_UINT4:
    case OPAL_DATATYPE_UINT8:
    case OPAL_DATATYPE_BOOL:
#ifdef OPAL_DATATYPE_UNSIGNED_LONG
    case OPAL_DATATYPE_UNSIGNED_LONG:
#endif
        *kind = SMIPC_UNSIGNED;
        return true;
    case OPAL_DATATYPE_FLOAT4:
    case OPAL_DATATYPE_FLOAT8:
        *kind = SMIPC_REAL;
        return true;
    case OPAL_DATATYPE_FLOAT_COMPLEX:
    case OPAL_DATATYPE_DOUBLE_COMPLEX:
        *kind = SMIPC_COMPLEX;
        return true;
    default:
        return false;
    }
}

static bool find_arithmetic(const ompi_op_t *op, const ompi_datatype_t *type,
                            smipc_arithmetic_t *arithmetic)
{
    if (!ompi_datatype_is_predefined(type) || 0 == type->super.desc.used) {
        return false;
    }

    const uint16_t basic_type = type->super.desc.desc[0].elem.common.type;

    arithmetic->element_size = (uint32_t)type->super.size;
    return find_operator(op, &arithmetic->op) && find_number_kind(basic_type, &arithmetic->kind) &&
           opal_datatype_basicDatatypes[basic_type]->size == type->super.size &&
           smipc_arithmetic_is_defined(arithmetic);
}

static bool describe_reduction(const struct smipc_coll_call *call, smipc_collective_t *collective)
{
    const struct smipc_coll_buffer *input = call->in_place ? &call->receive : &call->send;
    const size_t size = input->type->super.size;
    size_t before = 0;

    if (!find_arithmetic(call->op, input->type, &collective->arithmetic)) {
        return false;
    }
    for (int rank = 0; rank < ompi_comm_rank(call->module->comm); rank++) {
        before += SMIPC_COLL_REDUCE_SCATTER == call->kind         ? (size_t)call->counts[rank]
                  : SMIPC_COLL_REDUCE_SCATTER_BLOCK == call->kind ? (size_t)call->count
                                                                  : 0;
    }
    collective->result_position = before * size;
    smipc_buffer_init(&collective->send, (uintptr_t)input->base, call->send.count * size);
    smipc_buffer_init(&collective->receive, (uintptr_t)call->receive.base, call->results * size);

    const size_t alignment = SMIPC_COMPLEX == collective->arithmetic.kind ? size / 2 : size;

    /* In place, a result that moves would overwrite input that other threads have yet to read. */
    return (!call->in_place || 0 == before) && 0 == collective->send.origin % alignment &&
           (0 == call->results || 0 == collective->receive.origin % alignment);
}

/* A block's place, counted in elements of the buffer's type. */
static ptrdiff_t start_of(const struct smipc_coll_buffer *buffer, int block)
{
    return NULL != buffer->displacements ? buffer->displacements[block]
                                         : block * (ptrdiff_t)buffer->count;
}

/* Describes the stretch of elements that covers all blocks, and each peer's piece of it. */
static void describe_blocks(const struct smipc_coll_buffer *buffer, int peers,
                            smipc_buffer_t *stretch, smipc_piece_t *pieces)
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
    smipc_services.describe(stretch, address, first < end ? (size_t)(end - first) : 0,
                            buffer->type);
    for (int peer = 0; peer < peers; peer++) {
        const int i = 1 == buffer->blocks ? 0 : peer;
        const size_t length = first < end ? smipc_mpi_buffer_size(smipc_coll_block(buffer, i)) : 0;

        pieces[peer] = (smipc_piece_t){
            0 == length ? 0 : (size_t)(start_of(buffer, i) - first) * buffer->type->super.size,
            length};
    }
}

static bool describe_copies(const struct smipc_coll_call *call, smipc_collective_t *collective)
{
    const int size = ompi_comm_size(call->module->comm);
    const int rank = ompi_comm_rank(call->module->comm);
    smipc_piece_t sends[SMIPC_TEAM_LIMIT];
    smipc_piece_t receives[SMIPC_TEAM_LIMIT];

    if (call->in_place && SMIPC_COLL_ALLGATHER != call->kind &&
        SMIPC_COLL_ALLGATHERV != call->kind) {
        return false;
    }
    describe_blocks(&call->send, size, &collective->send, sends);
    describe_blocks(&call->receive, size, &collective->receive, receives);
    if (call->in_place) {
        collective->send = collective->receive;
    }
    for (int peer = 0; peer < size; peer++) {
        collective->with[peer] =
            (smipc_exchange_t){call->in_place ? receives[rank] : sends[peer], receives[peer]};
    }
    if (call->in_place || SMIPC_COLL_BCAST == call->kind) {
        collective->with[rank].send.length = 0;
    }
    return true;
}

int smipc_coll_barrier(struct smipc_coll_module *module)
{
    const int error = module->has_tried_team ? MPI_SUCCESS : form_team(module);

    if (MPI_SUCCESS != error) {
        return error;
    }
    smipc_release_freed_memory((smipc_comm_t *)module->comm->c_pml_comm);
    if (NULL == module->team) {
        return smipc_coll_barrier_beneath(module);
    }
    smipc_team_barrier(module->team);
    return MPI_SUCCESS;
}

bool smipc_coll_try_direct(const struct smipc_coll_call *call, bool is_on_device, int *error)
{
    struct smipc_coll_module *module = call->module;
    smipc_collective_t collective;
    smipc_status_t status = SMIPC_OK;

    if (!has_direct_form(call->kind) && !smipc_coll_has_exchange_form(call)) {
        return false;
    }
    if (!module->has_tried_team && MPI_SUCCESS != (*error = form_team(module))) {
        return true;
    }
    if (NULL == module->team || !has_direct_form(call->kind)) {
        return false;
    }
    collective.is_reduction = NULL != call->op;
    collective.result_position = 0;
    if (!is_on_device || !(collective.is_reduction ? describe_reduction(call, &collective)
                                                   : describe_copies(call, &collective))) {
        smipc_direct_decline(module->team);
        return false;
    }

    const bool is_done = smipc_team_run(module->team, &collective, &status);

    *error = smipc_services.error_code(status);
    return is_done;
}
