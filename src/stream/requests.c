#include "config.h"

#include "stream/requests.h"

#include "gpu/copy.h"
#include "stream/quick.h"
#include "util/counters.h"
#include "util/tuning.h"

enum {
    REQUEST_STEPS = 3,
    LOCAL_SCHEDULER = 0, /* of the steps that use no port */
    WORD_BITS = 64
};

struct smipc_stream_request {
    ucs_list_link_t link;
    smipc_stream_comm_t *comm;
    smipc_stream_message_t message; /* without its buffer */
    smipc_stream_staging_t *staging;
    uint16_t index[REQUEST_STEPS];
    unsigned step_count;
    size_t first_step; /* in the stream's list, until it is launched */
    size_t sleeps;     /* the most times that it can have to wait for another process */
    bool is_launched;
    bool is_awaited;
};

typedef smipc_stream_request_t request_t;

smipc_status_t smipc_requests_adopt(const smipc_stream_t *stream, smipc_buffer_t *buffer)
{
    if (buffer->status == SMIPC_OK && buffer->on_device &&
        !smipc_user_stream_adopt(&stream->gpu, buffer)) {
        smipc_warn("stream-other-gpu");
        return SMIPC_BAD_BUFFER;
    }
    return buffer->status;
}

/* The lowest, so that a wait that leaves nothing behind numbers its steps from 0. */
static uint16_t take_index(smipc_stream_t *stream)
{
    size_t word = 0;

    while (stream->indices_in_use[word] == UINT64_MAX) {
        word++;
        SMIPC_ASSERT(word < SMIPC_STREAM_STEPS / WORD_BITS);
    }

    const unsigned bit = (unsigned)__builtin_ctzll(~stream->indices_in_use[word]);

    stream->indices_in_use[word] |= (uint64_t)1 << bit;
    return (uint16_t)(word * WORD_BITS + bit);
}

static smipc_step_t *append(smipc_stream_t *stream, smipc_step_kind_t kind, uint16_t index)
{
    if (stream->step_count == stream->step_capacity) {
        stream->step_capacity = smipc_max(2 * stream->step_capacity, SMIPC_MANY_STEPS);
        stream->steps =
            smipc_reallocate(stream->steps, stream->step_capacity * sizeof(*stream->steps));
    }

    smipc_step_t *step = &stream->steps[stream->step_count++];

    *step = (smipc_step_t){.index = index, .kind = (uint8_t)kind};
    return step;
}

/* It follows the request's earlier steps. */
static smipc_step_t *add_step(request_t *request, smipc_step_kind_t kind, uint64_t other)
{
    smipc_stream_t *stream = request->comm->stream;
    smipc_step_t *step = append(stream, kind, take_index(stream));

    step->length = request->message.length;
    step->other = other;
    step->tag = request->message.tag;
    step->after =
        request->step_count != 0 ? request->index[request->step_count - 1] : SMIPC_NO_STEP;
    step->scheduler = LOCAL_SCHEDULER;
    step->is_ordered = request->message.is_send;
    request->index[request->step_count++] = step->index;
    return step;
}

static smipc_step_t *add_proxy_op(request_t *request, smipc_proxy_plan_t plan)
{
    const smipc_stream_message_t *message = &request->message;

    plan.comm = request->comm;
    if (message->buffer != NULL && !message->buffer->on_device) {
        plan.buffer = *message->buffer;
    }
    plan.position = message->position;
    plan.length = message->length;
    plan.staging = request->staging != NULL ? request->staging->address : 0;
    plan.rank = message->rank;
    plan.tag = message->tag;
    plan.is_captured = message->is_captured;
    request->sleeps++;
    return add_step(request, SMIPC_STEP_CALL, smipc_proxy_create(&plan));
}

static void add_transfer(request_t *request, const smipc_view_t *view)
{
    const smipc_stream_comm_t *comm = request->comm;
    const smipc_stream_message_t *message = &request->message;
    const smipc_stream_peer_t *peer = &comm->peers[message->rank];
    const size_t fragments = smipc_max(smipc_divide_up(message->length, comm->fragment_size), 1);
    smipc_step_t *step =
        add_step(request, message->is_send ? SMIPC_STEP_SEND : SMIPC_STEP_RECEIVE, peer->port);

    step->view = *view;
    step->scheduler = (uint8_t)(1 + (2 * peer->place + (message->is_send ? 1 : 0)) %
                                        (SMIPC_EXCHANGE_SCHEDULERS - 1));
    /* A send waits for its grant and for slots to come back, a receive for its envelope and for
     * each fragment. */
    if (message->rank != comm->rank) {
        request->sleeps +=
            1 + fragments - (message->is_send ? smipc_min(fragments, SMIPC_FRAGMENT_SLOTS) : 0);
    }
}

/* `view` is of a device buffer, or else of the staging buffer. */
static void add_steps(request_t *request, const smipc_view_t *view)
{
    const smipc_stream_message_t *message = &request->message;
    const bool is_send = message->is_send;
    const bool has_port = request->comm->peers[message->rank].port != 0;
    const bool gpu_stages = request->staging != NULL && message->buffer->on_device;
    const bool cpu_stages = request->staging != NULL && !message->buffer->on_device;

    if (is_send && gpu_stages) {
        add_step(request, SMIPC_STEP_PACK, request->staging->address)->view = *view;
    } else if (!is_send && has_port) {
        add_transfer(request, view);
    }
    if (cpu_stages || !has_port) {
        add_proxy_op(request, (smipc_proxy_plan_t){.packs = is_send && cpu_stages,
                                                   .sends = is_send && !has_port,
                                                   .receives = !is_send && !has_port,
                                                   .unpacks = !is_send && cpu_stages});
    }
    if (!is_send && gpu_stages) {
        add_step(request, SMIPC_STEP_UNPACK, request->staging->address)->view = *view;
    } else if (is_send && has_port) {
        add_transfer(request, view);
    }
}

/* A port needs memory that the GPU can reach, and the progress thread the CPU's, as a whole. */
static bool needs_staging(const smipc_stream_comm_t *comm, const smipc_stream_message_t *message)
{
    const smipc_buffer_t *buffer = message->buffer;

    if (comm->peers[message->rank].port != 0) {
        return !buffer->on_device && message->length != 0;
    }
    return buffer->on_device || (buffer->layout != NULL && message->length != buffer->length);
}

request_t *smipc_requests_post(smipc_stream_comm_t *comm, const smipc_stream_message_t *message)
{
    smipc_stream_t *stream = comm->stream;
    smipc_stream_staging_t *staging = NULL;
    smipc_view_t view = {0};

    if (message->buffer->on_device && !smipc_view_of(message->buffer, message->position, &view)) {
        return NULL;
    }
    if (needs_staging(comm, message)) {
        staging = smipc_stream_take_staging(stream, message->length);
        if (staging == NULL) {
            return NULL;
        }
        view.origin = message->buffer->on_device ? view.origin : staging->address;
    }

    request_t *request = smipc_allocate(sizeof(*request));

    *request = (request_t){
        .comm = comm, .message = *message, .staging = staging, .first_step = stream->step_count};
    add_steps(request, &view);
    request->message.buffer = NULL;
    ucs_list_add_tail(&stream->requests, &request->link);
    smipc_counters.stream_messages++;
    return request;
}

void smipc_requests_await(request_t *request, const smipc_stream_report_t *report)
{
    smipc_stream_t *stream = request->comm->stream;

    request->is_awaited = true;
    for (unsigned i = 0; i < request->step_count; i++) {
        smipc_step_t *step = request->is_launched
                                 ? append(stream, SMIPC_STEP_AWAIT, request->index[i])
                                 : &stream->steps[request->first_step + i];

        step->is_awaited = true;
    }
    if (report != NULL) {
        add_proxy_op(request, (smipc_proxy_plan_t){.report = *report})->is_awaited = true;
    }
}

static void destroy(request_t *request)
{
    uint64_t *in_use = request->comm->stream->indices_in_use;

    for (unsigned i = 0; i < request->step_count; i++) {
        in_use[request->index[i] / WORD_BITS] &= ~((uint64_t)1 << request->index[i] % WORD_BITS);
    }
    if (request->staging != NULL) {
        request->staging->is_taken = false;
    }
    ucs_list_del(&request->link);
    free(request);
}

/* What a wait takes. Its kernel serves all the stream's requests, awaited or not. */
typedef struct wait {
    size_t sleeps;
    unsigned blocks;
    bool is_first;
    bool is_whole;
    bool is_quick;
    smipc_quick_steps_t quick;
} wait_t;

static void take_stock(smipc_stream_t *stream, wait_t *wait)
{
    size_t blocks_max = SIZE_MAX;
    size_t bytes = 0;
    bool sleeps = false;
    request_t *each = NULL;
    request_t *next = NULL;

    *wait = (wait_t){.is_first = true,
                     .is_whole = stream->step_count <= SMIPC_MANY_STEPS,
                     .is_quick = stream->step_count <= SMIPC_QUICK_STEPS};
    ucs_list_for_each_safe(each, next, &stream->requests, link)
    {
        sleeps |= each->comm->sleeps;
        wait->sleeps += each->sleeps;
        wait->is_first &= !each->is_launched;
        wait->is_whole &= each->is_awaited && !each->is_launched;
        wait->is_quick = wait->is_quick && wait->is_whole && each->step_count == 1 &&
                         smipc_quick_add(&wait->quick, &stream->steps[each->first_step],
                                         &each->comm->peers[each->message.rank]);
        bytes += each->message.length;
        blocks_max = smipc_min(blocks_max, each->comm->blocks_max);
        each->is_launched = true;
        if (each->is_awaited) {
            destroy(each);
        }
    }
    wait->sleeps = !sleeps          ? 0
                   : wait->is_quick ? smipc_min(wait->sleeps, smipc_quick_sleeps(&wait->quick))
                                    : wait->sleeps;
    wait->blocks = bytes > (size_t)4 * SMIPC_EXCHANGE_TILE && !wait->is_quick
                       ? (unsigned)smipc_min(bytes / SMIPC_EXCHANGE_TILE, blocks_max)
                       : 1;
    wait->is_whole &= wait->blocks == 1;
}

static bool enqueue_steps(const smipc_stream_t *stream, wait_t *wait, smipc_many_steps_t *list)
{
    const smipc_exchange_mode_t mode =
        wait->sleeps != 0 ? SMIPC_EXCHANGE_SLEEP : SMIPC_EXCHANGE_POLL;

    for (size_t at = 0; at < stream->step_count; at += SMIPC_MANY_STEPS) {
        const bool is_last = stream->step_count - at <= SMIPC_MANY_STEPS;

        list->head.count = (uint16_t)smipc_min(stream->step_count - at, SMIPC_MANY_STEPS);
        list->head.is_first = wait->is_first && at == 0;
        list->head.mode = (uint8_t)(is_last ? mode : SMIPC_EXCHANGE_LOAD);
        if (wait->is_quick) {
            wait->quick.head = list->head;
            return smipc_launch_quick_exchange(&stream->gpu, &wait->quick);
        }
        memcpy(list->step, &stream->steps[at], list->head.count * sizeof(*list->step));
        if (!smipc_launch_exchange(&stream->gpu, list, is_last ? wait->blocks : 1)) {
            return false;
        }
    }
    return true;
}

/* Where no kernel may poll, one is enqueued behind a semaphore for each time that the wait can have
 * to sleep. Those that are not needed find the semaphore raised and nothing to do. */
static bool enqueue(const smipc_stream_t *stream, wait_t *wait)
{
    const uint64_t semaphore = stream->head.watch + offsetof(smipc_stream_watch_t, semaphore);
    smipc_many_steps_t list;

    list.head = stream->head;
    list.head.is_whole = wait->is_whole;

    bool is_enqueued = enqueue_steps(stream, wait, &list);

    list.head.count = wait->is_whole ? list.head.count : 0;
    list.head.is_first = false;
    list.head.is_resumed = true;
    for (size_t left = wait->sleeps; left > 0 && is_enqueued; left--) {
        list.head.mode = left > 1 ? SMIPC_EXCHANGE_SLEEP : SMIPC_EXCHANGE_POLL;
        is_enqueued = smipc_user_stream_await(&stream->gpu, semaphore, 1) &&
                      smipc_launch_exchange(&stream->gpu, &list, wait->blocks);
    }
    return is_enqueued;
}

/* A kernel that gives up has to end, so this keeps the program's later work from stale data. */
static bool enqueue_hold(const smipc_stream_t *stream)
{
    return smipc_tuning.stream_hold == 0 ||
           smipc_user_stream_await(&stream->gpu,
                                   stream->head.watch + offsetof(smipc_stream_watch_t, failure), 0);
}

/* A wait that may sleep is several launches, and a long reduction wants more than one block. */
static bool takes_reduction(const wait_t *wait, const smipc_stream_reduction_t *reduction)
{
    return wait->is_quick && wait->quick.head.count != 0 && wait->sleeps == 0 &&
           reduction->length / reduction->arithmetic.element_size <= SMIPC_EXCHANGE_THREADS;
}

smipc_status_t smipc_requests_launch(smipc_stream_t *stream,
                                     const smipc_stream_reduction_t *reduction)
{
    if (stream->step_count == 0 && reduction == NULL) {
        return SMIPC_OK;
    }

    const bool has_failed = smipc_watch_failure(stream->watch) != SMIPC_FAILURE_NONE;
    wait_t wait = {0};

    if (stream->step_count != 0) {
        take_stock(stream, &wait);
    }
    if (reduction != NULL && takes_reduction(&wait, reduction)) {
        wait.quick.reduction = *reduction;
        reduction = NULL;
    }
    smipc_counters.stream_launches += smipc_divide_up(stream->step_count, SMIPC_MANY_STEPS) +
                                      wait.sleeps + (reduction != NULL ? 1 : 0);
    smipc_stream_callbacks.unlock();

    const bool is_enqueued = !has_failed && enqueue(stream, &wait) && enqueue_hold(stream) &&
                             (reduction == NULL || smipc_launch_reduction(&stream->gpu, reduction));

    smipc_stream_callbacks.lock();
    stream->step_count = 0;
    if (!is_enqueued) {
        smipc_watch_fail(stream->watch, SMIPC_FAILURE_ENQUEUE);
    }
    return is_enqueued ? SMIPC_OK : has_failed ? SMIPC_PEER_FAILED : SMIPC_GPU_FAILED;
}

void smipc_requests_abandon(smipc_stream_comm_t *comm)
{
    request_t *each = NULL;
    request_t *next = NULL;

    ucs_list_for_each_safe(each, next, &comm->stream->requests, link)
    {
        if (each->comm == comm) {
            smipc_watch_fail(comm->stream->watch, SMIPC_FAILURE_ENQUEUE);
            destroy(each);
        }
    }
}
