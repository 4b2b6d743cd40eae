/* Makes a call of the component beneath, with its buffers as they are. */
#ifndef SMIPC_MCA_OSC_PASS_ON_H
#define SMIPC_MCA_OSC_PASS_ON_H

#include "mca/osc/osc.h"

#define BUFFER(role)                                                                               \
    call->buffers[role].address, (smipc_osc_count_t)call->buffers[role].count,                     \
        call->buffers[role].type
#define OPERAND BUFFER(SMIPC_RMA_OPERAND)
#define RESULT BUFFER(SMIPC_RMA_RESULT)
#define TARGET call->target, call->displacement, (smipc_osc_count_t)call->count, call->type
#define WITH_OR_WITHOUT_REQUEST(name, ...)                                                         \
    (call->request != NULL ? beneath->osc_r##name(__VA_ARGS__, window->win, call->request)         \
                           : beneath->osc_##name(__VA_ARGS__, window->win))

static SMIPC_ALWAYS_INLINE int smipc_osc_pass_on(const smipc_osc_window_t *window,
                                                 const smipc_osc_call_t *call)
{
    const ompi_osc_base_module_t *beneath = &window->functions;
    const void *operand = call->buffers[SMIPC_RMA_OPERAND].address;
    void *result = call->buffers[SMIPC_RMA_RESULT].address;

    switch (call->verb) {
    case SMIPC_OSC_PUT:
        return WITH_OR_WITHOUT_REQUEST(put, OPERAND, TARGET);
    case SMIPC_OSC_GET:
        return WITH_OR_WITHOUT_REQUEST(get, RESULT, TARGET);
    case SMIPC_OSC_ACCUMULATE:
        return WITH_OR_WITHOUT_REQUEST(accumulate, OPERAND, TARGET, call->op);
    case SMIPC_OSC_GET_ACCUMULATE:
        return WITH_OR_WITHOUT_REQUEST(get_accumulate, OPERAND, RESULT, TARGET, call->op);
    case SMIPC_OSC_FETCH_AND_OP:
        return beneath->osc_fetch_and_op(operand, result, call->type, call->target,
                                         call->displacement, call->op, window->win);
    case SMIPC_OSC_COMPARE_AND_SWAP:
        break;
    }
    return beneath->osc_compare_and_swap(operand, call->buffers[SMIPC_RMA_COMPARAND].address,
                                         result, call->type, call->target, call->displacement,
                                         window->win);
}

#undef BUFFER
#undef OPERAND
#undef RESULT
#undef TARGET
#undef WITH_OR_WITHOUT_REQUEST

#endif
