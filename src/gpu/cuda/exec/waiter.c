#include "config.h"

#include "gpu/cuda/exec/waiter.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/driver/hooks.h"
#include "gpu/cuda/exec/kernel_stream.h"
#include "gpu/cuda/exec/mailbox.h"
#include "gpu/cuda/owner.h"
#include "util/assert.h"
#include "util/background.h"
#include "util/counters.h"
#include "util/ending.h"
#include "util/settings.h"
#include "util/tuning.h"

/* A process has one waiting kernel at most: for the queue of its last batch, if that was small. */
static struct {
    smipc_gpu_context_t *context;
    smipc_queue_t *queue;
    size_t requests;  /* on device buffers, and incomplete */
    bool is_expected; /* a request has been started, and no launch considered since */
    bool is_waiting;
    bool is_ahead; /* its kernel was launched for requests that are yet to come */
    bool has_served;
    uint64_t not_before;
    uint64_t chances_to_skip;
    uint64_t next_skip;
} rank;

/* What the program did last time, it will probably do again. A run is a series of waits with no
 * time for CUDA calls between them. */
static struct {
    uint64_t left_at;     /* the last wait; 0 once the program is back */
    uint64_t received_at; /* when it posted its first receive since; 0 if it has not */
    unsigned run_length;
    unsigned last_run_length;
    bool waits_after_receiving;
} habit;

/* The program's waits for a stream since it last started a device request. */
static struct {
    unsigned count;
    unsigned leading; /* which of them a request soon followed the last time; 0 for none */
    uint64_t began_at;
    uint64_t ended_at;
} stream_waits;

static _Atomic bool is_process_ending;

/* With no successor, a kernel is gone within its lifetime. Another thread may be launching one. */
static void stop_kernel(smipc_ending_t ending)
{
    (void)ending;
    is_process_ending = true;
    if (__atomic_load_n(&rank.queue, __ATOMIC_RELAXED) != NULL) {
        smipc_ending_sleep(2 * smipc_tuning.waiter_lifetime);
    }
}

static smipc_ending_hook_t ending_hook = {.stop_kernels = stop_kernel};

static void note_return(uint64_t now)
{
    if (habit.left_at != 0 && now > habit.left_at + smipc_tuning.waiter_linger) {
        habit.last_run_length = habit.run_length;
        habit.run_length = 0;
    }
    habit.left_at = 0;
}

static bool has_more_waits(void)
{
    return habit.run_length != habit.last_run_length;
}

/* NULL unless a kernel takes its commands. */
static smipc_mailbox_end_t *served_mailbox(void)
{
    return rank.queue != NULL && rank.queue->mailbox->ticket != 0 ? rank.queue->mailbox : NULL;
}

static _Atomic bool *readiness_of(int local_rank)
{
    return &smipc_segment.header->ranks[local_rank].has_waiter;
}

/* Tells the kernel and the peers whether this rank is waiting. */
static void announce(void)
{
    smipc_mailbox_end_t *mailbox = served_mailbox();

    if (mailbox != NULL) {
        smipc_mailbox_show_presence(mailbox, rank.is_waiting || rank.is_ahead);
    }
    atomic_store_explicit(readiness_of(smipc_segment.self), mailbox != NULL && rank.is_waiting,
                          memory_order_relaxed);
}

/* A launch costs microseconds, so kernels that end unused are launched ever more rarely. */
static void retire(smipc_mailbox_end_t *mailbox)
{
    mailbox->ticket = 0;
    rank.chances_to_skip = rank.has_served ? 0 : rank.next_skip;
    rank.next_skip =
        rank.has_served ? 0 : smipc_min(2 * rank.next_skip + 1, smipc_tuning.waiter_backoff_max);
    rank.has_served = rank.is_ahead = false;
    announce();
}

static void retire_if_closed(void)
{
    smipc_mailbox_end_t *mailbox = served_mailbox();

    if (mailbox != NULL && smipc_mailbox_has_closed(mailbox)) {
        retire(mailbox);
    }
}

void smipc_waiter_dismiss(smipc_queue_t *queue)
{
    if (queue->mailbox != NULL && queue->mailbox->ticket != 0) {
        smipc_mailbox_post_stop(queue->mailbox);
        retire(queue->mailbox);
    }
}

void smipc_waiter_destroy(smipc_queue_t *queue)
{
    if (rank.queue == queue) {
        rank.queue = NULL;
        announce();
    }
    if (queue->mailbox != NULL) {
        smipc_mailbox_destroy(queue->mailbox);
        queue->mailbox = NULL;
    }
}

static CUresult launch(uint64_t first_command)
{
    const CUresult result = smipc_mailbox_launch(rank.context, rank.queue, first_command);

    smipc_counters.waiter_launches++;
    if (result == CUDA_SUCCESS) {
        announce();
    } else {
        retire(rank.queue->mailbox);
    }
    return result;
}

/* Another thread's cudaDeviceSynchronize would wait for a kernel that this one keeps alive. */
static bool is_allowed(const smipc_gpu_context_t *context)
{
    return smipc_settings.waiting_kernel && !smipc_is_in_background && !is_process_ending &&
           !smipc_hooks_has_context_wait() && context->allows_lingering_kernels &&
           !context->launches_block && context->gates != 0 && !smipc_owner_takes_turns(context);
}

/* On a full GPU the graph cannot be made, and each try costs microseconds. */
static bool has_mailbox(smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    if (queue->mailbox == NULL &&
        queue->mailbox_tries++ % (smipc_tuning.waiter_backoff_max + 1) == 0) {
        smipc_ending_add_hook(&ending_hook);
        queue->mailbox = smipc_mailbox_open(context, queue);
    }
    return queue->mailbox != NULL;
}

void smipc_waiter_observe(smipc_gpu_context_t *context, const smipc_batch_t *batch)
{
    smipc_queue_t *queue = batch->queue;

    if (queue->route != SMIPC_ROUTE_SAME_GPU && queue->route != SMIPC_ROUTE_OTHER_GPU) {
        return;
    }
    queue = is_allowed(context) && smipc_mailbox_fits(batch) && has_mailbox(context, queue) ? queue
                                                                                            : NULL;
    if (rank.queue != NULL && rank.queue != queue) {
        smipc_waiter_dismiss(rank.queue);
    }
    rank.context = context;
    rank.queue = queue;
}

static size_t copies_launched(const smipc_queue_t *queue)
{
    const smipc_batch_t *batch = NULL;
    size_t count = 0;

    ucs_list_for_each(batch, &queue->launched, link)
    {
        count += batch->count;
    }
    return count;
}

/* A batch that needs a launch anyway may as well have a kernel that stays for the next. */
static bool is_worth_a_launch(const smipc_batch_t *batch)
{
    return rank.is_waiting && has_more_waits() && ucs_list_length(&batch->queue->launched) == 1 &&
           smipc_kernels_stuck(batch->queue) == 0;
}

bool smipc_waiter_can_take(const smipc_batch_t *batch)
{
    const smipc_mailbox_end_t *mailbox = batch->queue->mailbox;

    if (batch->queue != rank.queue || !smipc_mailbox_has_room(mailbox)) {
        return false;
    }
    retire_if_closed();
    return mailbox->ticket != 0 || is_worth_a_launch(batch);
}

bool smipc_waiter_post(smipc_gpu_context_t *context, smipc_batch_t *batch)
{
    smipc_mailbox_end_t *mailbox = batch->queue->mailbox;
    const uint64_t number = mailbox->next_command;

    (void)context;
    smipc_mailbox_post(mailbox, batch);
    smipc_counters.waiter_copies += batch->count;
    rank.has_served = true;
    /* If the last kernel has taken the command after all, its successor will know. */
    if ((mailbox->ticket == 0 || smipc_mailbox_has_closed(mailbox)) &&
        !smipc_cuda_check(launch(number), "cuGraphLaunch")) {
        return false;
    }
    batch->ticket = mailbox->ticket;
    /* It then ends with its last copy, as any kernel would, and holds up nothing. */
    if (!has_more_waits() && copies_launched(batch->queue) >= rank.requests) {
        smipc_waiter_dismiss(batch->queue);
        rank.is_expected = false;
    }
    return true;
}

/* The last kernel may have gone unused because it has yet to find room. */
static bool is_stream_clear(smipc_queue_t *queue)
{
    return smipc_kernels_stuck(queue) == 0 &&
           (rank.next_skip <= 1 || smipc_cuda.cuStreamQuery(queue->kernels.handle) == CUDA_SUCCESS);
}

static bool can_launch(void)
{
    return rank.queue != NULL && rank.queue->mailbox->ticket == 0 &&
           !smipc_list_has_items(&rank.queue->launched);
}

static bool wants_launch(void)
{
    return rank.is_expected && can_launch();
}

/* With `behind`, the kernel starts when that stream's work has ended. */
static void consider_launch(CUstream behind)
{
    smipc_gpu_context_t *context = rank.context;
    smipc_queue_t *queue = rank.queue;

    rank.is_expected = false;
    if (rank.chances_to_skip != 0) {
        rank.chances_to_skip--;
    } else if (is_allowed(context) && smipc_context_is_alive(context) &&
               smipc_gpu_push_context(context)) {
        if (is_stream_clear(queue) &&
            (behind == NULL || smipc_mailbox_follow(context, queue, behind))) {
            rank.is_ahead = behind != NULL;
            smipc_counters.waiter_leads += rank.is_ahead ? 1 : 0;
            smipc_cuda_try(launch(queue->mailbox->next_command), "cuGraphLaunch");
        }
        smipc_gpu_pop_context();
    }
}

/* The launch is hidden in the wait, and the kernel starts as the program's own one ends. */
void smipc_waiter_before_stream_wait(void *stream)
{
    CUcontext current = NULL;

    if (rank.queue == NULL) {
        return;
    }
    stream_waits.began_at = smipc_now();
    if (++stream_waits.count != stream_waits.leading) {
        return;
    }
    retire_if_closed();
    /* The default streams are the current context's, and an event would join a capture. */
    if (can_launch() && SMIPC_CUDA_TRY(cuCtxGetCurrent, &current) &&
        current == rank.context->handle && smipc_hooks_hear(SMIPC_HOOK_CAPTURES) &&
        smipc_hooks_hold_captures()) {
        consider_launch(stream);
        smipc_hooks_release_captures();
    }
}

void smipc_waiter_after_stream_wait(void)
{
    if (rank.queue != NULL) {
        stream_waits.ended_at = smipc_now();
    }
}

static void learn_from_stream_waits(void)
{
    const bool has_led =
        stream_waits.ended_at >= stream_waits.began_at + smipc_tuning.waiter_cover &&
        smipc_now() < stream_waits.ended_at + smipc_tuning.waiter_lead;

    stream_waits.leading = has_led ? stream_waits.count : 0;
    stream_waits.count = 0;
}

void smipc_waiter_expect(void)
{
    if (stream_waits.count != 0) {
        learn_from_stream_waits();
    }
    rank.requests++;
    rank.is_expected = true;
    if (habit.left_at != 0) {
        note_return(smipc_now());
        announce();
    }
}

void smipc_waiter_forget(void)
{
    SMIPC_ASSERT(rank.requests > 0);
    rank.requests--;
}

/* The kernel starts while the program posts the rest. A peer that came first will make
 * the copies. */
void smipc_waiter_prepare(void)
{
    if (rank.queue == NULL || habit.received_at != 0) {
        return;
    }
    retire_if_closed();
    if (wants_launch()) {
        habit.received_at = smipc_now();
        if (habit.waits_after_receiving &&
            !atomic_load_explicit(readiness_of(rank.context->last_peer), memory_order_relaxed)) {
            consider_launch(NULL);
            habit.received_at = smipc_now();
        }
    }
}

void smipc_waiter_begin_wait(uint64_t now)
{
    if (rank.queue == NULL || rank.requests == 0) {
        return;
    }
    retire_if_closed();
    if (!rank.is_waiting) {
        note_return(now);
        if (habit.received_at != 0) {
            habit.waits_after_receiving = now < habit.received_at + smipc_tuning.waiter_lead;
            habit.received_at = 0;
        }
        habit.run_length++;
        rank.is_waiting = true;
        rank.is_ahead = false;
        rank.not_before = 0;
        announce();
    }
}

void smipc_waiter_postpone(uint64_t now)
{
    rank.not_before = now + smipc_tuning.waiter_delay;
}

bool smipc_waiter_launch_if_due(uint64_t now)
{
    const bool is_due = rank.is_waiting && now >= rank.not_before && wants_launch();

    if (is_due) {
        consider_launch(NULL);
    }
    return is_due;
}

void smipc_waiter_end_wait(void)
{
    if (rank.is_waiting) {
        rank.is_waiting = rank.is_expected = false;
        habit.left_at = smipc_gpu_clock();
        if (rank.queue != NULL && !has_more_waits()) {
            smipc_waiter_dismiss(rank.queue);
        }
        announce();
    }
}

bool smipc_waiter_is_ready(int local_rank, const smipc_shape_t *one, const smipc_shape_t *other,
                           size_t length)
{
    return atomic_load_explicit(readiness_of(local_rank), memory_order_relaxed) &&
           smipc_mailbox_suits(one, other, length);
}
