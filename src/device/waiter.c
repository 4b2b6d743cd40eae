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
    RECENT_WAITS = 0xf,
    SECTOR = 32 /* what the GPU moves for a word that lies apart */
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
    size_t requests; /* on device buffers, and incomplete */
    bool is_expected;
    bool is_waiting;
    uint64_t wait_edge; /* when the wait began, or the last one ended */
    uint64_t not_before;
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

/* A job clears the last place that the kernel may fetch along with the next job. A stop may follow.
 */
static bool has_room(const waiter_t *waiter)
{
    const uint64_t cleared = waiter->next_job + SMIPC_JOBS_AT_ONCE;

    for (uint64_t number = cleared; number <= cleared + 1; number++) {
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
    const size_t cleared = (waiter->next_job + SMIPC_JOBS_AT_ONCE) % SMIPC_MAILBOX_JOBS;
    uint64_t *words = (uint64_t *)&waiter->mailbox->job[cleared];

    for (size_t i = 0; i < offsetof(smipc_job_t, unused) / sizeof(uint64_t); i++) {
        store(&words[i], 0);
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

static bool has_rows(const smipc_shape_t *shape)
{
    return shape->roots == 0 &&
           (shape->levels == 0 ||
            (shape->levels == 1 && shape->level[0].unit <= UINT32_MAX &&
             shape->level[0].stride > 0 && shape->level[0].stride <= UINT32_MAX));
}

/* No word of a job may be zero, so adjacent bytes get a stride too. */
static smipc_rows_t rows_of(const smipc_view_t *view)
{
    const smipc_level_t *level = &view->shape.level[0];

    return view->shape.levels == 0
               ? (smipc_rows_t){view->origin + view->position, 0, sizeof(uint64_t)}
               : (smipc_rows_t){view->origin, (uint32_t)level->unit, (uint32_t)level->stride};
}

static smipc_job_range_t range_of(const smipc_gpu_copy_t *copy)
{
    return (smipc_job_range_t){copy->length, rows_of(&copy->from), rows_of(&copy->to)};
}

/* As many adjacent bytes as take the kernel equally long. */
static size_t weight_of(const smipc_shape_t *shape, size_t length)
{
    return shape->levels == 0 || shape->level[0].unit >= SECTOR
               ? length
               : length / shape->level[0].unit * SECTOR;
}

static bool has_range(const smipc_gpu_copy_t *copy)
{
    if (smipc_gpu_copy_is_contiguous(copy)) {
        return copy->length != 0;
    }
    if (copy->reduction != NULL || !has_rows(&copy->from.shape) || !has_rows(&copy->to.shape) ||
        copy->length == 0 || copy->from.position != 0 || copy->to.position != 0) {
        return false;
    }

    const smipc_job_range_t range = range_of(copy);

    return SMIPC_RANGE_ALIGNMENTS(range) % sizeof(uint32_t) == 0;
}

static bool fits(const smipc_batch_t *batch)
{
    const smipc_gpu_copy_t *copy = NULL;
    size_t count = 0;
    size_t weight = 0;

    ucs_list_for_each(copy, &batch->copies, link)
    {
        if (++count > SMIPC_JOB_RANGES || !has_range(copy)) {
            return false;
        }
        weight += smipc_max(weight_of(&copy->from.shape, copy->length),
                            weight_of(&copy->to.shape, copy->length));
    }
    return weight <= smipc_tuning.waiter_batch_max;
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

static void store_range(smipc_job_range_t *place, smipc_job_range_t range)
{
    uint64_t words[sizeof(range) / sizeof(uint64_t)];

    memcpy(words, &range, sizeof(range));
    for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++) {
        store((uint64_t *)place + i, words[i]);
    }
}

/* A program that goes from one blocking call straight into the next keeps its kernel. */
static bool stays_in_mpi(void)
{
    return (rank.quick_returns & RECENT_WAITS) != 0;
}

static size_t copies_launched(const smipc_queue_t *queue)
{
    const smipc_batch_t *batch = NULL;
    size_t count = 0;

    ucs_list_for_each(batch, &queue->launched, link)
    {
        count += ucs_list_length((ucs_list_link_t *)&batch->copies);
    }
    return count;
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
        store_range(&job->range[count++], range_of(copy));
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
    /* It then ends with its last copy, as any kernel would, and holds up nothing. */
    if (!stays_in_mpi() && copies_launched(batch->queue) >= rank.requests) {
        smipc_waiter_dismiss(batch->queue);
        rank.is_expected = false;
    }
    return is_posted;
}

void smipc_waiter_expect(void)
{
    rank.requests++;
    rank.is_expected = true;
}

void smipc_waiter_forget(void)
{
    SMIPC_ASSERT(rank.requests > 0);
    rank.requests--;
}

void smipc_waiter_postpone(uint64_t now)
{
    rank.not_before = now + smipc_tuning.waiter_delay;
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
        rank.not_before = 0;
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

    if (queue == NULL || !rank.is_expected || rank.requests == 0 || open_waiter() != NULL ||
        smipc_list_has_items(&queue->launched) || now < rank.not_before) {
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

void smipc_waiter_end_wait(void)
{
    if (rank.is_waiting) {
        rank.is_waiting = rank.is_expected = false;
        rank.wait_edge = smipc_gpu_clock();
        if (rank.queue != NULL && !stays_in_mpi()) {
            smipc_waiter_dismiss(rank.queue);
        }
        announce();
    }
}

bool smipc_waiter_is_ready(int local_rank, const smipc_shape_t *one, const smipc_shape_t *other,
                           size_t length)
{
    return has_rows(one) && has_rows(other) &&
           smipc_max(weight_of(one, length), weight_of(other, length)) <=
               smipc_tuning.waiter_batch_max &&
           atomic_load_explicit(&smipc_segment.header->ranks[local_rank].has_waiter,
                                memory_order_relaxed);
}
