/*
 * Atomic operations whose elements smipc walks itself, on a window that has a component beneath.
 *
 * osc/rdma, osc/sm and osc/ucx apply an accumulate's operator in the origin's process, within the
 * call, while they hold the target's lock. So an operator of smipc's own, applied to plain bytes,
 * can do anything to them, and is atomic with respect to every other accumulate.
 */
#include "config.h"

#include "mca/osc/osc.h"

#include "ompi/op/op.h"

enum {
    /* osc/rdma cuts an accumulate into pieces of 4 KiB, and must not cut an element. */
    BATCH = 64,
    LARGEST_ELEMENT = 32
};

/* The arrays have the element's own extent. */
typedef struct walk {
    ompi_op_t *op;
    ompi_datatype_t *element;
    size_t next; /* the index of the element that the operator meets next */
    size_t operand_count;
    char *operands;
    char *results;
} walk_t;

/* Open MPI passes an operator's module on to its function, so that can carry any argument. */
static ompi_op_t operator_on_bytes(ompi_op_base_handler_fn_t function, void *argument)
{
    const int slot = ompi_op_ddt_map[MPI_BYTE->id];
    ompi_op_t op = {.o_flags = OMPI_OP_FLAGS_INTRINSIC};

    op.o_func.intrinsic.fns[slot] = function;
    op.o_func.intrinsic.modules[slot] = argument;
    return op;
}

static void swap_if_equal(const void *in, void *inout, int *bytes, ompi_datatype_t **type,
                          ompi_op_base_module_t *comparand)
{
    (void)type;
    if (memcmp(inout, comparand, (size_t)bytes[0]) == 0) {
        memcpy(inout, in, (size_t)bytes[0]);
    }
}

int smipc_osc_swap_under_lock(const smipc_osc_window_t *window, const smipc_osc_call_t *call)
{
    const smipc_osc_count_t bytes = (smipc_osc_count_t)call->type->super.size;
    ompi_op_t op = operator_on_bytes(swap_if_equal, call->buffers[SMIPC_RMA_COMPARAND].address);

    return window->functions.osc_get_accumulate(call->buffers[SMIPC_RMA_OPERAND].address, bytes,
                                                MPI_BYTE, call->buffers[SMIPC_RMA_RESULT].address,
                                                bytes, MPI_BYTE, call->target, call->displacement,
                                                bytes, MPI_BYTE, &op, window->win);
}

/* `inout` holds whole elements, each without the padding at its end. */
static void update_elements(const void *in, void *inout, int *bytes, ompi_datatype_t **type,
                            ompi_op_base_module_t *argument)
{
    walk_t *walk = (walk_t *)argument;
    const size_t span = (size_t)walk->element->super.true_ub;
    const size_t extent = (size_t)smipc_type_extent(walk->element);

    (void)in;
    (void)type;
    SMIPC_ASSERT((size_t)bytes[0] % span == 0);
    for (char *at = inout; at < (char *)inout + bytes[0]; at += span, walk->next++) {
        _Alignas(max_align_t) char value[LARGEST_ELEMENT];

        memcpy(walk->results + walk->next * extent, at, span);
        if (walk->next >= walk->operand_count) {
            continue;
        }

        char *operand = walk->operands + walk->next * extent;

        memcpy(value, at, span);
        if (walk->op == MPI_REPLACE) {
            ompi_datatype_copy_content_same_ddt(walk->element, 1, value, operand);
        } else {
            ompi_op_reduce(walk->op, operand, value, 1, walk->element);
        }
        memcpy(at, value, span);
    }
}

static int update_batch(const smipc_osc_window_t *window, const smipc_osc_call_t *call,
                        walk_t *walk, int count)
{
    static const char ignored_operand[BATCH * LARGEST_ELEMENT];
    const smipc_layout_t *layout = smipc_services.layout_of(call->type);
    const smipc_shape_t shape = smipc_layout_repeat(layout, call->count);
    const int span = (int)walk->element->super.true_ub;
    ompi_op_t op = operator_on_bytes(update_elements, walk);
    MPI_Aint places[BATCH];
    int sizes[BATCH];
    MPI_Datatype batch = MPI_DATATYPE_NULL;

    for (int i = 0; i < count; i++) {
        const size_t position = (walk->next + (size_t)i) * walk->element->super.size;

        places[i] =
            layout->origin + smipc_shape_locate(&shape, layout->nodes, position).displacement;
        sizes[i] = span;
    }

    int error = smipc_create_byte_blocks(count, sizes, places, &batch);

    if (error != MPI_SUCCESS) {
        return error;
    }
    error = ompi_datatype_commit(&batch);
    if (error == MPI_SUCCESS) {
        error = window->functions.osc_accumulate(ignored_operand, (smipc_osc_count_t)count * span,
                                                 MPI_BYTE, call->target, call->displacement, 1,
                                                 batch, &op, window->win);
    }
    return smipc_osc_first_error(error, ompi_datatype_destroy(&batch));
}

static int copy(struct smipc_mpi_buffer to, struct smipc_mpi_buffer from)
{
    return smipc_mpi_buffer_size(to) == 0 || smipc_mpi_buffer_size(from) == 0
               ? MPI_SUCCESS
               : ompi_datatype_sndrcv(from.address, (smipc_osc_count_t)from.count, from.type,
                                      to.address, (smipc_osc_count_t)to.count, to.type);
}

int smipc_osc_update_elements(const smipc_osc_window_t *window, const smipc_osc_call_t *call,
                              ompi_datatype_t *element, size_t length)
{
    const struct smipc_mpi_buffer operand = call->buffers[SMIPC_RMA_OPERAND];
    const size_t count = length / element->super.size;
    const size_t extent = (size_t)smipc_type_extent(element);

    if (count > INT_MAX) {
        return MPI_ERR_COUNT;
    }
    SMIPC_ASSERT(extent <= LARGEST_ELEMENT);

    walk_t walk = {.op = call->op,
                   .element = element,
                   .operand_count = smipc_mpi_buffer_size(operand) / element->super.size,
                   .operands = smipc_allocate(count * extent),
                   .results = smipc_allocate(count * extent)};
    int error =
        copy((struct smipc_mpi_buffer){walk.operands, walk.operand_count, element}, operand);

    for (size_t first = 0; first < count && error == MPI_SUCCESS; first += BATCH) {
        error = update_batch(window, call, &walk, (int)smipc_min(count - first, BATCH));
    }
    if (error == MPI_SUCCESS) {
        SMIPC_ASSERT(walk.next == count);
        error = copy(call->buffers[SMIPC_RMA_RESULT],
                     (struct smipc_mpi_buffer){walk.results, count, element});
    }
    if (error == MPI_SUCCESS && call->request != NULL) {
        *call->request = &ompi_request_empty;
    }
    free(walk.operands);
    free(walk.results);
    return error;
}
