/* Puts a call into the engine's terms. */
#include "config.h"

#include "mca/osc/osc.h"

#include "mca/coll/arithmetic.h"

#include "ompi/op/op.h"

enum {
    MANY_TYPES = 64 /* as an epoch that is completed by requests alone may gather */
};

typedef struct request {
    struct smipc_polled polled;
    smipc_rma_outcome_t outcome;
} request_t;

/* Open MPI checks the operator only for MPI_Accumulate and MPI_Get_accumulate, and not always. */
static int describe_operator(const smipc_osc_call_t *call, smipc_rma_action_t *action)
{
    ompi_datatype_t *element = ompi_datatype_get_single_predefined_type_from_args(call->type);

    if (element == NULL) {
        return MPI_ERR_TYPE;
    }
    if (!ompi_op_is_intrinsic(call->op) || ompi_op_ddt_map[element->id] == -1 ||
        call->op->o_func.intrinsic.fns[ompi_op_ddt_map[element->id]] == NULL) {
        return MPI_ERR_OP;
    }
    if (smipc_find_arithmetic(call->op, element, &action->arithmetic)) {
        action->kind = SMIPC_RMA_COMBINE;
        return MPI_SUCCESS;
    }
    action->kind = SMIPC_RMA_COMBINE_BY_LIBRARY;
    action->arithmetic = (smipc_arithmetic_t){.element_size = (uint32_t)element->super.size};
    action->library_op = call->op->o_f_to_c_index;
    action->library_type = smipc_osc_combiner_type(element);
    return MPI_SUCCESS;
}

static int describe_kind(const smipc_osc_call_t *call, smipc_rma_action_t *action)
{
    if (call->verb <= SMIPC_OSC_GET) {
        action->kind = call->verb == SMIPC_OSC_PUT ? SMIPC_RMA_PUT : SMIPC_RMA_GET;
    } else if (call->verb == SMIPC_OSC_COMPARE_AND_SWAP) {
        action->kind = SMIPC_RMA_COMPARE_AND_SWAP;
        action->arithmetic.element_size = (uint32_t)action->length;
    } else if (!smipc_rma_has(action, SMIPC_RMA_OPERAND)) {
        action->kind = SMIPC_RMA_READ;
    } else if (call->op == MPI_REPLACE) {
        action->kind = SMIPC_RMA_REPLACE;
    } else {
        return describe_operator(call, action);
    }
    return MPI_SUCCESS;
}

static int describe_target(const smipc_osc_call_t *call, smipc_rma_access_t *access)
{
    smipc_rma_action_t *action = &access->action;
    const opal_datatype_t *type = &call->type->super;
    int64_t lowest = 0;
    int64_t highest = 0;

    if (!smipc_osc_span(call, &lowest, &highest)) {
        return MPI_ERR_RMA_RANGE;
    }
    action->origin = action->lowest = (uint64_t)lowest;
    action->highest = (uint64_t)highest;
    /* It takes an int32_t, and asks only whether that is 1. */
    if (!opal_datatype_is_contiguous_memory_layout(type, (int32_t)smipc_min(call->count, 2))) {
        access->layout = smipc_services.layout_of(call->type);
        action->shape = smipc_layout_repeat(access->layout, call->count);
        action->origin = (uint64_t)access->layout->origin;
    }
    return MPI_SUCCESS;
}

static int describe(const smipc_osc_call_t *call, size_t length, smipc_rma_access_t *access)
{
    smipc_rma_action_t *action = &access->action;

    *action = (smipc_rma_action_t){.target = call->target, .length = length};
    access->displacement = call->displacement;
    access->layout = NULL;
    if (length == 0) {
        return MPI_SUCCESS;
    }
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        const struct smipc_mpi_buffer buffer = call->buffers[role];

        if (smipc_mpi_buffer_size(buffer) != 0) {
            action->roles |= 1U << role;
            smipc_services.describe(&access->buffers[role], buffer.address, buffer.count,
                                    buffer.type);
        }
    }

    const int error = describe_kind(call, action);

    return error == MPI_SUCCESS ? describe_target(call, access) : error;
}

static void retain_types(smipc_osc_window_t *window, const smipc_osc_call_t *call,
                         const smipc_rma_access_t *access)
{
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        if (smipc_rma_has(&access->action, role) && access->buffers[role].layout != NULL) {
            smipc_osc_retain_type(window, call->buffers[role].type);
        }
    }
    if (access->layout != NULL) {
        smipc_osc_retain_type(window, call->type);
    }
}

static bool has_ended(struct smipc_polled *polled, ompi_status_public_t *status)
{
    const smipc_rma_outcome_t *outcome = &((request_t *)polled)->outcome;
    const bool is_known = atomic_load_explicit(&outcome->is_known, memory_order_acquire);

    if (is_known) {
        status->MPI_ERROR = smipc_osc_error(outcome->status);
    }
    return is_known;
}

static void destroy(struct smipc_polled *polled)
{
    free(polled);
}

static int issue(smipc_osc_window_t *window, const smipc_osc_call_t *call, size_t length)
{
    static const struct smipc_polled_kind kind = {.advance = has_ended, .destroy = destroy};
    smipc_rma_access_t access;
    int error = describe(call, length, &access);

    if (error != MPI_SUCCESS) {
        return error;
    }
    if (atomic_load_explicit(&window->type_count, memory_order_relaxed) > MANY_TYPES) {
        smipc_osc_release_types(window);
    }

    request_t *request = call->request != NULL ? smipc_allocate_zeroed(sizeof(*request)) : NULL;

    access.outcome = request != NULL ? &request->outcome : NULL;
    error = smipc_osc_error(smipc_window_access(window->engine, &access));
    if (error != MPI_SUCCESS) {
        free(request);
        return error;
    }
    retain_types(window, call, &access);
    if (request != NULL) {
        *call->request = smipc_polled_init(&request->polled, &kind, false, OMPI_REQUEST_WIN,
                                           (ompi_mpi_object_t){.win = window->win});
    }
    return MPI_SUCCESS;
}

int smipc_osc_call_engine(smipc_osc_window_t *window, const smipc_osc_call_t *call)
{
    const size_t operand = smipc_mpi_buffer_size(call->buffers[SMIPC_RMA_OPERAND]);
    size_t length = 0;

    if (!smipc_osc_length(call, &length)) {
        return MPI_ERR_TRUNCATE;
    }
    if (operand == 0 || operand == length) {
        return issue(window, call, length);
    }

    /* A get-accumulate that fetches more than it changes. All is read first. The operation itself
     * follows in order, and overwrites the results of the elements that it changes. */
    smipc_osc_call_t read = *call;

    read.buffers[SMIPC_RMA_OPERAND].count = 0;
    read.request = NULL;

    const int error = issue(window, &read, length);

    return error == MPI_SUCCESS ? issue(window, call, operand) : error;
}
