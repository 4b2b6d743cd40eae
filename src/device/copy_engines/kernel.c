/* Copies and reductions by smipc's kernels. One launch takes a whole batch of any layouts, but
 * needs the compute units: it waits for a context switch if another process owns them, and for
 * ever if the program's kernel fills them and waits for this message. */
#include "config.h"

#include "device/context.h"
#include "device/copy_engine.h"
#include "device/kernel_module.h"
#include "device/owner.h"
#include "util/counters.h"
#include "util/tuning.h"

#include <math.h>

static bool has_dma_sized_copies(const smipc_queue_t *queue)
{
    const smipc_gpu_copy_t *copy = NULL;
    size_t bytes = 0;
    size_t count = 0;

    ucs_list_for_each(copy, &queue->submitted, link)
    {
        if (!smipc_gpu_copy_is_contiguous(copy)) {
            return false;
        }
        bytes += copy->length;
        count++;
    }
    return bytes >= count * smipc_tuning.dma_size_min;
}

/* Avoiding a switch pays until the detours have cost as much as switching there and back. */
static bool is_worth_a_switch(smipc_gpu_context_t *context, double saving)
{
    const uint64_t changes = atomic_load_explicit(&context->owner->changes, memory_order_relaxed);
    const double switch_cost = (double)smipc_tuning.switch_cost;

    if (changes != context->owner_changes || smipc_owner_is_contested(context)) {
        context->owner_changes = changes;
        context->detour_debt = 0;
    }
    context->detour_debt += saving;
    return saving > switch_cost || context->detour_debt > 4 * switch_cost;
}

static double cost(smipc_gpu_context_t *context, const smipc_queue_t *queue, double to_beat)
{
    const double launch = (double)smipc_tuning.kernel_cost;
    const double idle_check =
        context->idle_epoch == smipc_compute_epoch ? 0 : (double)smipc_tuning.idle_check_cost;

    if (isinf(to_beat)) {
        return launch;
    }
    if (to_beat <= launch ||
        (queue->route != SMIPC_ROUTE_SAME_GPU &&
         (to_beat <= launch + idle_check || has_dma_sized_copies(queue))) ||
        (!smipc_owner_is_self(context) && !is_worth_a_switch(context, to_beat - launch))) {
        return INFINITY;
    }
    return smipc_gpu_can_launch(context, (uint64_t)to_beat) ? launch : INFINITY;
}

static bool launch(smipc_gpu_context_t *context, const smipc_queue_t *queue, smipc_kernel_t kernel,
                   uint64_t tiles, void *argument)
{
    smipc_counters.kernel_launches++;
    smipc_owner_take(context);
    return SMIPC_CUDA(cuLaunchKernel, context->kernels[kernel],
                      (unsigned)smipc_min(tiles, context->full_grid), 1, 1, SMIPC_BLOCK_THREADS, 1,
                      1, 0, queue->stream, &argument, NULL);
}

static bool flush_ranges(smipc_gpu_context_t *context, const smipc_queue_t *queue,
                         smipc_many_ranges_t *list)
{
    const smipc_kernel_t kernel = list->count <= SMIPC_FEW_RANGES ? smipc_copy_few_ranges_kernel
                                                                  : smipc_copy_many_ranges_kernel;
    const bool succeeded = list->count == 0 || launch(context, queue, kernel, list->tiles, list);

    list->count = list->tiles = 0;
    return succeeded;
}

static bool flush_shapes(smipc_gpu_context_t *context, const smipc_queue_t *queue,
                         smipc_shaped_copies_t *list)
{
    const bool succeeded =
        list->count == 0 || launch(context, queue, smipc_copy_shapes_kernel, list->tiles, list);

    list->count = list->tiles = 0;
    return succeeded;
}

static bool submit(smipc_gpu_context_t *context, smipc_queue_t *queue, uint64_t sequence)
{
    static smipc_many_ranges_t ranges;
    static smipc_shaped_copies_t shapes;
    const smipc_gpu_copy_t *copy = NULL;
    bool succeeded = true;

    if (!smipc_kernels_load(context)) {
        return smipc_cuda_check(context->module_error, "cuModuleLoadData or cuModuleGetFunction");
    }
    ucs_list_for_each(copy, &queue->submitted, link)
    {
        if (copy->reduction != NULL) {
            succeeded &=
                launch(context, queue, smipc_reduce_kernel,
                       smipc_divide_up(copy->length, SMIPC_SHAPE_TILE), (void *)copy->reduction);
        } else if (smipc_gpu_copy_is_contiguous(copy)) {
            ranges.entry[ranges.count++] = (smipc_range_copy_t){
                ranges.tiles, copy->length, copy->from.origin + copy->from.position,
                copy->to.origin + copy->to.position};
            ranges.tiles += smipc_divide_up(copy->length, SMIPC_RANGE_TILE);
        } else {
            shapes.entry[shapes.count++] =
                (smipc_shaped_copy_t){shapes.tiles, copy->length, copy->from, copy->to};
            shapes.tiles += smipc_divide_up(copy->length, SMIPC_SHAPE_TILE);
        }
        succeeded &= ranges.count < SMIPC_MANY_RANGES || flush_ranges(context, queue, &ranges);
        succeeded &= shapes.count < SMIPC_SHAPED_COPIES || flush_shapes(context, queue, &shapes);
    }
    succeeded &= flush_ranges(context, queue, &ranges);
    succeeded &= flush_shapes(context, queue, &shapes);
    return succeeded && smipc_raise_flag_on_stream(queue, sequence);
}

const smipc_copy_engine_t smipc_copy_engine_kernel = {"kernel", cost, submit};
