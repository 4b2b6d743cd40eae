/* Copies and reductions by smipc's kernels. One launch takes a whole batch of any layouts, but
 * needs the compute units: it waits for a context switch if another process owns them, and for room
 * if the program's kernels fill them. */
#include "config.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/exec/copy_engine.h"
#include "gpu/cuda/exec/kernel_module.h"
#include "gpu/cuda/exec/kernel_stream.h"
#include "gpu/cuda/exec/waiter.h"
#include "gpu/cuda/idle.h"
#include "gpu/cuda/links.h"
#include "gpu/cuda/owner.h"
#include "util/counters.h"
#include "util/tuning.h"

#include <math.h>

enum {
    STUCK_LAUNCH_LIMIT = 64 /* a launch blocks when its stream holds about a thousand */
};

/* Does each copy outlast the driver call that DMA needs for it? DMA cannot make one whose ends are
 * both on other GPUs. */
static bool has_dma_sized_copies(smipc_gpu_context_t *context, const smipc_batch_t *batch)
{
    const bool is_between_gpus = batch->queue->route == SMIPC_ROUTE_OTHER_GPU;
    const smipc_gpu_copy_t *copy = NULL;
    uint64_t least = 0;

    ucs_list_for_each(copy, &batch->copies, link)
    {
        if (!smipc_gpu_copy_is_contiguous(copy) || (is_between_gpus && copy->peer_gpu == 0)) {
            return false;
        }
        least += is_between_gpus && !smipc_link_to(context, copy->peer_gpu).is_pcie
                     ? smipc_tuning.dma_size_min * smipc_tuning.nvlink_speedup
                     : smipc_tuning.dma_size_min;
    }
    return batch->bytes >= least;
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

/* Where ranks take turns, a busy context means a wait for whole time slices, which a short detour
 * spares. Anywhere else the kernel runs beside the program's, if it can be withdrawn. */
static bool needs_idle_context(const smipc_gpu_context_t *context, double to_beat)
{
    return !context->allows_lingering_kernels ||
           (to_beat < 2 * (double)smipc_tuning.switch_cost && smipc_owner_takes_turns(context));
}

static bool would_be_stuck(smipc_queue_t *queue, double to_beat)
{
    const size_t stuck = smipc_kernels_stuck(queue);

    return stuck > STUCK_LAUNCH_LIMIT ||
           (stuck != 0 && to_beat <= (double)smipc_tuning.kernel_start_timeout);
}

/* The data stays on the GPU, even at the price of a switch, unless that is known to be full. */
static bool can_reduce(smipc_gpu_context_t *context, smipc_queue_t *queue, double on_cpu)
{
    return smipc_kernels_stuck(queue) == 0 &&
           smipc_kernels_load_to_save(context, (uint64_t)on_cpu) &&
           (context->allows_lingering_kernels || smipc_gpu_can_launch(context, (uint64_t)on_cpu)) &&
           smipc_kernel_stream_open(queue);
}

static double cost(smipc_gpu_context_t *context, const smipc_batch_t *batch, double to_beat)
{
    if (smipc_batch_reduction(batch) != NULL) {
        return can_reduce(context, batch->queue, to_beat) ? 0 : INFINITY;
    }

    const double launch = (double)smipc_tuning.kernel_cost;
    const bool checks_idle = needs_idle_context(context, to_beat);
    const double idle_check = checks_idle && context->idle_epoch != smipc_compute_epoch
                                  ? (double)smipc_tuning.idle_check_cost
                                  : 0;

    /* Loading waits for the program's kernels, which may be waiting for this very message. */
    if (isinf(to_beat)) {
        return smipc_kernels_stuck(batch->queue) <= STUCK_LAUNCH_LIMIT &&
                       smipc_kernels_load_to_save(context, smipc_tuning.kernel_wait_max) &&
                       smipc_kernel_stream_open(batch->queue)
                   ? launch
                   : INFINITY;
    }
    if (to_beat <= launch ||
        (batch->queue->route != SMIPC_ROUTE_SAME_GPU &&
         (to_beat <= launch + idle_check || has_dma_sized_copies(context, batch))) ||
        (!smipc_owner_is_self(context) && !is_worth_a_switch(context, to_beat - launch)) ||
        would_be_stuck(batch->queue, to_beat)) {
        return INFINITY;
    }
    return smipc_kernels_load_to_save(context, (uint64_t)to_beat) &&
                   (!checks_idle || smipc_gpu_can_launch(context, (uint64_t)to_beat)) &&
                   smipc_kernel_stream_open(batch->queue)
               ? launch
               : INFINITY;
}

/* Launches a list and empties it. */
static bool flush(smipc_gpu_context_t *context, smipc_batch_t *batch, smipc_list_head_t *list,
                  smipc_kernel_t kernel, smipc_signal_t signal)
{
    if (list->count == 0) {
        return true;
    }
    list->pass = smipc_kernel_pass(context, batch->queue);
    list->signal = signal;
    batch->ticket = (uint32_t)list->pass.ticket;
    smipc_counters.kernel_launches++;

    const bool succeeded =
        smipc_kernel_launch(context, batch->queue, kernel, list->tiles, SMIPC_BLOCK_THREADS, list);

    list->count = list->tiles = 0;
    return succeeded;
}

typedef struct lists {
    smipc_many_ranges_t ranges;
    smipc_many_shapes_t shapes;
} lists_t;

static bool flush_ranges(smipc_gpu_context_t *context, smipc_batch_t *batch, lists_t *lists,
                         smipc_signal_t signal)
{
    return flush(context, batch, &lists->ranges.head,
                 lists->ranges.head.count <= SMIPC_FEW_RANGES ? smipc_copy_few_ranges_kernel
                                                              : smipc_copy_many_ranges_kernel,
                 signal);
}

static bool flush_shapes(smipc_gpu_context_t *context, smipc_batch_t *batch, lists_t *lists,
                         smipc_signal_t signal)
{
    return flush(context, batch, &lists->shapes.head,
                 lists->shapes.head.count <= SMIPC_FEW_SHAPES ? smipc_copy_few_shapes_kernel
                                                              : smipc_copy_many_shapes_kernel,
                 signal);
}

/* These two launch only a list that is full. */

static bool add_range(smipc_gpu_context_t *context, smipc_batch_t *batch, lists_t *lists,
                      const smipc_gpu_copy_t *copy, size_t start, size_t length,
                      smipc_signal_t silence)
{
    smipc_list_head_t *ranges = &lists->ranges.head;

    if (ranges->count == SMIPC_MANY_RANGES && !flush_ranges(context, batch, lists, silence)) {
        return false;
    }
    lists->ranges.entry[ranges->count++] =
        (smipc_range_copy_t){ranges->tiles, length, copy->from.origin + copy->from.position + start,
                             copy->to.origin + copy->to.position + start};
    ranges->tiles += smipc_divide_up(length, SMIPC_RANGE_TILE);
    return true;
}

static bool add_shape(smipc_gpu_context_t *context, smipc_batch_t *batch, lists_t *lists,
                      const smipc_gpu_copy_t *copy, smipc_signal_t silence)
{
    smipc_list_head_t *shapes = &lists->shapes.head;

    if (shapes->count == SMIPC_MANY_SHAPES && !flush_shapes(context, batch, lists, silence)) {
        return false;
    }
    lists->shapes.entry[shapes->count++] =
        (smipc_shaped_copy_t){shapes->tiles, copy->length, copy->from, copy->to};
    shapes->tiles += smipc_divide_up(copy->length, SMIPC_SHAPE_TILE);
    return true;
}

static bool launch_reduction(smipc_gpu_context_t *context, smipc_batch_t *batch,
                             smipc_signal_t signal)
{
    smipc_reduction_t *reduction = smipc_batch_reduction(batch);

    reduction->head.pass = smipc_kernel_pass(context, batch->queue);
    reduction->head.signal = signal;
    batch->ticket = (uint32_t)reduction->head.pass.ticket;
    smipc_counters.kernel_launches++;
    return smipc_kernel_launch(
        context, batch->queue,
        reduction->head.ranks <= SMIPC_FEW_OPERANDS ? smipc_reduce_few_kernel : smipc_reduce_kernel,
        smipc_divide_up(batch->bytes, SMIPC_SHAPE_TILE), SMIPC_BLOCK_THREADS, reduction);
}

/* The blocks go through a list in order, a tile each at a time. Each such wave gets a part of
 * every range, so that all links are busy throughout. */
static size_t count_waves(const smipc_gpu_context_t *context, const smipc_batch_t *batch)
{
    return batch->queue->route == SMIPC_ROUTE_OTHER_GPU && batch->count > 1
               ? smipc_divide_up(batch->bytes + 1, (size_t)context->full_grid * SMIPC_RANGE_TILE)
               : 1;
}

static bool add(smipc_gpu_context_t *context, smipc_batch_t *batch, lists_t *lists,
                const smipc_gpu_copy_t *copy, size_t wave, size_t waves, smipc_signal_t silence)
{
    if (!smipc_gpu_copy_is_contiguous(copy)) {
        return wave != 0 || add_shape(context, batch, lists, copy, silence);
    }
    if (waves == 1) {
        return add_range(context, batch, lists, copy, 0, copy->length, silence);
    }

    const size_t step = smipc_round_up(smipc_divide_up(copy->length, waves), SMIPC_RANGE_TILE);
    const size_t start = wave * step;

    return start >= copy->length || add_range(context, batch, lists, copy, start,
                                              smipc_min(step, copy->length - start), silence);
}

/* The last launch gets the signal. */
static bool launch_copies(smipc_gpu_context_t *context, smipc_batch_t *batch, smipc_signal_t signal)
{
    static lists_t lists;
    const smipc_signal_t silence = {.scope = signal.scope};
    const size_t waves = count_waves(context, batch);
    const smipc_gpu_copy_t *copy = NULL;

    lists.ranges.head = lists.shapes.head = (smipc_list_head_t){0};
    for (size_t wave = 0; wave < waves; wave++) {
        ucs_list_for_each(copy, &batch->copies, link)
        {
            if (!add(context, batch, &lists, copy, wave, waves, silence)) {
                return false;
            }
        }
    }
    return flush_ranges(context, batch, &lists, lists.shapes.head.count != 0 ? silence : signal) &&
           flush_shapes(context, batch, &lists, signal);
}

static bool submit(smipc_gpu_context_t *context, smipc_batch_t *batch)
{
    smipc_signal_t signal = smipc_kernel_signal(batch);

    signal.flag = context->allows_lingering_kernels ? signal.flag : 0;
    smipc_waiter_dismiss(batch->queue);
    if (!(smipc_batch_reduction(batch) != NULL ? launch_reduction(context, batch, signal)
                                               : launch_copies(context, batch, signal))) {
        return false;
    }
    if (signal.flag != 0) {
        return true;
    }
    batch->ticket = 0; /* the stream would raise the flag all the same */
    return smipc_raise_flag_on_stream(batch, batch->queue->kernels.handle);
}

const smipc_copy_engine_t smipc_copy_engine_kernel = {
    .name = "kernel", .cost = cost, .submit = submit, .withdraw = smipc_kernel_withdraw};
