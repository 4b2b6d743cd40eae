#include "config.h"

#include "api/stream_plan.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"

smipc_plan_t smipc_plan_begin(const char *name, MPI_Comm comm)
{
    smipc_plan_t plan = {.call = {.name = name, .comm = comm}};

    plan.error = smipc_api_begin(&plan.call);
    if (plan.error == MPI_SUCCESS) {
        plan.rank = ompi_comm_rank(comm);
        plan.ranks = ompi_comm_size(comm);
        plan.blocks =
            (smipc_blocks_t){.comm = plan.call.state->core, .is_captured = plan.call.is_captured};
    }
    return plan;
}

static bool has_counts(const smipc_side_t *side)
{
    return side->form == SMIPC_SIDE_VARYING || side->form == SMIPC_SIDE_TYPED;
}

static bool lacks_array(const smipc_side_t *side)
{
    return side->counts == NULL ||
           (side->displacements == NULL && side->wide_displacements == NULL) ||
           (side->form == SMIPC_SIDE_TYPED && side->types == NULL);
}

void smipc_plan_open(smipc_plan_t *plan, smipc_side_t *side, int blocks)
{
    if (plan->error != MPI_SUCCESS || blocks == 0) {
        return;
    }
    if (!has_counts(side)) {
        plan->error = smipc_api_describe(&plan->call, side->address, side->count,
                                         side->form == SMIPC_SIDE_SINGLE ? 1 : blocks, side->type,
                                         &side->whole);
    } else if (lacks_array(side)) {
        plan->error = smipc_api_refuse(&plan->call, MPI_ERR_ARG,
                                       "an array of counts, displacements or datatypes is NULL. "
                                       "Pass one with an entry for each block");
    }
}

static void note_type(smipc_plan_t *plan, MPI_Datatype type)
{
    if (ompi_datatype_is_predefined(type) ||
        (plan->type_count != 0 && plan->types[plan->type_count - 1] == type)) {
        return;
    }
    if (plan->type_count == plan->type_capacity) {
        plan->type_capacity = 2 * plan->type_capacity + 2;
        plan->types = smipc_reallocate(plan->types, plan->type_capacity * sizeof(MPI_Datatype));
    }
    plan->types[plan->type_count++] = type;
}

/* A block that starts beyond its device buffer would otherwise pass for host memory. */
static int check_memory(const smipc_plan_t *plan, smipc_side_t *side, const smipc_buffer_t *block)
{
    if (side->address == MPI_BOTTOM || block->length == 0 || block->is_managed) {
        return MPI_SUCCESS;
    }
    side->has_device_block |= block->on_device;
    side->has_host_block |= !block->on_device;
    return side->has_device_block && side->has_host_block
               ? smipc_api_refuse(&plan->call, MPI_ERR_BUFFER,
                                  "only some blocks of a buffer lie in device memory. Correct the "
                                  "displacements, or count them from MPI_BOTTOM")
               : MPI_SUCCESS;
}

static int describe_block(const smipc_plan_t *plan, smipc_side_t *side, int index,
                          MPI_Datatype type, smipc_buffer_t *block)
{
    const int count = side->counts[index];
    const bool is_in_bytes = side->form == SMIPC_SIDE_TYPED;

    /* Programs leave the datatype of an empty block unset. */
    if (is_in_bytes && count == 0) {
        return MPI_SUCCESS;
    }

    int error = smipc_api_check_elements(&plan->call, count, type);

    if (error != MPI_SUCCESS) {
        return error;
    }
    if (side->address == MPI_IN_PLACE) {
        return smipc_api_raise(&plan->call, MPI_ERR_BUFFER);
    }

    const MPI_Aint displacement =
        side->displacements != NULL ? side->displacements[index] : side->wide_displacements[index];
    const MPI_Aint unit = is_in_bytes ? 1 : type->super.ub - type->super.lb;
    const uintptr_t address = (uintptr_t)side->address + (uintptr_t)displacement * (uintptr_t)unit;

    error = smipc_api_describe(&plan->call, (const void *)address, count, 1, type, block);
    return error != MPI_SUCCESS ? error : check_memory(plan, side, block);
}

static void add(smipc_plan_t *plan, smipc_side_t *side, int index, int rank, bool is_send)
{
    if (plan->error != MPI_SUCCESS || rank == MPI_PROC_NULL) {
        return;
    }

    MPI_Datatype type = side->form == SMIPC_SIDE_TYPED ? side->types[index] : side->type;
    smipc_buffer_t buffer = side->whole;
    smipc_range_t range = {0};

    if (has_counts(side)) {
        plan->error = describe_block(plan, side, index, type, &buffer);
        range.length = buffer.length;
    } else {
        range.length = (size_t)side->count * type->super.size;
        range.position = side->form == SMIPC_SIDE_EVEN ? (size_t)index * range.length : 0;
    }
    if (plan->error == MPI_SUCCESS && range.length != 0) {
        smipc_blocks_add(&plan->blocks, is_send, rank, &buffer, range);
        note_type(plan, type);
    }
}

void smipc_plan_send(smipc_plan_t *plan, smipc_side_t *side, int index, int rank)
{
    add(plan, side, index, rank, true);
}

void smipc_plan_receive(smipc_plan_t *plan, smipc_side_t *side, int index, int rank)
{
    add(plan, side, index, rank, false);
}

int smipc_plan_end(smipc_plan_t *plan, smipc_status_t (*enqueue)(smipc_blocks_t *blocks))
{
    const smipc_api_call_t *call = &plan->call;

    if (plan->error == MPI_SUCCESS && !smipc_blocks_suit_self(&plan->blocks)) {
        plan->error = smipc_api_refuse(call, MPI_ERR_COUNT,
                                       "the blocks that a rank sends to and receives from itself "
                                       "differ in size. Correct the counts or the datatypes");
    }
    if (plan->error == MPI_SUCCESS) {
        const smipc_status_t status = SMIPC_LOCKED(enqueue(&plan->blocks));

        for (size_t i = 0; i < plan->type_count; i++) {
            smipc_api_hold_type(call, plan->types[i]);
        }
        plan->error = smipc_api_raise_status(call, status);
    }
    smipc_blocks_destroy(&plan->blocks);
    free(plan->types);
    return plan->error;
}
