/* A wait of any kind. It goes on in passes until its awaited steps are done, its stream has failed,
 * or it may sleep. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_PASSES_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_PASSES_CUH

#include "stream/kernels/exchange_board.cuh"
#include "stream/kernels/exchange_idle.cuh"
#include "stream/kernels/exchange_steps.cuh"
#include "stream/kernels/exchange_sums.cuh"

/* What a block does. */
enum role : uint8_t {
    TRIES_QUICK_WAY,
    BEGINS_PASSES, /* as the leader or a helper, as does the next */
    RESUMES_PASSES,
    /* After a quick way. */
    LEAVES,
    HELPS,
    LEADS,
    LEADS_ALONE
};

/* How far a quick way has taken a message. */
enum : uint8_t {
    IS_DONE,
    IS_UNTOUCHED,
    IS_MISSING, /* a receive's envelope */
    IS_OFFERED
};

/* How far one has taken a reduction. */
struct head_start {
    uint64_t number;
    uint64_t envelope;
    uint8_t phase;
};

/* A block's shared memory. */
struct block_state {
    exchange work;
    helper own;
    head_start start;
    idleness idle;
    verdict next;
};

/* The leader's room for a short wait. */
template <uint32_t tasks, uint32_t places> struct task_room {
    smipc_task_t task[tasks];
    uint64_t key[places];
    uint64_t seen[places];
};

/* For one thread, once no launch of the wait will read its list again. */
static __device__ __forceinline__ void sign_receipt(const smipc_exchange_head_t &head)
{
    if (head.receipt != 0) {
        smipc_store(head.receipt, 1);
    }
}

/* What every block of the launch begins with. */
static __device__ __forceinline__ role first_role(const smipc_exchange_head_t &head)
{
    if (!head.is_resumed) {
        return head.way == SMIPC_IN_PASSES ? BEGINS_PASSES : TRIES_QUICK_WAY;
    }

    const uint8_t sleep = smipc_global<const smipc_step_table_t>(head.table)->sleep[head.turn];

    if (sleep == AWAKE && blockIdx.x == 0 && threadIdx.x == 0) {
        leave_wait(head, AWAKE);
    }
    return sleep == AWAKE ? LEAVES : sleep == ASLEEP_IN_PASSES ? RESUMES_PASSES : TRIES_QUICK_WAY;
}

static __device__ __forceinline__ bool may_need_helpers(const smipc_task_t &task)
{
    const smipc_step_t &step = task.step;

    if (step.kind == SMIPC_STEP_REDUCE && task.phase == MOVING) {
        return step.reduce.is_private || task.envelope >> PRIVATE_SHIFT != 0;
    }
    return step.length > SMIPC_WARP_COPY && step.kind != SMIPC_STEP_CALL &&
           step.kind != SMIPC_STEP_SUM && task.phase != OFFERED && task.phase != ENDING;
}

static __device__ void advance(exchange &work, smipc_task_t &task)
{
    if (task.step.kind == SMIPC_STEP_CALL) {
        advance_call(work, task);
    } else if (task.step.kind == SMIPC_STEP_RECEIVE) {
        advance_receive(work, task);
    } else if (task.step.kind != SMIPC_STEP_SUM && (task.phase != NEW || is_ready(work, task))) {
        task.step.kind == SMIPC_STEP_SEND     ? advance_send(work, task)
        : task.step.kind == SMIPC_STEP_REDUCE ? advance_reduction(work, task)
                                              : copy_locally(work, task);
    }
    if (task.action.is_due && task.action.length != 0) {
        list_action(work, task);
    }
    if (task.step.is_awaited && task.phase != ENDING) {
        work.pass.is_waiting = true;
    }
    if (may_need_helpers(task)) {
        work.pass.needs_helpers = true;
    }
}

static __device__ void commit(smipc_task_t &task)
{
    const smipc_action_t &action = task.action;

    if (action.scope != SMIPC_SCOPE_NONE) {
        smipc_publish(action.signal, action.value, action.scope);
    } else if (action.signal != 0) {
        smipc_store(action.signal, action.value);
    }
    if (action.news >= NEWS_OF_ARRIVAL) {
        tell_team(task);
    } else if (action.news != NO_NEWS) {
        wake_peer(task.step.other, action.news == NEWS_FOR_RECEIVE, task.step.tag);
    }
    if (task.phase == ENDING && task.uses_inbox) {
        leave_inbox(task);
    }
    task.phase = task.phase == ENDING ? (uint8_t)DONE : task.phase;
    task.action.is_due = false;
}

static __device__ __noinline__ void list_patterns(const exchange &work)
{
    FOR_OWN_PLACES(at, work.count)
    {
        const smipc_task_t &task = task_at(work, at);

        list_pattern(work.head, at, work.count,
                     is_posted_receive(task) && task.step.is_awaited ? pattern_of(task.step) : 0);
    }
}

template <bool reduces> static __device__ void run_passes(block_state &state, sum_room *sums)
{
    exchange &work = state.work;

    while (state.next == GO_ON) {
        if (work.matches) {
            match(work);
        }
        if (work.starts_calls) {
            start_calls(work);
        }
        if (work.lists_patterns) {
            list_patterns(work);
        }
        if constexpr (reduces) {
            if (work.sum != SMIPC_NO_STEP) {
                advance_sum(work, *sums);
            }
        }
        FOR_OWN_PLACES(at, work.count)
        {
            if (task_at(work, at).phase != DONE) {
                advance(work, task_at(work, at));
            }
        }
        __syncthreads();
        if (work.pass.has_news) {
            do_actions<reduces>(work, state.own);
            FOR_OWN_PLACES(at, work.count)
            {
                if (task_at(work, at).action.is_due) {
                    commit(task_at(work, at));
                }
            }
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            if (!work.pass.needs_helpers) {
                dismiss_helpers(work, state.own);
            }

            const uint64_t looked_at = state.idle.looked_at;

            state.next = judge(work, state.idle);
            work.lists_patterns = state.idle.has_lowered_semaphore ||
                                  (state.idle.has_announced && state.idle.looked_at != looked_at);
            work.matches = work.pass.has_receives;
            work.starts_calls = work.pass.has_calls;
            work.pass = {};
        }
        __syncthreads();
    }
}

/* For the whole block. */
static __device__ void copy_words_of(void *to, const void *from, uint32_t size)
{
    FOR_OWN_PLACES(at, size / sizeof(uint64_t))
    {
        static_cast<uint64_t *>(to)[at] = static_cast<const uint64_t *>(from)[at];
    }
}

/* Makes tasks of the launch's steps, word by word, since they may lie across the bus. */
static __device__ void copy_steps(exchange &work, const smipc_step_t *steps)
{
    const uint32_t step_words = sizeof(smipc_step_t) / sizeof(uint64_t);
    const uint32_t task_words = sizeof(smipc_task_t) / sizeof(uint64_t);
    const bool is_whole = work.head.is_whole;

    FOR_OWN_PLACES(at, is_whole ? 0 : work.head.count)
    {
        const smipc_step_t &step = steps[at];

        work.seen[at] = step.kind != SMIPC_STEP_AWAIT ? step.index : (uint16_t)SMIPC_NO_STEP;
        if (step.kind == SMIPC_STEP_AWAIT) {
            work.task[step.index].step.is_awaited = true;
        } else {
            work.order[work.count - work.head.new_count + step.place] = step.index;
        }
    }
    if (!is_whole) {
        __syncthreads();
    }
#pragma unroll 4
    FOR_OWN_PLACES(at, work.head.count * task_words)
    {
        const uint32_t item = at / task_words;
        const uint32_t word = at % task_words;
        const uint64_t index = is_whole ? item : work.seen[item];

        if (index != SMIPC_NO_STEP) {
            reinterpret_cast<uint64_t *>(&work.task[index])[word] =
                word < step_words ? reinterpret_cast<const uint64_t *>(&steps[item])[word] : 0;
        }
    }
    __syncthreads();
}

static __device__ __forceinline__ void take_up(exchange &work, const head_start &start,
                                               smipc_task_t &task)
{
    smipc_step_t &step = task.step;
    uint8_t progress = IS_UNTOUCHED;

    if (work.head.way == SMIPC_QUICK_MESSAGES) {
        progress = table_of(work.head).progress[step.index];
        table_of(work.head).progress[step.index] = IS_DONE;
    }
    if (step.kind == SMIPC_STEP_SEND) {
        task.phase = progress == IS_DONE ? DONE : progress == IS_OFFERED ? OFFERED : NEW;
        number_send(task);
    } else if (step.kind == SMIPC_STEP_RECEIVE) {
        /* It is matched again, to the same envelope as before. */
        task.is_delivered = progress == IS_DONE;
        task.phase = POSTED;
    } else if (step.kind == SMIPC_STEP_REDUCE || step.kind == SMIPC_STEP_SUM) {
        task.number = start.number;
        task.envelope = start.envelope;
        task.phase = start.phase;
        if (step.kind == SMIPC_STEP_REDUCE && start.phase == NEW) {
            work.parity = parity_of(++smipc_global<smipc_stream_team_t>(step.other)->reductions);
        }
    }
}

static __device__ void load(exchange &work, const head_start &start, const smipc_step_t *steps)
{
    const uint32_t first = work.count - work.head.new_count;

    copy_steps(work, steps);
    FOR_OWN_PLACES(at, work.head.new_count)
    {
        take_up(work, start, task_at(work, first + at));
    }
    __syncthreads();
    FOR_OWN_PLACES(at, work.head.new_count)
    {
        smipc_task_t &task = task_at(work, first + at);

        if (task.step.kind == SMIPC_STEP_SEND) {
            count_send(task);
        } else if (task.step.kind == SMIPC_STEP_JOIN) {
            if (start.phase == NEW) {
                join(work, task);
            }
            task.phase = DONE;
        } else if (task.step.kind == SMIPC_STEP_SUM) {
            work.sum = task.step.index;
        }
    }
    __syncthreads();
}

/* For the whole block. */
static __device__ __noinline__ void drop_awaited(exchange &work)
{
    FOR_OWN_PLACES(at, work.count)
    {
        work.key[at] = task_at(work, at).step.is_awaited ? 0 : 1U + work.order[at];
    }
    __syncthreads();
    FOR_OWN_PLACES(at, work.count)
    {
        uint32_t kept = 0;

        for (uint32_t before = 0; before < at; before++) {
            kept += work.key[before] != 0 ? 1 : 0;
        }
        if (work.key[at] != 0) {
            work.order[kept++] = (uint16_t)(work.key[at] - 1);
        }
        if (at == work.count - 1) {
            table_of(work.head).count = kept;
        }
    }
}

/* For one thread. What does not fit the room is kept in the table. */
template <uint32_t tasks, uint32_t places>
static __device__ __forceinline__ void begin(const smipc_exchange_head_t &head, role part,
                                             block_state &state, task_room<tasks, places> &room)
{
    smipc_step_table_t &table = table_of(head);
    const uint32_t kept = table.count;
    const bool is_over = table.has_failed;
    const bool resumes = part == RESUMES_PASSES;
    exchange &work = state.work;

    if (part < LEAVES) {
        take_ticket(head, gridDim.x, state.own);
        state.start = {};
    } else {
        state.own.ticket = part == HELPS ? 1 : 0;
    }
    state.next = is_over ? FINISHED : GO_ON;
    if (is_over) {
        return;
    }
    work = {};
    work.head = head;
    if (resumes) {
        work.head.way = SMIPC_IN_PASSES;
        work.head.has_new_sends = false;
        work.head.new_count = 0;
    }
    work.count = head.is_whole ? head.count : kept + work.head.new_count;
    work.task = head.is_whole && !resumes && head.count <= tasks ? room.task : table.task;
    work.order = head.is_whole ? nullptr : table.order;
    work.key = work.count <= places && head.count <= places ? room.key : table.key;
    work.seen = work.key == room.key ? room.seen : table.seen;
    work.has_helpers = gridDim.x != 1 && part != LEADS_ALONE;
    work.sum = SMIPC_NO_STEP;
    /* The envelopes leave before a large copy can hold them up. */
    work.matches = !work.head.has_new_sends && head.has_receives;
    work.pass.has_news = work.head.has_new_sends;
    work.starts_calls = head.has_calls;
    state.idle = {};
    if (state.own.ticket == 0 && head.is_first && kept != 0) {
        state.next = fail(work.head, SMIPC_FAILURE_OVERLAP);
    }
}

/* For the whole leader, after its passes. */
static __device__ void put_away(block_state &state)
{
    exchange &work = state.work;
    smipc_step_table_t &table = table_of(work.head);

    if (state.next == ASLEEP && work.task != table.task) {
        copy_words_of(table.task, work.task, work.count * sizeof(smipc_task_t));
    }
    if (state.next != ASLEEP && !work.head.is_whole) {
        drop_awaited(work);
    }
    if (threadIdx.x != 0) {
        return;
    }
    if (state.next == ASLEEP && !work.head.is_whole) {
        table.count = work.count;
    }
    leave_wait(work.head, state.next == ASLEEP ? ASLEEP_IN_PASSES : AWAKE);
    if (state.next != ASLEEP && state.idle.has_touched_semaphore) {
        smipc_store(WATCH(work.head, semaphore), 1);
    }
    if (work.staged != 0) {
        smipc_store(WATCH(work.head, staged), table.staged += work.staged);
    }
}

/* For one thread of the leader. It takes its announcement back once it is the last block. */
static __device__ void sign_off(block_state &state)
{
    dismiss_helpers(state.work, state.own);
    if (state.idle.has_announced) {
        while (smipc_poll(BOARD(state.work.head, present)) != 0) {
            smipc_nap();
        }
        smipc_store(WATCH(state.work.head, polling_since), 0);
    }
}

/* Every block sees by itself that the stream has failed. */
template <bool reduces, typename Room>
static __device__ __noinline__ void run_wait(const smipc_exchange_head_t &head,
                                             const smipc_step_t *steps, role part,
                                             block_state &state, Room &room, sum_room *sums)
{
    __syncthreads();
    if (threadIdx.x == 0) {
        begin(head, part, state, room);
    }
    __syncthreads();
    if (state.next == FINISHED) {
        return;
    }
    if (state.own.ticket != 0) {
        return help<reduces>(state.work.head, state.own);
    }
    if (state.next == GO_ON) {
        if (part != RESUMES_PASSES) {
            load(state.work, state.start,
                 head.list != 0 ? smipc_global<const smipc_step_t>(head.list) : steps);
        }
        if (threadIdx.x == 0 && part != RESUMES_PASSES) {
            sign_receipt(head);
        }
        run_passes<reduces>(state, sums);
        put_away(state);
    }
    if (threadIdx.x == 0) {
        sign_off(state);
    }
}

#endif
