/* Collects copies, launches each batch in the cheapest way, and notices when it is done. */
#include "config.h"

#include "device/context.h"

#include <math.h>

/* Microseconds, as measured on an H200. Only their proportions matter. */
static const double kernel_cost = 9;
static const double idle_check_cost = 4;
static const double switch_cost = 140;

enum {
    ENGINE_SIZED = 128 * SMIPC_KIB, /* off the GPU, copies this large gain nothing from a kernel */
    HEALTH_CHECK_INTERVAL = SMIPC_MS,
};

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

static void submit(smipc_gpu_context_t *context, smipc_route_t route, smipc_gpu_copy_t *copy,
                   bool has_views)
{
    smipc_queue_t *queue = &context->queues[route];

    copies_in_flight++;
    copy->reduction = NULL;
    if (has_views && !context->is_broken && smipc_queue_open(context, queue)) {
        copy->status = SMIPC_OK;
        copy->flag = queue->flag_chunk->address;
        copy->sequence = queue->last_sequence + 1;
        ucs_list_add_tail(&queue->submitted, &copy->link);
    } else {
        copy->status = SMIPC_GPU_FAILED;
        ucs_list_add_tail(&failed, &copy->link);
    }
}

static bool is_usable(smipc_gpu_context_t *context)
{
    return smipc_context_is_alive(context) ||
           smipc_cuda_check(CUDA_ERROR_CONTEXT_IS_DESTROYED, "a copy");
}

static bool staging_view(smipc_gpu_context_t *context, uint64_t offset, smipc_view_t *view)
{
    *view = (smipc_view_t){0};
    if (is_usable(context) && smipc_gpu_push_context(context)) {
        view->origin = smipc_context_reach(context, offset);
        smipc_gpu_pop_context();
    }
    return view->origin != 0;
}

void smipc_gpu_copy_to_host(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                            uint64_t offset)
{
    smipc_gpu_context_t *context = buffer->memory.context;

    submit(context, SMIPC_ROUTE_TO_HOST, copy,
           staging_view(context, offset, &copy->to) &&
               smipc_view_of(buffer, position, &copy->from));
}

void smipc_gpu_copy_from_host(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                              uint64_t offset)
{
    smipc_gpu_context_t *context = buffer->memory.context;

    submit(context, SMIPC_ROUTE_FROM_HOST, copy,
           staging_view(context, offset, &copy->from) &&
               smipc_view_of(buffer, position, &copy->to));
}

void smipc_gpu_copy_mapped(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                           const smipc_mapping_t *mapping, bool push)
{
    *(push ? &copy->to : &copy->from) = mapping->view;
    submit(mapping->context, mapping->on_other_gpu ? SMIPC_ROUTE_OTHER_GPU : SMIPC_ROUTE_SAME_GPU,
           copy,
           is_usable(mapping->context) &&
               smipc_view_of(buffer, position, push ? &copy->from : &copy->to));
}

void smipc_gpu_copy_between(smipc_gpu_copy_t *copy, const smipc_mapping_t *from,
                            size_t from_position, const smipc_mapping_t *to, size_t to_position)
{
    copy->from = from->view;
    copy->from.position += from_position;
    copy->to = to->view;
    copy->to.position += to_position;
    submit(to->context,
           from->on_other_gpu || to->on_other_gpu ? SMIPC_ROUTE_OTHER_GPU : SMIPC_ROUTE_SAME_GPU,
           copy, is_usable(to->context));
}

void smipc_gpu_reduce(smipc_gpu_copy_t *copy, smipc_gpu_context_t *context,
                      const smipc_reduction_t *reduction)
{
    submit(context, SMIPC_ROUTE_SAME_GPU, copy, is_usable(context));
    copy->reduction = reduction;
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

/* Peers wait for the flag to pass a sequence, so after a failure it must never move again. */
static void break_down(smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    context->is_broken = true;
    SMIPC_CUDA_TRY(cuStreamSynchronize, queue->stream);
    smipc_queue_fail(queue);
}

static bool has_engine_sized_copies(const smipc_queue_t *queue)
{
    const smipc_gpu_copy_t *copy = NULL;
    size_t bytes = 0;
    size_t count = 0;

    ucs_list_for_each(copy, &queue->submitted, link)
    {
        if (!smipc_shape_is_contiguous(&copy->from.shape) ||
            !smipc_shape_is_contiguous(&copy->to.shape)) {
            return false;
        }
        bytes += copy->length;
        count++;
    }
    return bytes >= count * ENGINE_SIZED;
}

/* Avoiding a switch pays until the detours have cost as much as switching there and back. */
static bool is_worth_a_switch(smipc_gpu_context_t *context, double engine_cost)
{
    const uint64_t changes = atomic_load_explicit(&context->owner->changes, memory_order_relaxed);

    if (changes != context->owner_changes || smipc_owner_is_contested(context)) {
        context->owner_changes = changes;
        context->detour_debt = 0;
    }
    context->detour_debt += engine_cost - kernel_cost;
    return engine_cost > kernel_cost + switch_cost || context->detour_debt > 4 * switch_cost;
}

/* A kernel takes a whole batch in one launch, but needs the compute units: it waits for a context
 * switch if another process has them, and for ever if the program's kernel fills them and waits for
 * this message. The copy engines wait for neither. */
static bool prefers_kernel(smipc_gpu_context_t *context, const smipc_queue_t *queue)
{
    const double engine_cost = smipc_engines_cost(queue);
    const bool is_known_idle = context->idle_epoch == smipc_compute_epoch;

    if (isinf(engine_cost)) {
        return true;
    }
    if (engine_cost <= kernel_cost + (is_known_idle ? 0 : idle_check_cost) &&
        queue->route != SMIPC_ROUTE_SAME_GPU) {
        return false;
    }
    if ((queue->route != SMIPC_ROUTE_SAME_GPU && has_engine_sized_copies(queue)) ||
        (!smipc_owner_is_self(context) && !is_worth_a_switch(context, engine_cost))) {
        return false;
    }
    return smipc_gpu_can_launch(context, (uint64_t)(engine_cost * SMIPC_US));
}

static void launch(smipc_gpu_context_t *context, smipc_queue_t *queue, uint64_t now)
{
    if (context->is_broken || !is_usable(context) || !smipc_gpu_push_context(context)) {
        context->is_broken = true;
        fail_all(&queue->submitted);
        return;
    }
    if ((prefers_kernel(context, queue) ? smipc_kernels_copy(context, queue)
                                        : smipc_engines_copy(context, queue)) &&
        SMIPC_CUDA(cuStreamWriteValue64, queue->stream, queue->flag_on_device,
                   queue->last_sequence + 1, CU_STREAM_WRITE_VALUE_DEFAULT)) {
        queue->last_sequence++;
        smipc_owner_hand_over_if_due(context);
        queue->next_health_check = now + HEALTH_CHECK_INTERVAL;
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
    queue->next_health_check = now + HEALTH_CHECK_INTERVAL;
    if (is_usable(context) && smipc_gpu_push_context(context)) {
        const CUresult result = smipc_cuda.cuStreamQuery(queue->stream);

        if (result != CUDA_ERROR_NOT_READY && !smipc_cuda_check(result, "cuStreamQuery")) {
            break_down(context, queue);
        }
        smipc_gpu_pop_context();
    }
}

static void complete(smipc_gpu_copy_t *copy)
{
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
