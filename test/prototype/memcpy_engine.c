/* An example copy engine: the driver's own copy, for a lone contiguous one within a GPU. */
#include "config.h"

#include "device/context.h"
#include "device/copy_engine.h"
#include "util/counters.h"
#include "util/tuning.h"

#include <math.h>

static const smipc_gpu_copy_t *first_copy(const smipc_queue_t *queue)
{
    return ucs_list_head(&queue->submitted, smipc_gpu_copy_t, link);
}

static double cost(smipc_gpu_context_t *context, const smipc_queue_t *queue, double to_beat)
{
    const smipc_gpu_copy_t *copy = first_copy(queue);
    const double one_call = (double)(smipc_tuning.dma_batch_cost + smipc_tuning.dma_call_cost);

    if (one_call >= to_beat || queue->route != SMIPC_ROUTE_SAME_GPU ||
        copy->link.next != &queue->submitted || !smipc_gpu_copy_is_contiguous(copy) ||
        (copy->from.spans_allocations | copy->to.spans_allocations) != 0) {
        return INFINITY;
    }
    /* Such a copy runs on the compute units, so it must not queue behind the program's kernels. */
    return smipc_context_is_idle(context, to_beat < SMIPC_MS ? (uint64_t)to_beat : SMIPC_MS)
               ? one_call
               : INFINITY;
}

static bool submit(smipc_gpu_context_t *context, smipc_queue_t *queue, uint64_t sequence)
{
    const smipc_gpu_copy_t *copy = first_copy(queue);

    (void)context;
    smipc_counters.engine_copies++;
    return SMIPC_CUDA(cuMemcpyAsync, copy->to.origin + copy->to.position,
                      copy->from.origin + copy->from.position, copy->length, queue->stream) &&
           smipc_raise_flag_on_stream(queue, sequence);
}

const smipc_copy_engine_t smipc_copy_engine_memcpy = {"memcpy", cost, submit};
