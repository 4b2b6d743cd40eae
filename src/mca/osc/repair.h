/* Keeps from the component beneath the calls that it would get wrong. */
#ifndef SMIPC_MCA_OSC_REPAIR_H
#define SMIPC_MCA_OSC_REPAIR_H

#include "mca/osc/pass_on.h"

int smipc_osc_repair(const smipc_osc_window_t *window, const smipc_osc_call_t *call);

static SMIPC_ALWAYS_INLINE bool smipc_osc_is_plain(struct smipc_mpi_buffer buffer)
{
    return buffer.count == 0 ||
           (ompi_datatype_is_predefined(buffer.type) && smipc_type_is_packed(buffer.type));
}

/* osc/ucx gives every single element to UCX's atomic operations, which know only these. */
static SMIPC_ALWAYS_INLINE bool smipc_osc_takes_single(const smipc_osc_window_t *window,
                                                       const ompi_datatype_t *type)
{
    return window->beneath != SMIPC_OSC_UCX ||
           ((type->super.flags & OMPI_DATATYPE_FLAG_DATA_TYPE) == OMPI_DATATYPE_FLAG_DATA_INT &&
            (type->super.size == sizeof(int32_t) || type->super.size == sizeof(int64_t)));
}

/* True of the usual calls, which no component gets wrong. */
static SMIPC_ALWAYS_INLINE bool smipc_osc_needs_no_repair(const smipc_osc_window_t *window,
                                                          const smipc_osc_call_t *call)
{
    const struct smipc_mpi_buffer target = {NULL, call->count, call->type};
    const size_t size = smipc_mpi_buffer_size(target);
    const size_t operand = smipc_mpi_buffer_size(call->buffers[SMIPC_RMA_OPERAND]);
    const size_t result = smipc_mpi_buffer_size(call->buffers[SMIPC_RMA_RESULT]);

    switch (call->verb) {
    case SMIPC_OSC_PUT:
        return operand == size;
    case SMIPC_OSC_GET:
        return result == size;
    case SMIPC_OSC_COMPARE_AND_SWAP:
        return window->beneath != SMIPC_OSC_RDMA && smipc_osc_takes_single(window, call->type);
    case SMIPC_OSC_FETCH_AND_OP:
        return smipc_osc_is_plain(target) && smipc_osc_takes_single(window, call->type);
    default:
        return (call->verb == SMIPC_OSC_ACCUMULATE
                    ? operand == size
                    : result == size && (operand == size || operand == 0)) &&
               smipc_osc_is_plain(target) && smipc_osc_is_plain(call->buffers[SMIPC_RMA_OPERAND]);
    }
}

/* For a call whose buffers are in host memory. */
static SMIPC_ALWAYS_INLINE int smipc_osc_call_beneath(const smipc_osc_window_t *window,
                                                      const smipc_osc_call_t *call)
{
    return smipc_osc_needs_no_repair(window, call)
               ? smipc_osc_pass_on(window, call)
               : smipc_osc_repair(window, (smipc_osc_call_t[]){*call});
}

#endif
