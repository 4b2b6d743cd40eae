#include "config.h"

#include "stream/waits.h"

#include "stream/quick.h"
#include "util/counters.h"
#include "util/tuning.h"

enum {
    RESIDENTS_MAX = 32, /* blocks that saturate a link between GPUs */
    FEW_THREADS = 16 * SMIPC_EXCHANGE_THREADS,
    /* About what a GPU copies, and half of what one block does. */
    BYTES_PER_NS = 1000,
    BYTES_PER_NS_ALONE = 20
};

typedef smipc_stream_request_t request_t;

/* What a wait takes. Its kernel serves all the stream's requests, awaited or not. */
typedef struct wait {
    size_t sleeps;
    smipc_grid_t grid;
    bool is_captured;
    bool uses_loans;
    const smipc_stream_comm_t *team; /* of its reduction, or NULL */
    union {
        smipc_exchange_head_t head;
        smipc_steps_t steps;
        smipc_team_steps_t team_steps;
    };
} wait_t;

/* Sums over a wait's requests. */
typedef struct stock {
    size_t bytes;
    size_t tiles;
    size_t shared_sleeps;
    size_t unlikely_sleeps;
    size_t ports; /* and directions, from which those may come */
    unsigned sharers;
    bool sleeps;
    bool has_sends;
} stock_t;

static void count_in(const request_t *request, wait_t *wait, stock_t *stock)
{
    smipc_exchange_head_t *head = &wait->head;
    smipc_stream_peer_t *peer = request->peer;
    const size_t tile = request->reduces ? SMIPC_REDUCTION_TILE : SMIPC_EXCHANGE_TILE;

    head->is_first &= !request->is_launched;
    head->is_whole &= request->is_awaited && !request->is_launched;
    head->has_receives |= !request->is_send && (peer != NULL || request->has_any_source);
    head->has_any_source |= request->has_any_source;
    head->has_calls |= request->has_calls;
    wait->is_captured = request->is_captured;
    wait->uses_loans |= request->uses_loans;
    wait->sleeps += request->sleeps;
    if (request->length > SMIPC_WARP_COPY) {
        stock->bytes += request->length * (request->reduces ? 4 : 1);
        stock->tiles += smipc_divide_up(request->length, tile);
    }
    stock->shared_sleeps += request->shared_sleeps;
    stock->unlikely_sleeps += request->unlikely_sleeps;
    stock->sharers = (unsigned)smipc_max(stock->sharers, request->comm->sharers);
    stock->sleeps |= request->comm->sleeps;
    wait->team = request->reduces ? request->comm : wait->team;
    stock->has_sends |= request->is_send;
    if (request->shared_sleeps != 0 && (!request->is_send || request->is_fetched)) {
        stock->ports += peer == NULL || !peer->is_awaited[request->is_send] ? 1 : 0;
        if (peer != NULL) {
            peer->is_awaited[request->is_send] = true;
        }
    }
}

/* Marks the last of each port's new sends. */
static void hand_over(request_t *request, wait_t *wait)
{
    smipc_step_t *steps = &request->comm->stream->steps[request->first_step];
    smipc_stream_peer_t *peer = request->peer;

    if (peer != NULL && request->is_send && !request->is_launched) {
        smipc_step_t *send = &steps[request->step_count - 1];

        send->send.is_last = send->send.ordinal + 1 == peer->new_sends;
        peer->new_sends = send->send.is_last ? 0 : peer->new_sends;
        wait->head.has_new_sends = true;
    }
    if (peer != NULL) {
        peer->is_awaited[request->is_send] = false;
    }
    request->is_launched = true;
}

/* In an exchange, a peer brings the news for all the messages of a port at once. One wake may be
 * left over from the wait before. */
static size_t count_sleeps(const wait_t *wait, const stock_t *stock)
{
    const bool is_exchange = wait->head.is_whole && stock->has_sends && wait->head.has_receives;
    const size_t sleeps =
        wait->sleeps + (is_exchange ? stock->ports : stock->shared_sleeps) +
        (stock->unlikely_sleeps <= smipc_tuning.stream_spare_sleeps ? stock->unlikely_sleeps : 0);

    return stock->sleeps && sleeps != 0 && wait->head.mode != SMIPC_EXCHANGE_POKE ? sleeps + 1 : 0;
}

/* Blocks that poll may fill a GPU that many streams share, and keep off it the kernels that they
 * wait for. So each helper leaves after about the time that it would save, and only the leader
 * stays. */
static void count_blocks(const smipc_stream_t *stream, const stock_t *stock, wait_t *wait)
{
    const size_t processors = stream->gpu.multiprocessors;
    const size_t rivals = stock->sleeps ? 1 : smipc_max(stock->sharers, 1);
    const size_t most = smipc_max(2 * processors / (stock->sleeps ? 1 : smipc_max(rivals, 2)), 1);

    wait->grid = (smipc_grid_t){
        stock->bytes > SMIPC_LEADER_COPY ? (unsigned)smipc_min(1 + stock->tiles, most) : 1,
        SMIPC_EXCHANGE_THREADS};
    wait->head.residents =
        (uint16_t)(stock->sleeps ? most : smipc_min(processors / 2 / rivals, RESIDENTS_MAX));
    wait->head.helper_patience = (uint32_t)smipc_min(
        smipc_tuning.stream_helper_patience + stock->bytes / BYTES_PER_NS, SMIPC_WATCH_INTERVAL);
    wait->head.resident_patience =
        (uint32_t)smipc_min(SMIPC_WATCH_INTERVAL + stock->bytes / BYTES_PER_NS_ALONE, SMIPC_SECOND);
}

/* For a wait whose steps start with this launch and all end in it. Few blocks are in nobody's way,
 * and may poll for long. */
static void choose_way(const smipc_stream_t *stream, const stock_t *stock, wait_t *wait)
{
    smipc_exchange_head_t *head = &wait->head;
    const size_t rivals = stock->sleeps ? 1 : smipc_max(stock->sharers, 2);
    const size_t threads =
        (size_t)2 * SMIPC_EXCHANGE_THREADS * stream->gpu.multiprocessors / rivals;

    if (wait->team != NULL) {
        smipc_quick_plan_team(wait->team, stream->steps, &wait->team_steps, &wait->grid);
    } else if (smipc_quick_plan(stream->steps, threads, &wait->steps, &wait->grid)) {
        head->way = SMIPC_QUICK_MESSAGES;
    }

    const size_t polling = (size_t)wait->grid.blocks * wait->grid.threads;

    head->patience = polling <= FEW_THREADS ? SMIPC_QUICK_PATIENCE
                     : wait->grid.blocks <= (unsigned)head->count + RESIDENTS_MAX
                         ? SMIPC_QUICK_PATIENCE / 4
                         : 2 * head->helper_patience;
}

static void take_stock(smipc_stream_t *stream, smipc_exchange_mode_t mode, wait_t *wait)
{
    stock_t stock = {0};
    request_t *each = NULL;
    request_t *next = NULL;

    wait->head = stream->head;
    wait->head.count = (uint16_t)stream->step_count;
    wait->head.new_count = (uint16_t)stream->new_step_count;
    wait->head.mode = (uint8_t)mode;
    wait->head.is_first = wait->head.is_whole = true;
    ucs_list_for_each(each, &stream->requests, link)
    {
        count_in(each, wait, &stock);
    }
    ucs_list_for_each_safe(each, next, &stream->requests, link)
    {
        hand_over(each, wait);
        if (each->is_awaited) {
            smipc_steps_end(each);
        }
    }
    wait->sleeps = count_sleeps(wait, &stock);
    wait->head.mode = wait->sleeps != 0 ? SMIPC_EXCHANGE_SLEEP : wait->head.mode;
    count_blocks(stream, &stock, wait);
    if (wait->head.is_whole && !wait->head.has_calls && wait->head.count != 0) {
        choose_way(stream, &stock, wait);
    }
    stream->waits++;
}

static bool list_steps(smipc_stream_t *stream, wait_t *wait)
{
    if (wait->team == NULL && wait->head.count <= SMIPC_ARGUMENT_STEPS) {
        for (size_t i = 0; i < wait->head.count; i++) {
            wait->steps.step[i] = stream->steps[i];
        }
        return true;
    }

    smipc_graph_t *graph = wait->is_captured ? smipc_user_stream_graph(&stream->gpu) : NULL;

    return (graph != NULL || !wait->is_captured) &&
           smipc_lists_add(&stream->lists, stream->gpu.context, graph, stream->steps, &wait->head);
}

static bool enqueue_kernel(const smipc_stream_t *stream, const wait_t *wait)
{
    return wait->team != NULL ? smipc_launch_team(&stream->gpu, &wait->team_steps, wait->grid)
                              : smipc_launch_exchange(&stream->gpu, &wait->steps, wait->grid);
}

/* Where no kernel may poll, one is enqueued behind a semaphore for each time that the wait can have
 * to sleep. Those that are not needed find the semaphore raised and nothing to do. */
static bool enqueue_kernels(const smipc_stream_t *stream, wait_t *wait)
{
    const uint64_t semaphore = stream->head.watch + offsetof(smipc_stream_watch_t, semaphore);
    smipc_exchange_head_t *head = &wait->head;
    bool is_enqueued = enqueue_kernel(stream, wait);

    head->is_first = false;
    head->is_resumed = true;
    for (size_t left = wait->sleeps; left > 0 && is_enqueued; left--) {
        head->turn ^= 1;
        head->mode = left > 1 ? SMIPC_EXCHANGE_SLEEP : SMIPC_EXCHANGE_POLL;
        is_enqueued =
            smipc_user_stream_await(&stream->gpu, semaphore, 1) && enqueue_kernel(stream, wait);
    }
    return is_enqueued;
}

/* A failed stream's kernels do nothing, so they need not wait for a hold. A capture shows whether
 * anything else has come in between. */
static bool bypass_hold(const smipc_stream_t *stream)
{
    const smipc_capture_mark_t mark = smipc_user_stream_mark(&stream->gpu);

    return mark.node == NULL || mark.node != stream->hold.node ||
           mark.capture != stream->hold.capture || stream->before_hold.node == NULL ||
           smipc_user_stream_go_back(&stream->gpu, stream->before_hold);
}

/* A kernel that gives up has to end, so this keeps the program's later work from stale data. */
static bool enqueue_hold(smipc_stream_t *stream, bool is_captured)
{
    if (is_captured) {
        stream->before_hold = smipc_user_stream_mark(&stream->gpu);
    }

    const bool is_enqueued = smipc_user_stream_await(
        &stream->gpu, stream->head.watch + offsetof(smipc_stream_watch_t, failure), 0);

    if (is_captured) {
        stream->hold = smipc_user_stream_mark(&stream->gpu);
    }
    return is_enqueued;
}

/* Without the lock. */
static bool enqueue(smipc_stream_t *stream, wait_t *wait, const smipc_stream_reduction_t *reduction)
{
    const bool has_kernels = wait->head.count != 0 || wait->head.mode == SMIPC_EXCHANGE_POKE;
    const bool holds = smipc_tuning.stream_hold != 0 && wait->head.mode != SMIPC_EXCHANGE_POKE;

    /* A receive's sender may lend its buffer, or have made an ordinary call. */
    if (wait->uses_loans || wait->head.has_receives) {
        smipc_stream_callbacks.start_progress_thread();
    }
    return (!wait->is_captured || bypass_hold(stream)) &&
           (!has_kernels || enqueue_kernels(stream, wait)) &&
           (reduction == NULL || smipc_launch_reduction(&stream->gpu, reduction)) &&
           (!holds || enqueue_hold(stream, wait->is_captured));
}

static smipc_status_t launch(smipc_stream_t *stream, smipc_exchange_mode_t mode,
                             const smipc_stream_reduction_t *reduction)
{
    const bool has_failed = smipc_watch_failure(stream->watch) != SMIPC_FAILURE_NONE;
    wait_t wait = {.steps = {.head = {0}}};

    smipc_stream_tidy(stream);
    if (stream->step_count != 0 || mode == SMIPC_EXCHANGE_POKE) {
        take_stock(stream, mode, &wait);
        smipc_counters.stream_launches += 1 + wait.sleeps;
    } else {
        wait.head.mode = (uint8_t)mode;
    }
    smipc_counters.stream_launches += reduction != NULL ? 1 : 0;

    bool is_enqueued = !has_failed && list_steps(stream, &wait);

    smipc_stream_callbacks.unlock();
    is_enqueued = is_enqueued && enqueue(stream, &wait, reduction);
    smipc_stream_callbacks.lock();
    stream->step_count = stream->new_step_count = 0;
    if (!is_enqueued) {
        smipc_watch_fail(stream->watch, SMIPC_FAILURE_ENQUEUE);
    }
    return is_enqueued ? SMIPC_OK : has_failed ? SMIPC_PEER_FAILED : SMIPC_GPU_FAILED;
}

smipc_status_t smipc_requests_launch(smipc_stream_t *stream,
                                     const smipc_stream_reduction_t *reduction)
{
    if (stream->step_count == 0 && reduction == NULL) {
        return SMIPC_OK;
    }

    const smipc_status_t status = launch(stream, SMIPC_EXCHANGE_POLL, reduction);

    stream->poster = pthread_self();
    stream->next_poke = 0;
    if (smipc_loans_need_progress() || smipc_list_has_items(&smipc_loan_requests)) {
        smipc_stream_callbacks.unlock();
        smipc_stream_callbacks.progress();
        smipc_stream_callbacks.lock();
    }
    return status;
}

/* A kernel that is captured would not run now, and one behind another would only pile up. */
static bool can_poke(const smipc_stream_t *stream)
{
    const request_t *each = NULL;
    bool is_capturing = false;

    ucs_list_for_each(each, &stream->requests, link)
    {
        if (each->is_captured || each->is_awaited) {
            return false;
        }
    }
    return smipc_watch_failure(stream->watch) == SMIPC_FAILURE_NONE &&
           smipc_stream_has_receipt(stream, stream->poke_receipt) &&
           smipc_user_stream_is_capturing(&stream->gpu, &is_capturing) && !is_capturing;
}

static void poke(smipc_stream_t *stream)
{
    if (launch(stream, SMIPC_EXCHANGE_POKE, NULL) != SMIPC_OK) {
        return;
    }
    smipc_stream_callbacks.unlock();

    const bool is_enqueued = smipc_stream_ask_receipt(stream, &stream->poke_receipt);

    smipc_stream_callbacks.lock();
    if (!is_enqueued) {
        smipc_watch_fail(stream->watch, SMIPC_FAILURE_ENQUEUE);
    }
}

void smipc_requests_poke(void)
{
    const uint64_t now = smipc_now();
    smipc_stream_t *stream = NULL;

    ucs_list_for_each(stream, &smipc_pending_streams, pending_link)
    {
        if (pthread_equal(stream->poster, pthread_self()) == 0 || now < stream->next_poke) {
            continue;
        }

        const bool is_due = stream->next_poke != 0;

        stream->poke_interval =
            is_due ? smipc_min(2 * stream->poke_interval, smipc_tuning.stream_poke_interval)
                   : smipc_tuning.stream_poke_delay;
        stream->next_poke = now + stream->poke_interval;
        if (is_due && can_poke(stream)) {
            poke(stream);
            return; /* the list may have changed while the lock was dropped */
        }
    }
}

void smipc_requests_abandon(smipc_stream_comm_t *comm)
{
    request_t *each = NULL;
    request_t *next = NULL;

    ucs_list_for_each_safe(each, next, &comm->stream->requests, link)
    {
        if (each->comm == comm) {
            smipc_watch_fail(comm->stream->watch, SMIPC_FAILURE_ENQUEUE);
            smipc_steps_end(each);
        }
    }
}

void smipc_stream_tidy(smipc_stream_t *stream)
{
    const uint64_t staged = __atomic_load_n(&stream->watch->staged, __ATOMIC_RELAXED);

    /* The blocks of one launch may report out of order. */
    if (staged > stream->counted_staged) {
        smipc_counters.stream_staged += staged - stream->counted_staged;
        stream->counted_staged = staged;
    }
    smipc_lists_reap(&stream->lists);
}
