/* The entry points of the operations. */
#include "config.h"

#include "mca/osc/repair.h"

#include "ompi/op/op.h"

typedef smipc_osc_call_t call_t;

/* Not every component checks this. */
static SMIPC_ALWAYS_INLINE bool is_in_range(const smipc_osc_offer_t *offer,
                                            const smipc_osc_call_t *call)
{
    int64_t lowest = 0;
    int64_t highest = 0;
    int64_t offset = 0;

    return call->count == 0 || call->type->super.size == 0 ||
           (smipc_osc_span(call, &lowest, &highest) &&
            !__builtin_mul_overflow(call->displacement, (int64_t)offer->unit, &offset) &&
            !__builtin_add_overflow(lowest, offset, &lowest) &&
            !__builtin_add_overflow(highest, offset, &highest) && lowest >= 0 &&
            (uint64_t)highest <= offer->size);
}

static SMIPC_ALWAYS_INLINE unsigned bit_if_on_device(const call_t *call, int role)
{
    return (unsigned)smipc_mpi_buffer_is_on_device(call->buffers[role]) << role;
}

/* Inlined, and handing on only copies of the call, so that for host memory it stays
 * in registers. */
static SMIPC_ALWAYS_INLINE int perform(ompi_win_t *win, const call_t *call)
{
    smipc_osc_window_t *window = smipc_osc_window_of(win);

    if (win->w_osc_module != &window->functions) {
        if (window->offers != NULL && !is_in_range(&window->offers[call->target], call)) {
            return MPI_ERR_RMA_RANGE;
        }

        const unsigned roles = bit_if_on_device(call, SMIPC_RMA_OPERAND) |
                               bit_if_on_device(call, SMIPC_RMA_RESULT) |
                               bit_if_on_device(call, SMIPC_RMA_COMPARAND);
        const int error = roles == 0 ? smipc_osc_call_beneath(window, call)
                                     : smipc_osc_stage(window, (call_t[]){*call}, roles);

        if (window->engine == NULL || (error != OMPI_ERR_RMA_RANGE && error != MPI_ERR_RMA_RANGE)) {
            return error;
        }
        window->has_engine_operations = true;
    }
    return smipc_osc_call_engine(window, (call_t[]){*call});
}

#define BUFFER(address, count, type)                                                               \
    {                                                                                              \
        (void *)(address), (size_t)(count), type                                                   \
    }
/* Its operand may be anything then, even a null datatype. */
#define OPERAND(address, count, type) BUFFER(address, op == MPI_NO_OP ? 0 : (count), type)
#define TARGET_PARAMETERS                                                                          \
    int target, ptrdiff_t displacement, smipc_osc_count_t count, ompi_datatype_t *type
#define TARGET target, displacement, (size_t)count, type

static int rput(const void *origin, smipc_osc_count_t origin_count, ompi_datatype_t *origin_type,
                TARGET_PARAMETERS, ompi_win_t *win, ompi_request_t **request)
{
    return perform(win, &(call_t){SMIPC_OSC_PUT,
                                  {[SMIPC_RMA_OPERAND] = BUFFER(origin, origin_count, origin_type)},
                                  TARGET,
                                  .request = request});
}

static int put(const void *origin, smipc_osc_count_t origin_count, ompi_datatype_t *origin_type,
               TARGET_PARAMETERS, ompi_win_t *win)
{
    return rput(origin, origin_count, origin_type, target, displacement, count, type, win, NULL);
}

static int rget(void *origin, smipc_osc_count_t origin_count, ompi_datatype_t *origin_type,
                TARGET_PARAMETERS, ompi_win_t *win, ompi_request_t **request)
{
    return perform(win, &(call_t){SMIPC_OSC_GET,
                                  {[SMIPC_RMA_RESULT] = BUFFER(origin, origin_count, origin_type)},
                                  TARGET,
                                  .request = request});
}

static int get(void *origin, smipc_osc_count_t origin_count, ompi_datatype_t *origin_type,
               TARGET_PARAMETERS, ompi_win_t *win)
{
    return rget(origin, origin_count, origin_type, target, displacement, count, type, win, NULL);
}

static int raccumulate(const void *origin, smipc_osc_count_t origin_count,
                       ompi_datatype_t *origin_type, TARGET_PARAMETERS, ompi_op_t *op,
                       ompi_win_t *win, ompi_request_t **request)
{
    return perform(win,
                   &(call_t){SMIPC_OSC_ACCUMULATE,
                             {[SMIPC_RMA_OPERAND] = OPERAND(origin, origin_count, origin_type)},
                             TARGET,
                             op,
                             request});
}

static int accumulate(const void *origin, smipc_osc_count_t origin_count,
                      ompi_datatype_t *origin_type, TARGET_PARAMETERS, ompi_op_t *op,
                      ompi_win_t *win)
{
    return raccumulate(origin, origin_count, origin_type, target, displacement, count, type, op,
                       win, NULL);
}

static int rget_accumulate(const void *origin, smipc_osc_count_t origin_count,
                           ompi_datatype_t *origin_type, void *result,
                           smipc_osc_count_t result_count, ompi_datatype_t *result_type,
                           TARGET_PARAMETERS, ompi_op_t *op, ompi_win_t *win,
                           ompi_request_t **request)
{
    return perform(win, &(call_t){SMIPC_OSC_GET_ACCUMULATE,
                                  {[SMIPC_RMA_OPERAND] = OPERAND(origin, origin_count, origin_type),
                                   [SMIPC_RMA_RESULT] = BUFFER(result, result_count, result_type)},
                                  TARGET,
                                  op,
                                  request});
}

static int get_accumulate(const void *origin, smipc_osc_count_t origin_count,
                          ompi_datatype_t *origin_type, void *result,
                          smipc_osc_count_t result_count, ompi_datatype_t *result_type,
                          TARGET_PARAMETERS, ompi_op_t *op, ompi_win_t *win)
{
    return rget_accumulate(origin, origin_count, origin_type, result, result_count, result_type,
                           target, displacement, count, type, op, win, NULL);
}

static int fetch_and_op(const void *origin, void *result, ompi_datatype_t *type, int target,
                        ptrdiff_t displacement, ompi_op_t *op, ompi_win_t *win)
{
    const int count = 1;

    return perform(win, &(call_t){SMIPC_OSC_FETCH_AND_OP,
                                  {[SMIPC_RMA_OPERAND] = OPERAND(origin, count, type),
                                   [SMIPC_RMA_RESULT] = BUFFER(result, count, type)},
                                  TARGET,
                                  .op = op});
}

static int compare_and_swap(const void *origin, const void *comparand, void *result,
                            ompi_datatype_t *type, int target, ptrdiff_t displacement,
                            ompi_win_t *win)
{
    const int count = 1;

    return perform(win, &(call_t){SMIPC_OSC_COMPARE_AND_SWAP,
                                  {[SMIPC_RMA_OPERAND] = BUFFER(origin, count, type),
                                   [SMIPC_RMA_RESULT] = BUFFER(result, count, type),
                                   [SMIPC_RMA_COMPARAND] = BUFFER(comparand, count, type)},
                                  TARGET,
                                  .request = NULL});
}

void smipc_osc_install_calls(ompi_osc_base_module_t *module)
{
    module->osc_put = put;
    module->osc_rput = rput;
    module->osc_get = get;
    module->osc_rget = rget;
    module->osc_accumulate = accumulate;
    module->osc_raccumulate = raccumulate;
    module->osc_get_accumulate = get_accumulate;
    module->osc_rget_accumulate = rget_accumulate;
    module->osc_fetch_and_op = fetch_and_op;
    module->osc_compare_and_swap = compare_and_swap;
}
