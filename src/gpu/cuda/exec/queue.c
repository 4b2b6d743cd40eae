#include "config.h"

#include "gpu/cuda/exec/queue.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/exec/copy_engines/table.h"
#include "gpu/cuda/exec/kernel_stream.h"
#include "gpu/cuda/exec/mailbox.h"
#include "gpu/cuda/exec/waiter.h"
#include "gpu/cuda/owner.h"
#include "util/assert.h"
#include "util/counters.h"
#include "util/runtime.h"
#include "util/settings.h"
#include "util/tuning.h"

#include <math.h>
#include <stdio.h>

static UCS_LIST_HEAD(ended); /* copies whose owners have yet to hear of it */
static size_t copies_in_flight;

void smipc_queue_init(smipc_queue_t *queue, smipc_route_t route, bool has_wide_writes)
{
    queue->route = route;
    queue->has_wide_writes = has_wide_writes;
    ucs_list_head_init(&queue->launched);
    ucs_list_head_init(&queue->spare);
    ucs_list_head_init(&queue->failed);
}

/* The legacy stream waits for the program's kernels, but needs no memory of a full GPU. */
bool smipc_queue_open(smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    const bool is_makeshift =
        queue->stream == CU_STREAM_LEGACY && !smipc_list_has_items(&queue->launched);

    if ((queue->stream == NULL || is_makeshift) && smipc_gpu_push_context(context)) {
        if (!smipc_stream_create(&queue->stream)) {
            queue->stream = CU_STREAM_LEGACY;
        }
        smipc_gpu_pop_context();
    }
    return queue->stream != NULL;
}

static void free_batch(smipc_batch_t *batch)
{
    smipc_pool_put(batch->flags_chunk);
    free(batch);
}

static smipc_batch_t *create_batch(smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    if (!smipc_gpu_push_context(context)) {
        return NULL;
    }

    smipc_batch_t *batch = smipc_allocate(sizeof(*batch));
    smipc_chunk_t *chunk = smipc_segment_get_chunk(sizeof(smipc_batch_flags_t));

    *batch = (smipc_batch_t){
        .queue = queue,
        .flags_chunk = chunk,
        .flags = memset(smipc_segment_at(chunk->address), 0, sizeof(smipc_batch_flags_t)),
        .flags_on_device = smipc_context_reach(context, chunk->address),
    };
    smipc_gpu_pop_context();
    if (batch->flags_on_device == 0) {
        free_batch(batch);
        return NULL;
    }
    return batch;
}

static smipc_batch_t *next_batch(smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    if (queue->next_batch == NULL && smipc_context_is_usable(context) &&
        smipc_queue_open(context, queue)) {
        queue->next_batch = smipc_list_has_items(&queue->spare)
                                ? ucs_list_extract_head(&queue->spare, smipc_batch_t, link)
                                : create_batch(context, queue);
        if (queue->next_batch != NULL) {
            queue->next_batch->sequence = ++queue->last_sequence;
            queue->next_batch->count = queue->next_batch->bytes = 0;
            ucs_list_head_init(&queue->next_batch->copies);
        }
    }
    return queue->next_batch;
}

static bool has_reached(const _Atomic uint64_t *flag, const smipc_batch_t *batch)
{
    return atomic_load_explicit(flag, memory_order_acquire) >= batch->sequence;
}

/* For a launched batch that is done, or that the GPU will not touch any more. */
static void end_batch(smipc_batch_t *batch)
{
    const bool is_done = has_reached(&batch->flags->done, batch);
    smipc_gpu_copy_t *copy = NULL;

    if (!is_done) {
        ucs_list_for_each(copy, &batch->copies, link)
        {
            copy->status = SMIPC_GPU_FAILED;
        }
    }
    ucs_list_splice_tail(&ended, &batch->copies);
    smipc_list_move_to_tail(is_done ? &batch->queue->spare : &batch->queue->failed, &batch->link);
}

static smipc_batch_t *count_as_launched(smipc_queue_t *queue)
{
    smipc_batch_t *batch = queue->next_batch;

    queue->next_batch = NULL;
    ucs_list_add_tail(&queue->launched, &batch->link);
    return batch;
}

void smipc_queue_fail(smipc_queue_t *queue)
{
    if (queue->next_batch != NULL) {
        count_as_launched(queue);
    }
    while (smipc_list_has_items(&queue->launched)) {
        end_batch(ucs_list_head(&queue->launched, smipc_batch_t, link));
    }
    smipc_waiter_destroy(queue);
    smipc_pool_put(queue->detour_chunk);
    queue->detour_chunk = NULL;
}

static void await_streams(smipc_queue_t *queue)
{
    smipc_waiter_dismiss(queue);
    if (queue->kernels.handle != NULL) {
        SMIPC_CUDA_TRY(cuStreamSynchronize, queue->kernels.handle);
    }
    if (queue->stream != NULL) {
        SMIPC_CUDA_TRY(cuStreamSynchronize, queue->stream);
    }
    for (int i = 0; i < SMIPC_LINK_STREAMS; i++) {
        if (queue->link_streams[i].handle != NULL) {
            SMIPC_CUDA_TRY(cuStreamSynchronize, queue->link_streams[i].handle);
        }
    }
}

void smipc_queue_close(smipc_queue_t *queue)
{
    await_streams(queue);
    if (queue->mailbox != NULL) {
        smipc_mailbox_close(queue->mailbox);
    }
    if (queue->kernels.handle != NULL) {
        SMIPC_CUDA_TRY(cuStreamDestroy, queue->kernels.handle);
    }
    if (queue->stream != NULL && queue->stream != CU_STREAM_LEGACY) {
        SMIPC_CUDA_TRY(cuStreamDestroy, queue->stream);
    }
    for (int i = 0; i < SMIPC_LINK_STREAMS; i++) {
        if (queue->link_streams[i].handle != NULL) {
            SMIPC_CUDA_TRY(cuStreamDestroy, queue->link_streams[i].handle);
        }
        if (queue->link_streams[i].event != NULL) {
            SMIPC_CUDA_TRY(cuEventDestroy, queue->link_streams[i].event);
        }
    }
}

void smipc_queue_destroy(smipc_queue_t *queue)
{
    smipc_batch_t *batch = NULL;
    smipc_batch_t *next = NULL;

    if (queue->next_batch != NULL) {
        count_as_launched(queue);
    }
    ucs_list_splice_tail(&queue->launched, &queue->spare);
    ucs_list_splice_tail(&queue->launched, &queue->failed);
    ucs_list_for_each_safe(batch, next, &queue->launched, link)
    {
        free_batch(batch);
    }
    smipc_waiter_destroy(queue);
    smipc_pool_put(queue->detour_chunk);
}

/* A kernel is left to find room for so long that a detour after all adds next to nothing, unless
 * the detour is short anyway. Where only the last resort is left, that may take two driver calls
 * for each word. */
static uint64_t patience_for(const smipc_gpu_context_t *context, const smipc_batch_t *batch,
                             double detour)
{
    if (isinf(detour)) {
        return smipc_tuning.kernel_stuck_timeout +
               batch->bytes / sizeof(uint64_t) * 2 * smipc_tuning.dma_call_cost;
    }

    const double least = (double)smipc_tuning.kernel_start_timeout;
    const double excess = detour > least ? detour - least : 0;

    /* DMA's cost leaves out the time on a link, which a kernel needs as well. */
    const uint64_t on_link = batch->queue->route == SMIPC_ROUTE_OTHER_GPU
                                 ? batch->bytes * SMIPC_US / smipc_tuning.dma_rate
                                 : 0;

    return (uint64_t)(least + (double)smipc_tuning.kernel_patience * excess) + on_link +
           (smipc_owner_takes_turns(context) ? 4 * smipc_tuning.switch_cost : 0);
}

/* Sets the batch's engine. Returns the least cost among those that need no compute units. */
static double choose_engine(smipc_gpu_context_t *context, smipc_batch_t *batch,
                            bool may_use_kernels)
{
    double least = INFINITY;
    double detour = INFINITY;

    for (const smipc_copy_engine_t *const *engine = smipc_copy_engines; *engine != NULL; engine++) {
        const bool uses_kernels = (*engine)->withdraw != NULL;
        const double cost =
            may_use_kernels || !uses_kernels ? (*engine)->cost(context, batch, least) : INFINITY;

        if (cost < least) {
            least = cost;
            batch->engine = *engine;
        }
        detour = !uses_kernels && cost < detour ? cost : detour;
    }
    SMIPC_ASSERT(!isinf(least));
    if (smipc_settings.verbose >= SMIPC_VERBOSE_CHOICES) {
        fprintf(stderr, "smipc: rank %u: copy engine %s\n", (unsigned)smipc_runtime.self,
                batch->engine->name);
    }
    return detour;
}

static void start_batch(smipc_gpu_context_t *context, smipc_batch_t *batch, bool may_use_kernels)
{
    const double detour = choose_engine(context, batch, may_use_kernels);

    batch->ticket = 0;
    batch->is_withdrawing = false;
    if (!batch->engine->submit(context, batch)) {
        await_streams(batch->queue);
        end_batch(batch);
        return;
    }
    batch->overdue_at =
        batch->ticket == 0 ? UINT64_MAX : smipc_now() + patience_for(context, batch, detour);
}

static void launch(smipc_gpu_context_t *context, smipc_queue_t *queue, uint64_t now)
{
    if (!smipc_context_is_usable(context)) {
        return; /* its queues have been failed */
    }

    smipc_batch_t *batch = count_as_launched(queue);

    if (!smipc_gpu_push_context(context)) {
        end_batch(batch);
        return;
    }
    smipc_waiter_observe(context, batch);
    start_batch(context, batch, true);
    smipc_gpu_pop_context();
    smipc_owner_hand_over_if_due(context);
    queue->next_health_check = now + smipc_tuning.health_check_interval;
}

void smipc_queue_submit(smipc_gpu_context_t *context, smipc_route_t route, smipc_gpu_copy_t *copy,
                        bool is_described)
{
    smipc_batch_t *batch = is_described ? next_batch(context, &context->queues[route]) : NULL;

    copies_in_flight++;
    if (batch != NULL) {
        copy->status = SMIPC_OK;
        copy->flag = batch->flags_chunk->address;
        copy->sequence = batch->sequence;
        ucs_list_add_tail(&batch->copies, &copy->link);
        batch->count++;
        batch->bytes += copy->length;
        /* The GPU can be at work while the rest of a long burst is taken in. */
        if (batch->bytes >= smipc_tuning.early_launch_size &&
            batch->count >= smipc_tuning.burst_length &&
            !smipc_list_has_items(&batch->queue->launched)) {
            launch(context, batch->queue, smipc_gpu_clock());
        }
    } else {
        copy->status = SMIPC_GPU_FAILED;
        ucs_list_add_tail(&ended, &copy->link);
    }
}

void smipc_queue_submit_alone(smipc_gpu_context_t *context, smipc_route_t route,
                              smipc_gpu_copy_t *copy)
{
    smipc_queue_t *queue = &context->queues[route];

    if (queue->next_batch != NULL) {
        launch(context, queue, smipc_gpu_clock());
    }
    smipc_queue_submit(context, route, copy, true);
    if (queue->next_batch != NULL) {
        launch(context, queue, smipc_gpu_clock());
    }
}

/* Moves an overdue batch from its kernels to another engine, in two steps. */
static void reroute(smipc_gpu_context_t *context, smipc_batch_t *batch)
{
    if (!batch->is_withdrawing) {
        batch->is_withdrawing = true;
        if (batch->engine->withdraw(context, batch)) {
            return;
        }
        await_streams(batch->queue);
    }
    if (!has_reached(&batch->flags->done, batch)) {
        smipc_counters.kernel_withdrawals++;
        start_batch(context, batch, false);
    }
}

static bool needs_rerouting(const smipc_batch_t *batch, uint64_t now)
{
    return batch->is_withdrawing ? has_reached(&batch->flags->withdrawn, batch)
                                 : now > batch->overdue_at;
}

static bool is_healthy(CUstream stream)
{
    const CUresult result = stream != NULL ? smipc_cuda.cuStreamQuery(stream) : CUDA_SUCCESS;

    return result == CUDA_ERROR_NOT_READY || smipc_cuda_check(result, "cuStreamQuery");
}

/* After a fault in any kernel of the context no flag is ever raised. */
static void check_health(smipc_queue_t *queue)
{
    if (!is_healthy(queue->stream) || !is_healthy(queue->kernels.handle)) {
        await_streams(queue);
        while (smipc_list_has_items(&queue->launched)) {
            end_batch(ucs_list_head(&queue->launched, smipc_batch_t, link));
        }
    }
}

static int watch(smipc_gpu_context_t *context, smipc_queue_t *queue, uint64_t now)
{
    smipc_batch_t *first_by_kernel = NULL; /* those behind it are withdrawn only after it */
    smipc_batch_t *batch = NULL;
    smipc_batch_t *next = NULL;

    ucs_list_for_each_safe(batch, next, &queue->launched, link)
    {
        if (has_reached(&batch->flags->done, batch)) {
            end_batch(batch);
        } else if (first_by_kernel == NULL && batch->engine->withdraw != NULL) {
            first_by_kernel = batch;
        }
    }

    const bool is_overdue = first_by_kernel != NULL && needs_rerouting(first_by_kernel, now);
    const bool is_check_due =
        smipc_list_has_items(&queue->launched) && now > queue->next_health_check;

    if ((is_overdue || is_check_due) && smipc_context_is_usable(context) &&
        smipc_gpu_push_context(context)) {
        if (is_overdue) {
            reroute(context, first_by_kernel);
        }
        if (is_check_due) {
            queue->next_health_check = now + smipc_tuning.health_check_interval;
            check_health(queue);
        }
        smipc_gpu_pop_context();
    }
    return is_overdue;
}

int smipc_queues_launch(uint64_t now)
{
    int events = 0;

    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL && copies_in_flight > 0;
         each = each->next) {
        for (int route = 0; route < SMIPC_ROUTES; route++) {
            if (each->queues[route].next_batch != NULL) {
                launch(each, &each->queues[route], now);
                events++;
            }
        }
    }
    return events;
}

int smipc_queues_progress(uint64_t now)
{
    int events = smipc_queues_launch(now);

    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL && copies_in_flight > 0;
         each = each->next) {
        for (int route = 0; route < SMIPC_ROUTES; route++) {
            if (smipc_list_has_items(&each->queues[route].launched)) {
                events += watch(each, &each->queues[route], now);
            }
        }
    }
    for (; smipc_list_has_items(&ended); events++) {
        smipc_gpu_copy_t *copy = ucs_list_extract_head(&ended, smipc_gpu_copy_t, link);

        SMIPC_ASSERT(copies_in_flight > 0);
        copies_in_flight--;
        copy->done(copy);
    }
    return events;
}
