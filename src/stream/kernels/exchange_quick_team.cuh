/* The quick ways for a team's reductions. They speak the same protocols as the passes, which take
 * over if a rank is late or private. Each load that waits for another costs half a microsecond, and
 * so does each fence, so there are as few as can be. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_TEAM_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_TEAM_CUH

#include "stream/kernels/exchange_quick_parts.cuh"

enum : uint64_t {
    VERDICT_SHIFT = 2
};

/* What the leader of a reduction tells the other blocks. */
enum : uint8_t {
    LEAVE,
    HELP,
    REDUCE
};

/* A block's shared memory. The team's counts move on only once no block needs to read them. */
struct team_state {
    uint64_t reduction;
    uint64_t round;
    uint64_t tally;
    uint64_t piece;
    uint8_t verdict;
    bool is_stuck;
    bool is_late;
    bool is_unfinished;
    bool sleeps;
};

/* Each block has a chunk. The tally has a bit for each that is left. */
static __device__ __forceinline__ role sum_quickly(const smipc_team_steps_t &steps, sum_room &room,
                                                   team_state &state, head_start &start)
{
    const smipc_exchange_head_t &head = steps.head;
    const smipc_team_part_t &part = steps.plan.part;
    const uint64_t round = team_at(part.team).line_round + 1;
    const bool is_blocked = is_stuck(head);
    const uint64_t deadline = smipc_nanoseconds() + head.patience;
    bool has_all = false;

    load_chunk(part, blockIdx.x, room);
    if (threadIdx.x == 0) {
        room.is_incomplete = false;
    }
    if (!is_blocked) {
        send_chunk(part, round, blockIdx.x, room,
                   [&](uint32_t rank) { return steps.plan.team[rank]; });
    }
    __syncthreads();
    while (!is_blocked && !(has_all = receive_chunk(part, round, blockIdx.x, room)) &&
           smipc_nanoseconds() < deadline) {
        smipc_pause();
    }
    if (!has_all) {
        room.is_incomplete = true;
    }
    __syncthreads();

    const uint64_t own = room.is_incomplete ? 1 + ((uint64_t)1 << (LEFT_SHIFT + blockIdx.x)) : 1;
    const uint64_t tally =
        gridDim.x != 1 && is_last_thread() ? smipc_add(tally_of(head), own) + own : own;

    if (!room.is_incomplete) {
        sum_chunk(part, blockIdx.x, room);
    }
    if (is_last_thread() && (uint16_t)tally == gridDim.x) {
        smipc_store(tally_of(head), 0);
        smipc_store(FIELD(part.team, smipc_stream_team_t, line_round), round);
        start = {round, tally >> LEFT_SHIFT, POSTED};
        if (tally >> LEFT_SHIFT == 0) {
            sign_receipt(head);
        }
    }
    if (is_last_thread()) {
        state.tally = tally;
    }
    __syncthreads();
    if ((uint16_t)state.tally != gridDim.x || state.tally >> LEFT_SHIFT == 0) {
        return LEAVES;
    }
    smipc_full_fence(SMIPC_SCOPE_GPU);
    return LEADS_ALONE;
}

static __device__ __forceinline__ uint64_t &word_on(workbench &bench, uint32_t word)
{
    smipc_operand_t &operand = bench.operand[word / OPERAND_WORDS];

    return *reinterpret_cast<uint64_t *>(reinterpret_cast<char *>(&operand) +
                                         word % OPERAND_WORDS * sizeof(uint64_t));
}

/* For one thread. */
static __device__ __forceinline__ void count_round(const smipc_team_plan_t &plan,
                                                   const team_state &state)
{
    smipc_store(FIELD(plan.part.team, smipc_stream_team_t, reductions), state.reduction);
    smipc_store(FIELD(plan.part.team, smipc_stream_team_t, round), state.round);
}

/* For the whole leader. The bench has this rank's operand as each rank reaches it. */
static __device__ __forceinline__ void send_operands(const smipc_team_plan_t &plan,
                                                     workbench &bench, const team_state &state)
{
    FOR_OWN_PLACES(word, plan.part.size * OPERAND_WORDS)
    {
        const uint64_t team = plan.team[word / OPERAND_WORDS];

        smipc_store(operand_word(team, plan.part.rank * OPERAND_WORDS + word % OPERAND_WORDS),
                    word_on(bench, word) | parity_of(state.reduction));
        if (word % OPERAND_WORDS == 0 && plan.workers != 1) {
            smipc_store(ITEM(team, smipc_stream_team_t, arrived, plan.part.rank),
                        team_flag(state.round, false));
        }
    }
}

/* For the whole leader. Puts the operands of all ranks on the bench, unless one is late or private.
 * It ends with a barrier. */
static __device__ __forceinline__ void receive_operands(const smipc_team_steps_t &steps,
                                                        workbench &bench, team_state &state)
{
    const smipc_team_plan_t &plan = steps.plan;
    const uint64_t deadline = smipc_nanoseconds() + steps.head.patience / 2;
    const uint64_t expected = team_flag(state.round, false);

    FOR_OWN_PLACES(word, plan.part.size * OPERAND_WORDS)
    {
        const uint64_t arrived =
            ITEM(plan.part.team, smipc_stream_team_t, arrived, word / OPERAND_WORDS);

        for (;;) {
            const uint64_t flag = plan.workers != 1 ? smipc_peek(arrived) : expected;
            const uint64_t value =
                smipc_poll(operand_word(plan.part.team, word)) ^ parity_of(state.reduction);

            if (flag == expected && (value & PARITY) == 0) {
                word_on(bench, word) = value;
                break;
            }
            if (flag == team_flag(state.round, true) || never_polls(steps.head) ||
                smipc_nanoseconds() > deadline) {
                state.is_late = true;
                break;
            }
            smipc_pause();
        }
    }
    __syncthreads();
}

/* For the whole leader. Returns the verdict. */
static __device__ __forceinline__ uint8_t arrive(const smipc_team_steps_t &steps, workbench &bench,
                                                 team_state &state, head_start &start)
{
    const smipc_team_plan_t &plan = steps.plan;
    const uint32_t size = plan.part.size;

    send_operands(plan, bench, state);
    if (plan.is_staged && is_last_thread()) {
        count_staged(steps.head);
    }
    if (plan.workers == 1 || plan.wakes) {
        __syncthreads();
        if (threadIdx.x == 0 && plan.workers == 1) {
            state.tally = count_arrival(plan.team[0], size, plan.part.rank, false);
        } else if (threadIdx.x == 0) {
            wake_team(team_at(plan.part.team));
        }
        __syncthreads();
    }

    const uint64_t tally = state.tally;

    if (tally == size) {
        receive_operands(steps, bench, state);
    }

    const uint8_t verdict = tally < size ? LEAVE : tally == size && !state.is_late ? REDUCE : HELP;

    if (verdict != REDUCE && threadIdx.x == 0) {
        count_round(plan, state);
        start = {state.round, tally, POSTED};
    }
    return verdict;
}

/* For any other block. The verdict comes soon, since the leader is running and has little patience.
 * The operands are fetched meanwhile. */
static __device__ __forceinline__ uint8_t await_verdict(const smipc_team_steps_t &steps,
                                                        helper &own, team_state &state)
{
    const smipc_team_part_t &part = steps.plan.part;

    FOR_OWN_PLACES(word, part.size * OPERAND_WORDS)
    {
        for (;;) {
            const uint64_t verdict = smipc_peek(BOARD(steps.head, verdict));
            const uint64_t value =
                smipc_poll(operand_word(part.team, word)) ^ parity_of(state.reduction);
            const uint8_t kind = (uint8_t)(verdict % (1U << VERDICT_SHIFT));

            if (verdict >> VERDICT_SHIFT == (uint64_t)own.launch + 1 &&
                (kind != REDUCE || (value & PARITY) == 0)) {
                word_on(own.bench, word) = value;
                if (word == 0) {
                    state.verdict = kind;
                }
                break;
            }
            smipc_nap();
        }
    }
    __syncthreads();
    return state.verdict;
}

/* Returns whether this block is the last of the launch to end. */
static __device__ __forceinline__ bool reduce_slice(const smipc_team_steps_t &steps,
                                                    const workbench &bench, team_state &state)
{
    const smipc_exchange_head_t &head = steps.head;
    const smipc_byte_range_t slice = steps.plan.slice;
    const uint64_t pieces = FIELD(head.table, smipc_step_table_t, pieces);
    const uint64_t size = steps.plan.piece;
    const bool deals_more = gridDim.x * size < slice.length;

    for (uint64_t at = blockIdx.x * size; at < slice.length;) {
        reduce_piece(bench, slice.first + at, slice.first + least(at + size, slice.length));
        if (!deals_more) {
            break;
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            state.piece = gridDim.x + smipc_add(pieces, 1);
        }
        __syncthreads();
        at = state.piece * size;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        smipc_fence(gridDim.x != 1 ? SMIPC_SCOPE_GPU : SMIPC_SCOPE_NONE);
        state.tally = gridDim.x != 1 ? smipc_add(tally_of(head), 1) + 1 : 1;
    }
    __syncthreads();
    return state.tally == gridDim.x;
}

/* For the last block. */
static __device__ __forceinline__ void finish_slice(const smipc_team_steps_t &steps,
                                                    const team_state &state)
{
    const smipc_team_plan_t &plan = steps.plan;
    const uint32_t worker = plan.workers != 1 ? plan.part.rank : 0;

    FOR_OWN_PLACES(rank, plan.part.size)
    {
        smipc_publish(ITEM(plan.team[rank], smipc_stream_team_t, finished, worker),
                      team_flag(state.round, false), scope_for(plan.is_near));
    }
    if (plan.wakes) {
        __syncthreads();
    }
    if (is_last_thread()) {
        if (plan.wakes) {
            wake_team(team_at(plan.part.team));
        }
        smipc_store(tally_of(steps.head), 0);
        smipc_store(FIELD(steps.head.table, smipc_step_table_t, pieces), 0);
        count_round(plan, state);
    }
}

/* For one thread, where another rank is to do all. False if that has happened meanwhile. */
static __device__ __noinline__ bool sleep_until_finished(const smipc_exchange_head_t &head,
                                                         uint64_t flag, uint64_t round)
{
    lower_semaphore(head);

    const bool sleeps =
        tally_for_flag(smipc_peek(flag), round, 0) == 0 && smipc_peek(WATCH(head, failure)) == 0;

    sleeps ? leave_wait(head, ASLEEP_IN_QUICK_WAY) : smipc_store(WATCH(head, semaphore), 1);
    return sleeps;
}

/* For the one block that stays after the rank's own part. */
static __device__ __forceinline__ role await_result(const smipc_team_steps_t &steps,
                                                    team_state &state, head_start &start)
{
    const smipc_exchange_head_t &head = steps.head;
    const uint64_t flags = FIELD(steps.plan.part.team, smipc_stream_team_t, finished);
    const uint64_t deadline = smipc_nanoseconds() + head.patience / 2;

    FOR_OWN_PLACES(rank, steps.plan.workers)
    {
        while (smipc_poll(flags + rank * sizeof(uint64_t)) != team_flag(state.round, false)) {
            if (never_polls(head) || smipc_nanoseconds() > deadline) {
                state.is_unfinished = true;
                break;
            }
            smipc_pause();
        }
    }
    __syncthreads();
    if (!state.is_unfinished) {
        if (threadIdx.x == 0) {
            sign_receipt(head);
        }
        return LEAVES;
    }
    if (threadIdx.x == 0) {
        start = {state.round, 0, MOVING};
        state.sleeps = steps.plan.workers == 1 && head.mode == SMIPC_EXCHANGE_SLEEP &&
                       sleep_until_finished(head, flags, state.round);
    }
    __syncthreads();
    return state.sleeps ? LEAVES : LEADS_ALONE;
}

/* After a sleep. */
static __device__ __forceinline__ role resume_reduction(const smipc_team_steps_t &steps,
                                                        team_state &state, head_start &start)
{
    if (blockIdx.x != 0) {
        return LEAVES;
    }
    if (threadIdx.x == 0) {
        leave_wait(steps.head, AWAKE);
        state = {};
        state.round = team_at(steps.plan.part.team).round;
    }
    __syncthreads();
    return await_result(steps, state, start);
}

static __device__ __forceinline__ role reduce_quickly(const smipc_team_steps_t &steps,
                                                      team_state &state, helper &own,
                                                      head_start &start)
{
    const smipc_exchange_head_t &head = steps.head;
    const smipc_team_plan_t &plan = steps.plan;
    const uint32_t size = plan.part.size;
    bool is_ready = true;

    FOR_OWN_PLACES(word, 2 * size)
    {
        const auto &loan = plan.loan[word / 2];
        smipc_operand_t &operand = own.bench.operand[word / 2];

        (word % 2 == 0 ? operand.input : operand.output) =
            lent_address(head, word % 2 == 0 ? loan.input : loan.output, false);
        (word % 2 == 0 ? operand.first : operand.end) =
            word % 2 == 0 ? plan.part.first : plan.part.end;
    }
    if (is_last_thread()) {
        const uint64_t reductions = team_at(plan.part.team).reductions;
        const uint64_t round = team_at(plan.part.team).round;
        const bool is_blocked = is_stuck(head);

        take_ticket(head, gridDim.x, own);
        state = {reductions + 1, round + 1, size, 0, HELP, is_blocked, false, false, false};
        own.bench.ranks = size;
        own.bench.job.arithmetic = plan.part.arithmetic;
        start = {};
        if (own.ticket == 0) {
            leave_wait(head, AWAKE);
        }
    }
    __syncthreads();

    const bool leads = own.ticket == 0;

    for (uint32_t rank = 0; leads && rank < size; rank++) {
        is_ready &= is_lent(own.bench.operand[rank]);
    }
    __syncthreads();

    const uint8_t verdict = !leads                        ? await_verdict(steps, own, state)
                            : is_ready && !state.is_stuck ? arrive(steps, own.bench, state, start)
                                                          : (uint8_t)HELP;

    if (leads && gridDim.x != 1 && threadIdx.x == 0) {
        smipc_store(BOARD(head, verdict), ((uint64_t)own.launch + 1) << VERDICT_SHIFT | verdict);
    }
    if (verdict == HELP || (verdict == LEAVE && !leads)) {
        return leads ? LEADS : verdict == HELP ? HELPS : LEAVES;
    }
    if (verdict == REDUCE) {
        if (!reduce_slice(steps, own.bench, state)) {
            return LEAVES;
        }
        finish_slice(steps, state);
    }
    return await_result(steps, state, start);
}

#endif
