/* The host's side of waiter.cuh. */
#include "config.h"

#include "device/waiter.h"

#include "device/context.h"
#include "device/kernel_stream.h"
#include "device/owner.h"
#include "util/counters.h"
#include "util/runtime.h"
#include "util/settings.h"
#include "util/tuning.h"

enum {
    RECENT_WAITS = 0xf
};

typedef struct smipc_waiter {
    smipc_chunk_t *chunk;
    smipc_mailbox_t *mailbox;
    CUdeviceptr mailbox_on_device;
    uint32_t ticket; /* of the kernel that takes jobs; 0 if there is none */
    bool has_served;
    uint64_t next_job;
    struct {
        const smipc_batch_flags_t *flags; /* NULL for none */
        uint64_t sequence;
    } holder[SMIPC_MAILBOX_JOBS]; /* the batch that last had each place */
} waiter_t;

/* A process has one waiting kernel at most: for the queue of its last batch, if that was small. */
static struct {
    smipc_gpu_context_t *context;
    smipc_queue_t *queue;
    bool is_expected;
    bool is_waiting;
    uint64_t wait_edge;     /* when the wait began, or the last one ended */
    unsigned quick_returns; /* a bit for each recent wait that followed another at once */
    uint64_t waits_to_skip;
    uint64_t next_skip;
} rank;

static void store(uint64_t *word, uint64_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

static waiter_t *open_waiter(void)
{
    waiter_t *waiter = rank.queue != NULL ? rank.queue->waiter : NULL;

    return waiter != NULL && waiter->ticket != 0 ? waiter : NULL;
}

/* Tells the kernel and the peers whether this rank is waiting. */
static void announce(void)
{
    const waiter_t *waiter = open_waiter();

    if (waiter != NULL && (waiter->mailbox->presence % 2 != 0) != rank.is_waiting) {
        store(&waiter->mailbox->presence, waiter->mailbox->presence + 1);
    }
    atomic_store_explicit(&smipc_segment.header->ranks[smipc_segment.self].has_waiter,
                          waiter != NULL && rank.is_waiting, memory_order_relaxed);
}

/* A launch costs microseconds, so kernels that end unused are launched ever more rarely. */
static void retire(waiter_t *waiter)
{
    waiter->ticket = 0;
    rank.waits_to_skip = waiter->has_served ? 0 : rank.next_skip;
    rank.next_skip =
        waiter->has_served ? 0 : smipc_min(2 * rank.next_skip + 1, smipc_tuning.waiter_backoff_max);
    announce();
}

static bool has_closed(const waiter_t *waiter)
{
    return __atomic_load_n(&waiter->mailbox->closed, __ATOMIC_RELAXED) == waiter->ticket;
}

/* A job clears the place after its own, and a stop may follow it. */
static bool has_room(const waiter_t *waiter)
{
    for (uint64_t number = waiter->next_job + 1; number <= waiter->next_job + 2; number++) {
        const size_t place = number % SMIPC_MAILBOX_JOBS;

        if (waiter->holder[place].flags != NULL &&
            atomic_load(&waiter->holder[place].flags->done) < waiter->holder[place].sequence) {
            return false;
        }
    }
    return true;
}

static smipc_job_t *take_place(waiter_t *waiter)
{
    smipc_job_t *job = &waiter->mailbox->job[waiter->next_job % SMIPC_MAILBOX_JOBS];
    uint64_t *next = (uint64_t *)&waiter->mailbox->job[(waiter->next_job + 1) % SMIPC_MAILBOX_JOBS];

    for (size_t i = 0; i < offsetof(smipc_job_t, unused) / sizeof(uint64_t); i++) {
        store(&next[i], 0);
    }
    atomic_thread_fence(memory_order_release);
    waiter->next_job++;
    return job;
}

void smipc_waiter_dismiss(smipc_queue_t *queue)
{
    if (queue->waiter != NULL && queue->waiter->ticket != 0) {
        store(&take_place(queue->waiter)->number, UINT64_MAX);
        retire(queue->waiter);
    }
}

void smipc_waiter_destroy(smipc_queue_t *queue)
{
    if (rank.queue == queue) {
        rank.queue = NULL;
        announce();
    }
    if (queue->waiter != NULL) {
        smipc_pool_put(queue->waiter->chunk);
        free(queue->waiter);
        queue->waiter = NULL;
    }
}

static bool create(smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    smipc_chunk_t *chunk = smipc_segment_get_chunk(sizeof(smipc_mailbox_t));
    const CUdeviceptr on_device = smipc_context_reach(context, chunk->address);

    if (on_device == 0) {
        smipc_pool_put(chunk);
        return false;
    }
    queue->waiter = smipc_allocate(sizeof(*queue->waiter));
    *queue->waiter = (waiter_t){
        .chunk = chunk,
        .mailbox = memset(smipc_segment_at(chunk->address), 0, sizeof(smipc_mailbox_t)),
        .mailbox_on_device = on_device,
        .next_job = 1,
    };
    return true;
}

static bool launch(smipc_gpu_context_t *context, smipc_queue_t *queue, uint64_t first_job)
{
    waiter_t *waiter = queue->waiter;
    const smipc_wait_t wait = {smipc_kernel_pass(context, queue),
                               waiter->mailbox_on_device,
                               first_job,
                               smipc_tuning.waiter_timeout,
                               smipc_tuning.waiter_linger,
                               smipc_tuning.waiter_lifetime};

    waiter->ticket = (uint32_t)wait.pass.ticket;
    announce(); /* first, so that a peer that arrives meanwhile launches no kernel of its own */
    smipc_counters.waiter_launches++;
    if (!smipc_kernel_launch(context, queue, smipc_wait_and_copy_kernel, 1, SMIPC_WAITER_THREADS,
                             &wait)) {
        retire(waiter);
        return false;
    }
    return true;
}

static bool fits(const smipc_batch_t *batch)
{
    const smipc_gpu_copy_t *copy = NULL;
    size_t count = 0;
    size_t bytes = 0;

    ucs_list_for_each(copy, &batch->copies, link)
    {
        bytes += copy->length;
        if (++count > SMIPC_JOB_RANGES || bytes > smipc_tuning.waiter_batch_max ||
            !smipc_gpu_copy_is_contiguous(copy) || copy->length == 0) {
            return false;
        }
    }
    return true;
}

/* Another thread's cudaDeviceSynchronize would wait for a kernel that this one keeps alive. */
static bool is_allowed(const smipc_gpu_context_t *context)
{
    return smipc_settings.waiting_kernel >=
               (smipc_runtime.is_single_threaded ? SMIPC_WAIT_IF_ALONE : SMIPC_WAIT_ALWAYS) &&
           context->allows_lingering_kernels && context->gates != 0 &&
           !smipc_owner_takes_turns(context);
}

void smipc_waiter_observe(smipc_gpu_context_t *context, const smipc_batch_t *batch)
{
    smipc_queue_t *queue = batch->queue;

    if (queue->route != SMIPC_ROUTE_SAME_GPU && queue->route != SMIPC_ROUTE_OTHER_GPU) {
        return;
    }
    queue = is_allowed(context) && fits(batch) ? queue : NULL;
    if (rank.queue != NULL && rank.queue != queue) {
        smipc_waiter_dismiss(rank.queue);
    }
    rank.context = context;
    rank.queue = queue;
}

bool smipc_waiter_can_take(const smipc_batch_t *batch)
{
    const waiter_t *waiter = open_waiter();

    return batch->queue == rank.queue && waiter != NULL && !has_closed(waiter) && has_room(waiter);
}

bool smipc_waiter_post(smipc_gpu_context_t *context, smipc_batch_t *batch)
{
    waiter_t *waiter = batch->queue->waiter;
    const uint64_t number = waiter->next_job;
    const smipc_signal_t signal = smipc_kernel_signal(batch);
    smipc_job_t *job = take_place(waiter);
    const smipc_gpu_copy_t *copy = NULL;
    size_t count = 0;

    store(&job->signal.flag, signal.flag);
    store(&job->signal.sequence, signal.sequence);
    store(&job->signal.scope, signal.scope);
    ucs_list_for_each(copy, &batch->copies, link)
    {
        store(&job->range[count].length, copy->length);
        store(&job->range[count].from, copy->from.origin + copy->from.position);
        store(&job->range[count++].to, copy->to.origin + copy->to.position);
    }
    store(&job->count, count);
    store(&job->number, number);
    waiter->holder[number % SMIPC_MAILBOX_JOBS].flags = batch->flags;
    waiter->holder[number % SMIPC_MAILBOX_JOBS].sequence = batch->sequence;
    waiter->has_served = true;
    smipc_counters.waiter_copies += count;

    /* A kernel that has closed meanwhile may have missed the job. Its successor will know. */
    atomic_thread_fence(memory_order_seq_cst);

    const bool is_posted = !has_closed(waiter) || launch(context, batch->queue, number);

    batch->ticket = waiter->ticket;
    return is_posted;
}

void smipc_waiter_expect(void)
{
    rank.is_expected = true;
}

void smipc_waiter_begin_wait(uint64_t now)
{
    if (rank.queue == NULL) {
        return;
    }
    if (!rank.is_waiting) {
        rank.is_waiting = true;
        rank.quick_returns =
            rank.quick_returns << 1 | (now - rank.wait_edge <= smipc_tuning.waiter_linger);
        rank.wait_edge = now;
        announce();
    }

    waiter_t *waiter = open_waiter();

    if (waiter != NULL && has_closed(waiter)) {
        retire(waiter);
    }
}

/* The last kernel may have gone unused because it has yet to find room. */
static bool is_stream_clear(smipc_queue_t *queue)
{
    return smipc_kernels_stuck(queue) == 0 &&
           (rank.next_skip == 0 || queue->kernels.handle == NULL ||
            smipc_cuda.cuStreamQuery(queue->kernels.handle) == CUDA_SUCCESS);
}

bool smipc_waiter_launch_if_due(uint64_t now)
{
    smipc_gpu_context_t *context = rank.context;
    smipc_queue_t *queue = rank.queue;

    if (queue == NULL || !rank.is_expected || open_waiter() != NULL ||
        smipc_list_has_items(&queue->launched) ||
        now < rank.wait_edge + smipc_tuning.waiter_delay) {
        return false;
    }
    rank.is_expected = false;
    if (rank.waits_to_skip != 0) {
        rank.waits_to_skip--;
        return false;
    }
    if (is_allowed(context) && smipc_context_is_alive(context) && smipc_gpu_push_context(context)) {
        if (is_stream_clear(queue) && (queue->waiter != NULL || create(context, queue))) {
            queue->waiter->has_served = false;
            (void)launch(context, queue, queue->waiter->next_job);
        }
        smipc_gpu_pop_context();
    }
    return true;
}

/* A program that goes from one blocking call straight into the next keeps its kernel. */
void smipc_waiter_end_wait(void)
{
    if (rank.is_waiting) {
        rank.is_waiting = rank.is_expected = false;
        rank.wait_edge = smipc_gpu_clock();
        if (rank.queue != NULL && (rank.quick_returns & RECENT_WAITS) == 0) {
            smipc_waiter_dismiss(rank.queue);
        }
        announce();
    }
}

bool smipc_waiter_is_ready(int local_rank, const smipc_buffer_t *buffer, size_t length)
{
    return buffer->layout == NULL && length <= smipc_tuning.waiter_batch_max &&
           atomic_load_explicit(&smipc_segment.header->ranks[local_rank].has_waiter,
                                memory_order_relaxed);
}
