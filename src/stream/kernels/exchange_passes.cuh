/* A wait of any kind. It goes on in passes until its awaited steps are done, its stream has failed,
 * or it may sleep. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_PASSES_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_PASSES_CUH

#include "stream/kernels/exchange_copy.cuh"

#include <linux/futex.h>

enum verdict : uint8_t {
    GO_ON,
    FINISHED,
    ASLEEP,
    FAILED
};

struct idleness {
    uint64_t since;     /* the last news; 0 while there is some */
    uint64_t looked_at; /* the watch */
    bool has_announced; /* in the watch, that this launch polls */
    bool has_lowered_semaphore;
    bool has_touched_semaphore; /* in this launch */
};

/* A block's shared memory. */
template <uint32_t capacity> struct block_state {
    exchange work;
    claim own;
    idleness idle;
    verdict next;
    bool is_leader;
    uint16_t order[capacity];
    smipc_step_t step[capacity];
};

#define WATCH(head, name) FIELD((head).watch, smipc_stream_watch_t, name)

static __device__ __forceinline__ smipc_step_table_t &table_of(const smipc_exchange_head_t &head)
{
    return *smipc_global<smipc_step_table_t>(head.table);
}

static __device__ __noinline__ verdict fail(const smipc_exchange_head_t &head,
                                            smipc_failure_t cause)
{
    if (smipc_poll(WATCH(head, failure)) == 0) {
        smipc_store(WATCH(head, failure), SMIPC_FAILURE_WORD(cause));
        smipc_full_fence(SMIPC_SCOPE_SYSTEM); /* the stream's wait behind this kernel must see it */
    }
    table_of(head).has_failed = true;
    return FAILED;
}

static __device__ __forceinline__ verdict look_for_failure(const smipc_exchange_head_t &head)
{
    if (smipc_poll(WATCH(head, failure)) == 0) {
        return GO_ON;
    }
    table_of(head).has_failed = true;
    return FAILED;
}

/* No time ends a wait, since a process may be stopped, or a peer late, for as long as it likes. The
 * kernel announces itself first, so a process that ends either waits for it or is seen to end. */
static __device__ __noinline__ verdict look_at_watch(const smipc_exchange_head_t &head,
                                                     idleness &idle, uint64_t now)
{
    idle.looked_at = now;
    idle.has_announced = true;
    smipc_store(WATCH(head, polling_since), idle.since);
    smipc_full_fence(SMIPC_SCOPE_SYSTEM);
    return (smipc_poll(head.life) & FUTEX_OWNER_DIED) != 0 ? fail(head, SMIPC_FAILURE_ENDING)
                                                           : look_for_failure(head);
}

/* One more pass follows the lowering of the semaphore, so whoever brings news either is seen or
 * raises it. */
static __device__ __noinline__ verdict prepare_to_sleep(const smipc_exchange_head_t &head,
                                                        idleness &idle)
{
    if (idle.has_lowered_semaphore) {
        return ASLEEP;
    }
    idle.has_lowered_semaphore = idle.has_touched_semaphore = true;
    smipc_store(WATCH(head, semaphore), 0);
    smipc_store(WATCH(head, sleeps), smipc_nanoseconds());
    smipc_full_fence(SMIPC_SCOPE_SYSTEM);
    return look_for_failure(head);
}

static __device__ verdict judge(const exchange &work, idleness &idle)
{
    const smipc_exchange_head_t &head = work.head;

    if (!work.is_waiting && work.action_count <= SMIPC_EXCHANGE_ACTIONS) {
        return FINISHED;
    }
    if (work.has_news) {
        idle.since = 0;
        idle.has_lowered_semaphore = false;
        return GO_ON;
    }
    if (head.mode == SMIPC_EXCHANGE_SLEEP) {
        return prepare_to_sleep(head, idle);
    }

    const uint64_t now = smipc_nanoseconds();

    if (idle.since == 0) {
        idle.since = now;
        idle.looked_at = idle.looked_at != 0 ? idle.looked_at : now;
        if (head.is_resumed) {
            smipc_store(WATCH(head, overruns), smipc_poll(WATCH(head, overruns)) + 1);
        }
    } else {
        smipc_pause();
    }
    return now - idle.looked_at > SMIPC_WATCH_INTERVAL ? look_at_watch(head, idle, now) : GO_ON;
}

static __device__ void commit(exchange &work, uint32_t count)
{
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
        const smipc_action_t &action = work.action[i];

        if (action.scope != SMIPC_SCOPE_NONE) {
            smipc_publish(action.signal, action.value, action.scope);
        } else if (action.signal != 0) {
            smipc_store(action.signal, action.value);
        }
        if (action.ends_step) {
            work.step[action.step].phase = DONE;
        }
    }
    if (work.wakes) {
        __syncthreads();
        for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
            if (work.action[i].wakes) {
                const smipc_step_t &step = work.step[work.action[i].step];
                const uint64_t envelopes = FIELD(port_of(step).peer, smipc_port_t, envelope);

                wake_peer(step.other, work.action[i].signal >= envelopes, step.tag);
            }
        }
    }
}

static __device__ void run_passes(exchange &work, claim &own, idleness &idle, verdict &next)
{
    const uint32_t warps = (blockDim.x + WARP_THREADS - 1) / WARP_THREADS;

    while (next == GO_ON) {
        for (uint32_t scheduler = threadIdx.x / WARP_THREADS;
             threadIdx.x % WARP_THREADS == 0 && scheduler < SMIPC_EXCHANGE_SCHEDULERS;
             scheduler += warps) {
            schedule(work, scheduler);
        }
        __syncthreads();

        const uint32_t count = (uint32_t)least(work.action_count, SMIPC_EXCHANGE_ACTIONS);

        if (count != 0) {
            copy_actions(work, count, own);
            __syncthreads();
            commit(work, count);
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            next = judge(work, idle);
            work.action_count = 0;
            work.has_news = work.is_waiting = work.wakes = false;
        }
        __syncthreads();
    }
}

/* For the whole block, from its last thread down, since the first may be waiting for a load. */
static __device__ void copy_steps(smipc_step_t *to, const smipc_step_t *from, uint32_t count)
{
    const uint32_t words = count * (uint32_t)(sizeof(smipc_step_t) / sizeof(uint64_t));

    for (uint32_t i = blockDim.x - 1 - threadIdx.x; i < words; i += blockDim.x) {
        reinterpret_cast<uint64_t *>(to)[i] = reinterpret_cast<const uint64_t *>(from)[i];
    }
}

/* One thread sets a wait up, and keeps the table. */

static __device__ __noinline__ void add_to_table(exchange &work, const smipc_step_t *steps)
{
    smipc_step_table_t &table = table_of(work.head);
    uint32_t count = table.count;

    for (uint32_t i = 0; i < work.head.count; i++) {
        if (steps[i].kind == SMIPC_STEP_AWAIT) {
            table.step[steps[i].index].is_awaited = true;
        } else {
            table.step[steps[i].index] = steps[i];
            table.order[count++] = steps[i].index;
        }
    }
    work.count = table.count = count;
    work.step = table.step;
    work.order = table.order;
}

static __device__ __noinline__ void drop_awaited(const exchange &work)
{
    uint32_t kept = 0;

    for (uint32_t at = 0; at < work.count; at++) {
        if (!work.step[work.order[at]].is_awaited) {
            work.order[kept++] = work.order[at];
        }
    }
    table_of(work.head).count = kept;
}

template <uint32_t capacity>
static __device__ void begin(const smipc_exchange_head_t &head, uint32_t blocks,
                             block_state<capacity> &state)
{
    const smipc_step_table_t &table = table_of(head);
    const bool is_empty = table.count == 0;

    state.next = table.has_failed || (head.is_resumed && !table.is_asleep) ? FINISHED : GO_ON;
    state.work.head = head;
    state.work.step = state.step;
    state.work.order = state.order;
    state.work.count = head.count;
    state.work.blocks = blocks;
    state.work.action_count = 0;
    state.work.has_news = state.work.is_waiting = state.work.wakes = false;
    state.own.tile = NO_TILE;
    state.idle = {};
    state.is_leader = blocks == 1 || count_up(FIELD(board_of(head), smipc_board_t, arrived)) == 0;
    if (state.is_leader && head.is_first && !is_empty) {
        state.next = fail(state.work.head, SMIPC_FAILURE_OVERLAP);
    }
}

template <uint32_t capacity> static __device__ void lead(block_state<capacity> &state)
{
    exchange &work = state.work;
    smipc_step_table_t &table = table_of(work.head);

    if (!work.head.is_whole && threadIdx.x == 0) {
        add_to_table(work, state.step);
    }
    __syncthreads();
    if (work.head.mode == SMIPC_EXCHANGE_LOAD) {
        return;
    }
    run_passes(work, state.own, state.idle, state.next);
    if (state.next == ASLEEP && work.head.is_whole) {
        copy_steps(table.step, state.step, work.count);
    }
    if (threadIdx.x == 0) {
        table.is_asleep = state.next == ASLEEP;
        if (state.next != ASLEEP && state.idle.has_touched_semaphore) {
            smipc_store(WATCH(work.head, semaphore), 1);
        }
        if (state.next != ASLEEP && !work.head.is_whole) {
            drop_awaited(work);
        }
    }
}

/* The steps are being put into `state`. */
template <uint32_t capacity>
static __device__ void run_wait(const smipc_exchange_head_t &head, uint32_t blocks,
                                block_state<capacity> &state)
{
    for (uint32_t i = threadIdx.x; i < capacity; i += blockDim.x) {
        state.order[i] = (uint16_t)i;
    }
    if (threadIdx.x == 0) {
        begin(head, blocks, state);
    }
    __syncthreads();
    if (!state.is_leader) {
        help(state.work.head, state.own);
    } else if (state.next == GO_ON) {
        lead(state);
    }
    /* The last block to end takes back the leader's announcement. */
    if (threadIdx.x == 0 &&
        (blocks > 1 ? leave_board(state.work.head, state.is_leader) : state.idle.has_announced)) {
        smipc_store(WATCH(state.work.head, polling_since), 0);
    }
}

/* With several blocks the leader may end the wait before another has looked, which must then still
 * sign off at the board. So only a single block leaves early. */
template <uint32_t capacity, typename List> static __device__ void exchange_list(const List &list)
{
    __shared__ block_state<capacity> state;
    const smipc_step_table_t &table = table_of(list.head);

    if (list.head.is_resumed && gridDim.x == 1 && !table.is_asleep) {
        return;
    }
    copy_steps(state.step, list.head.is_resumed ? table.step : list.step, list.head.count);
    run_wait(list.head, gridDim.x, state);
}

#endif
