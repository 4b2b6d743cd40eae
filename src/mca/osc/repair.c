#include "config.h"

#include "mca/osc/repair.h"

/* Cuts a buffer down to its first bytes, if those are a whole number of its datatype. */
static bool trim_count(size_t *count, const ompi_datatype_t *type, size_t length)
{
    if (length == 0 || length % type->super.size == 0) {
        *count = length == 0 ? 0 : length / type->super.size;
        return true;
    }
    return false;
}

/* A datatype of a buffer's first bytes, for the caller to commit and free. */
static int create_prefix(size_t count, ompi_datatype_t *type, size_t length, MPI_Datatype *prefix)
{
    const smipc_layout_t *layout = smipc_services.layout_of(type);
    const smipc_shape_t shape = smipc_layout_repeat(layout, count);
    MPI_Aint *places = NULL;
    int *sizes = NULL;
    size_t blocks = 0;

    for (size_t position = 0, capacity = 0; position < length;
         position += (size_t)sizes[blocks++]) {
        const smipc_series_t series = smipc_shape_locate(&shape, layout->nodes, position);

        if (blocks == capacity) {
            capacity = 2 * capacity + 1;
            places = smipc_reallocate(places, capacity * sizeof(*places));
            sizes = smipc_reallocate(sizes, capacity * sizeof(*sizes));
        }
        places[blocks] = layout->origin + series.displacement;
        sizes[blocks] = (int)smipc_min(
            smipc_min(series.block.unit - series.offset, length - position), INT_MAX);
    }

    const int error = blocks > INT_MAX
                          ? MPI_ERR_COUNT
                          : smipc_create_byte_blocks((int)blocks, sizes, places, prefix);

    free(places);
    free(sizes);
    return error;
}

/* The side that receives may have room to spare. osc/rdma then copies too much, or never ends. */
static int put_or_get(const smipc_osc_window_t *window, smipc_osc_call_t *call, size_t length)
{
    struct smipc_mpi_buffer *result = &call->buffers[SMIPC_RMA_RESULT];
    size_t *count = call->verb == SMIPC_OSC_PUT ? &call->count : &result->count;
    ompi_datatype_t **type = call->verb == SMIPC_OSC_PUT ? &call->type : &result->type;
    MPI_Datatype prefix = MPI_DATATYPE_NULL;

    if (trim_count(count, *type, length)) {
        return smipc_osc_pass_on(window, call);
    }

    int error = create_prefix(*count, *type, length, &prefix);

    if (error != MPI_SUCCESS) {
        return error;
    }
    *count = 1;
    *type = prefix;
    error = ompi_datatype_commit(&prefix);
    if (error == MPI_SUCCESS) {
        error = smipc_osc_pass_on(window, call);
    }
    return smipc_osc_first_error(error, ompi_datatype_destroy(&prefix));
}

/* The components take an element's size for its extent, except in the simplest calls. That is wrong
 * for the pairs with padding, such as MPI_DOUBLE_INT. */
static bool finds_elements(const smipc_osc_window_t *window, const smipc_osc_call_t *call,
                           const ompi_datatype_t *element)
{
    const struct smipc_mpi_buffer *operand = &call->buffers[SMIPC_RMA_OPERAND];
    const struct smipc_mpi_buffer *result = &call->buffers[SMIPC_RMA_RESULT];

    if (!smipc_type_is_packed(element)) {
        return call->type == element && (operand->count == 0 || operand->type == element) &&
               (result->count == 0 || result->type == element) &&
               (window->beneath == SMIPC_OSC_SM ||
                (call->count == 1 && (size_t)element->super.true_ub == element->super.size));
    }
    /* osc/ucx also overlooks where an operand's data starts. */
    return window->beneath != SMIPC_OSC_UCX || operand->count == 0 ||
           operand->type->super.true_lb == 0;
}

static int accumulate(const smipc_osc_window_t *window, smipc_osc_call_t *call, size_t length)
{
    struct smipc_mpi_buffer *result = &call->buffers[SMIPC_RMA_RESULT];
    const size_t operand = smipc_mpi_buffer_size(call->buffers[SMIPC_RMA_OPERAND]);
    const bool is_exact =
        trim_count(&call->count, call->type, length) &&
        (result->count == 0 || trim_count(&result->count, result->type, length)) &&
        (operand == length || operand == 0);

    if (call->verb == SMIPC_OSC_FETCH_AND_OP && !smipc_osc_takes_single(window, call->type)) {
        call->verb = SMIPC_OSC_GET_ACCUMULATE;
    }
    if (length == 0 || window->beneath == SMIPC_OSC_OTHER) {
        return smipc_osc_pass_on(window, call);
    }

    ompi_datatype_t *element = ompi_datatype_get_single_predefined_type_from_args(call->type);

    if (element == NULL || operand % element->super.size != 0) {
        return MPI_ERR_TYPE;
    }
    return is_exact && finds_elements(window, call, element)
               ? smipc_osc_pass_on(window, call)
               : smipc_osc_update_elements(window, call, element, length);
}

int smipc_osc_repair(const smipc_osc_window_t *window, const smipc_osc_call_t *call)
{
    smipc_osc_call_t repaired = *call;
    size_t length = 0;

    /* osc/rdma's own takes no lock, so it is atomic only beside the network's atomic operations,
     * which smipc has turned off. In 4.1.4 it also crashes within a node. */
    if (call->verb == SMIPC_OSC_COMPARE_AND_SWAP) {
        return smipc_osc_swap_under_lock(window, call);
    }
    if (!smipc_osc_length(call, &length)) {
        return MPI_ERR_TRUNCATE;
    }
    return call->verb <= SMIPC_OSC_GET ? put_or_get(window, &repaired, length)
                                       : accumulate(window, &repaired, length);
}
