#include "config.h"

#include "device/queue.h"

#include "device/context.h"
#include "device/copy_engines/table.h"
#include "device/owner.h"
#include "util/assert.h"
#include "util/runtime.h"
#include "util/settings.h"
#include "util/tuning.h"

#include <math.h>
#include <stdio.h>

static UCS_LIST_HEAD(failed);
static size_t copies_in_flight;

static bool create_stream(smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    int lowest = 0;
    int highest = 0;

    if (queue->flag == NULL) {
        queue->flag_chunk = smipc_segment_get_chunk(sizeof(uint64_t));
        queue->flag = memset(smipc_segment_at(queue->flag_chunk->address), 0, sizeof(uint64_t));
    }
    queue->flag_on_device = smipc_context_reach(context, queue->flag_chunk->address);
    return queue->flag_on_device != 0 &&
           SMIPC_CUDA(cuCtxGetStreamPriorityRange, &lowest, &highest) &&
           SMIPC_CUDA(cuStreamCreateWithPriority, &queue->stream, CU_STREAM_NON_BLOCKING, highest);
}

bool smipc_queue_open(smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    if (queue->stream == NULL && smipc_gpu_push_context(context)) {
        if (!create_stream(context, queue)) {
            queue->stream = NULL;
        }
        smipc_gpu_pop_context();
    }
    return queue->stream != NULL;
}

void smipc_queue_submit(smipc_gpu_context_t *context, smipc_route_t route, smipc_gpu_copy_t *copy,
                        bool is_described)
{
    smipc_queue_t *queue = &context->queues[route];

    copies_in_flight++;
    if (is_described && !context->is_broken && smipc_queue_open(context, queue)) {
        copy->status = SMIPC_OK;
        copy->flag = queue->flag_chunk->address;
        copy->sequence = queue->last_sequence + 1;
        ucs_list_add_tail(&queue->submitted, &copy->link);
    } else {
        copy->status = SMIPC_GPU_FAILED;
        ucs_list_add_tail(&failed, &copy->link);
    }
}

static void fail_all(ucs_list_link_t *copies)
{
    while (smipc_list_has_items(copies)) {
        smipc_gpu_copy_t *copy = ucs_list_head(copies, smipc_gpu_copy_t, link);

        copy->status = SMIPC_GPU_FAILED;
        smipc_list_move_to_tail(&failed, &copy->link);
    }
}

/* The launched copy that has been done longest, or NULL. */
static smipc_gpu_copy_t *first_done(const smipc_queue_t *queue)
{
    if (!smipc_list_has_items(&queue->launched)) {
        return NULL;
    }

    smipc_gpu_copy_t *copy = ucs_list_head(&queue->launched, smipc_gpu_copy_t, link);

    return copy->sequence <= atomic_load_explicit(queue->flag, memory_order_acquire) ? copy : NULL;
}

void smipc_queue_fail(smipc_queue_t *queue)
{
    for (smipc_gpu_copy_t *copy; (copy = first_done(queue)) != NULL;) {
        smipc_list_move_to_tail(&failed, &copy->link); /* with its good status */
    }
    fail_all(&queue->launched);
    fail_all(&queue->submitted);
}

/* Peers wait for the flag to pass a sequence number, so after a failure it must never move again.
 */
static void break_down(smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    context->is_broken = true;
    SMIPC_CUDA_TRY(cuStreamSynchronize, queue->stream);
    smipc_queue_fail(queue);
}

static const smipc_copy_engine_t *choose_engine(smipc_gpu_context_t *context,
                                                const smipc_queue_t *queue)
{
    const smipc_copy_engine_t *cheapest = smipc_copy_engines[0];
    double least = cheapest->cost(context, queue, INFINITY);

    for (const smipc_copy_engine_t *const *engine = smipc_copy_engines + 1; *engine != NULL;
         engine++) {
        const double cost = (*engine)->cost(context, queue, least);

        if (cost < least) {
            least = cost;
            cheapest = *engine;
        }
    }
    SMIPC_ASSERT(!isinf(least));
    if (smipc_settings.verbose >= SMIPC_VERBOSE_CHOICES) {
        fprintf(stderr, "smipc: rank %u: copy engine %s\n", (unsigned)smipc_runtime.self,
                cheapest->name);
    }
    return cheapest;
}

static void launch(smipc_gpu_context_t *context, smipc_queue_t *queue, uint64_t now)
{
    if (context->is_broken || !smipc_context_is_usable(context) ||
        !smipc_gpu_push_context(context)) {
        context->is_broken = true;
        fail_all(&queue->submitted);
        return;
    }
    if (choose_engine(context, queue)->submit(context, queue, queue->last_sequence + 1)) {
        queue->last_sequence++;
        smipc_owner_hand_over_if_due(context);
        queue->next_health_check = now + smipc_tuning.health_check_interval;
        ucs_list_splice_tail(&queue->launched, &queue->submitted);
        ucs_list_head_init(&queue->submitted);
    } else {
        break_down(context, queue);
    }
    smipc_gpu_pop_context();
}

/* After a fault in any kernel of the context the flag is never raised. */
static void check_health(smipc_gpu_context_t *context, smipc_queue_t *queue, uint64_t now)
{
    queue->next_health_check = now + smipc_tuning.health_check_interval;
    if (smipc_context_is_usable(context) && smipc_gpu_push_context(context)) {
        const CUresult result = smipc_cuda.cuStreamQuery(queue->stream);

        if (result != CUDA_ERROR_NOT_READY && !smipc_cuda_check(result, "cuStreamQuery")) {
            break_down(context, queue);
        }
        smipc_gpu_pop_context();
    }
}

static void complete(smipc_gpu_copy_t *copy)
{
    SMIPC_ASSERT(copies_in_flight > 0);
    ucs_list_del(&copy->link);
    copies_in_flight--;
    copy->done(copy);
}

static int advance(smipc_gpu_context_t *context, smipc_queue_t *queue, uint64_t now)
{
    int events = 0;

    if (smipc_list_has_items(&queue->submitted)) {
        launch(context, queue, now);
        events++;
    }
    for (smipc_gpu_copy_t *copy; (copy = first_done(queue)) != NULL; events++) {
        complete(copy);
    }
    if (smipc_list_has_items(&queue->launched) && now > queue->next_health_check) {
        check_health(context, queue, now);
    }
    return events;
}

int smipc_queues_progress(uint64_t now)
{
    int events = 0;

    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL && copies_in_flight > 0;
         each = each->next) {
        for (int route = 0; route < SMIPC_ROUTES; route++) {
            events += advance(each, &each->queues[route], now);
        }
    }
    for (; smipc_list_has_items(&failed); events++) {
        complete(ucs_list_head(&failed, smipc_gpu_copy_t, link));
    }
    return events;
}
