/* The entry points of the operations. */
#include "config.h"

#include "mca/osc/osc.h"

#include "ompi/op/op.h"

typedef smipc_osc_call_t call_t;

static int perform(ompi_win_t *win, const call_t *call)
{
    smipc_osc_window_t *window = smipc_osc_window_of(win);

    if (win->w_osc_module == &window->functions) {
        return smipc_osc_call_engine(window, call);
    }

    const int error = smipc_osc_call_beneath(window, call);

    if (window->engine == NULL || (error != OMPI_ERR_RMA_RANGE && error != MPI_ERR_RMA_RANGE)) {
        return error;
    }
    window->has_engine_operations = true;
    return smipc_osc_call_engine(window, call);
}

#define BUFFER(address, count, type)                                                               \
    {                                                                                              \
        (void *)(address), (size_t)(count), type                                                   \
    }
/* Its operand may be anything then, even a null datatype. */
#define OPERAND(address, count, type) BUFFER(address, op == MPI_NO_OP ? 0 : (count), type)
#define TARGET_PARAMETERS int target, ptrdiff_t displacement, int count, ompi_datatype_t *type
#define TARGET target, displacement, (size_t)count, type

static int rput(const void *origin, int origin_count, ompi_datatype_t *origin_type,
                TARGET_PARAMETERS, ompi_win_t *win, ompi_request_t **request)
{
    return perform(win, &(call_t){SMIPC_OSC_PUT,
                                  {[SMIPC_RMA_OPERAND] = BUFFER(origin, origin_count, origin_type)},
                                  TARGET,
                                  .request = request});
}

static int put(const void *origin, int origin_count, ompi_datatype_t *origin_type,
               TARGET_PARAMETERS, ompi_win_t *win)
{
    return rput(origin, origin_count, origin_type, target, displacement, count, type, win, NULL);
}

static int rget(void *origin, int origin_count, ompi_datatype_t *origin_type, TARGET_PARAMETERS,
                ompi_win_t *win, ompi_request_t **request)
{
    return perform(win, &(call_t){SMIPC_OSC_GET,
                                  {[SMIPC_RMA_RESULT] = BUFFER(origin, origin_count, origin_type)},
                                  TARGET,
                                  .request = request});
}

static int get(void *origin, int origin_count, ompi_datatype_t *origin_type, TARGET_PARAMETERS,
               ompi_win_t *win)
{
    return rget(origin, origin_count, origin_type, target, displacement, count, type, win, NULL);
}

static int raccumulate(const void *origin, int origin_count, ompi_datatype_t *origin_type,
                       TARGET_PARAMETERS, ompi_op_t *op, ompi_win_t *win, ompi_request_t **request)
{
    return perform(win,
                   &(call_t){SMIPC_OSC_ACCUMULATE,
                             {[SMIPC_RMA_OPERAND] = OPERAND(origin, origin_count, origin_type)},
                             TARGET,
                             op,
                             request});
}

static int accumulate(const void *origin, int origin_count, ompi_datatype_t *origin_type,
                      TARGET_PARAMETERS, ompi_op_t *op, ompi_win_t *win)
{
    return raccumulate(origin, origin_count, origin_type, target, displacement, count, type, op,
                       win, NULL);
}

static int rget_accumulate(const void *origin, int origin_count, ompi_datatype_t *origin_type,
                           void *result, int result_count, ompi_datatype_t *result_type,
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

static int get_accumulate(const void *origin, int origin_count, ompi_datatype_t *origin_type,
                          void *result, int result_count, ompi_datatype_t *result_type,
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
