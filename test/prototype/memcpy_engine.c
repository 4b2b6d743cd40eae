/* An example copy engine: the driver's own copy, for a lone contiguous one within a GPU. */
#include "config.h"

#include "gpu/cuda/exec/copy_engine.h"
#include "gpu/cuda/idle.h"
#include "util/counters.h"
#include "util/tuning.h"

#include <math.h>

static const smipc_gpu_copy_t *first_copy(const smipc_batch_t *batch)
{
    return ucs_list_head(&batch->copies, smipc_gpu_copy_t, link);
}

static double cost(smipc_gpu_context_t *context, const smipc_batch_t *batch, double to_beat)
{
    const smipc_gpu_copy_t *copy = first_copy(batch);
    const double one_call = (double)(smipc_tuning.dma_batch_cost + smipc_tuning.dma_call_cost);

    if (one_call >= to_beat || batch->queue->route != SMIPC_ROUTE_SAME_GPU ||
        copy->link.next != &batch->copies || !smipc_gpu_copy_is_contiguous(copy) ||
        (copy->from.spans_allocations | copy->to.spans_allocations) != 0) {
        return INFINITY;
    }
    /* Such a copy runs on the compute units, so it must not queue behind the program's kernels. */
    return smipc_context_is_idle(context, to_beat < SMIPC_MS ? (uint64_t)to_beat : SMIPC_MS)
               ? one_call
               : INFINITY;
}

static bool submit(smipc_gpu_context_t *context, smipc_batch_t *batch)
{
    const smipc_gpu_copy_t *copy = first_copy(batch);

    (void)context;
    smipc_counters.engine_copies++;
    return SMIPC_CUDA(cuMemcpyAsync, copy->to.origin + copy->to.position,
                      copy->from.origin + copy->from.position, copy->length,
                      batch->queue->stream) &&
           smipc_raise_flag_on_stream(batch, batch->queue->stream);
}

const smipc_copy_engine_t smipc_copy_engine_memcpy = {
    .name = "memcpy", .cost = cost, .submit = submit};
