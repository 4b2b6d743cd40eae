/* The quick ways for a team's reductions. They speak the same protocols as the passes, which take
 * over if a rank is late or private. The launch has a step that joins each rank, in their order,
 * and then the reduction's. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_TEAM_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_TEAM_CUH

#include "stream/kernels/exchange_quick.cuh"

enum : uint64_t {
    QUICK_PIECE = 256 * SMIPC_REDUCE_GRAIN,
    VERDICT_SHIFT = 2
};

/* What the leader of a reduction tells the other blocks. */
enum : uint8_t {
    LEAVE,
    HELP,
    REDUCE
};

/* Each block has a chunk. The tally has a bit for each that is left. */
static __device__ __forceinline__ role sum_quickly(const smipc_steps_t &steps, sum_room &room,
                                                   quick_state &state, head_start &start)
{
    const smipc_exchange_head_t &head = steps.head;
    const smipc_step_t &step = steps.step[head.count - 1];
    const uint64_t round = team_at(step.other).line_round + 1;
    const bool is_blocked = is_stuck(head);
    const uint64_t deadline = smipc_nanoseconds() + head.patience;
    bool has_all = false;

    load_chunk(step, blockIdx.x, room);
    if (threadIdx.x == 0) {
        room.is_incomplete = false;
    }
    if (!is_blocked) {
        send_chunk(step, round, blockIdx.x, room,
                   [&](uint32_t rank) { return steps.step[rank].peer; });
    }
    __syncthreads();
    while (!is_blocked && !(has_all = receive_chunk(step, round, blockIdx.x, room)) &&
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
        sum_chunk(step, steps.step[0], blockIdx.x, room);
    }
    if (is_last_thread() && (uint16_t)tally == gridDim.x) {
        smipc_store(tally_of(head), 0);
        smipc_store(FIELD(step.other, smipc_stream_team_t, line_round), round);
        start = {round, tally >> LEFT_SHIFT, POSTED};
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

/* For the whole block. Returns a tally of the first `count` flags, in the patience of the launch.
 */
static __device__ __forceinline__ uint64_t await_flags(const smipc_exchange_head_t &head,
                                                       uint64_t flags, uint32_t count,
                                                       uint64_t round, quick_state &state)
{
    const uint64_t deadline = smipc_nanoseconds() + head.patience / 2;
    uint64_t tally = 0;

    FOR_OWN_PLACES(rank, count)
    {
        uint64_t flag = 0;

        while ((flag = smipc_poll(flags + rank * sizeof(uint64_t))) >> 1 != round &&
               !never_polls(head) && smipc_nanoseconds() < deadline) {
            smipc_pause();
        }
        state.word[rank] = flag >> 1 == round ? 1 + ((flag & 1) << (PRIVATE_SHIFT + rank)) : 0;
    }
    __syncthreads();
    for (uint32_t rank = 0; rank < count; rank++) {
        tally += state.word[rank];
    }
    __syncthreads();
    return tally;
}

/* For the whole block, after a barrier. It ends with another. */
static __device__ __forceinline__ void
raise_flags(const smipc_steps_t &steps, const smipc_step_t &step, uint64_t flag, uint64_t round)
{
    FOR_OWN_PLACES(rank, step.reduce.size)
    {
        smipc_publish(steps.step[rank].peer + flag, round << 1, scope_for(step.is_near));
        if (steps.step[rank].wakes) {
            smipc_full_fence(SMIPC_SCOPE_SYSTEM);
            smipc_store(team_at(step.other).semaphore[rank], 1);
        }
    }
    __syncthreads();
}

/* For the whole leader, whose operands for all ranks are in `bench`. Returns the verdict. */
static __device__ __forceinline__ uint8_t arrive(const smipc_steps_t &steps, const workbench &bench,
                                                 quick_state &state, head_start &start)
{
    const smipc_step_t &step = steps.step[steps.head.count - 1];
    const uint32_t size = step.reduce.size;
    const uint64_t round = state.number;
    uint64_t tally = 0;

    FOR_OWN_PLACES(rank, size)
    {
        *smipc_global<smipc_operand_t>(steps.step[rank].other) = bench.operand[rank];
    }
    if (is_last_thread()) {
        smipc_store(FIELD(step.other, smipc_stream_team_t, round), round);
    }
    __syncthreads();
    if (step.reduce.has_one_worker) {
        const uint64_t counter = FIELD(steps.step[0].peer, smipc_stream_team_t, tally);

        if (threadIdx.x == 0) {
            smipc_fence(SMIPC_SCOPE_GPU);
            state.tally = smipc_add(counter, 1) + 1;
            if ((uint8_t)state.tally == size) {
                smipc_store(counter, 0);
            }
        }
        __syncthreads();
        tally = state.tally;
    } else {
        raise_flags(steps, step, ITEM(0, smipc_stream_team_t, arrived, step.reduce.rank), round);
        tally = await_flags(steps.head, FIELD(step.other, smipc_stream_team_t, arrived), size,
                            round, state);
    }
    if (threadIdx.x == 0) {
        start = {round, tally, POSTED};
    }
    return tally == size ? REDUCE : step.reduce.has_one_worker && tally < size ? LEAVE : HELP;
}

/* Returns whether this block is the last of the launch to end. */
static __device__ __forceinline__ bool reduce_slice(const smipc_exchange_head_t &head,
                                                    const smipc_step_t &step, workbench &bench,
                                                    quick_state &state)
{
    const uint64_t pieces = FIELD(head.table, smipc_step_table_t, pieces);
    const byte_range slice =
        slice_of(step.length, step.reduce.rank, step.reduce.has_one_worker ? 1 : step.reduce.size);
    const uint64_t even = ((uint32_t)(slice.length / SMIPC_REDUCE_GRAIN) / gridDim.x + 1) *
                          (uint64_t)SMIPC_REDUCE_GRAIN;
    const uint64_t size = least(even, QUICK_PIECE);

    FOR_OWN_PLACES(rank, step.reduce.size)
    {
        bench.operand[rank] = team_at(step.other).operand[rank];
    }
    if (is_last_thread()) {
        bench.ranks = step.reduce.size;
        bench.job.arithmetic = step.reduce.arithmetic;
        state.number = team_at(step.other).round;
    }
    __syncthreads();
    for (uint64_t at = blockIdx.x * size; at < slice.length;) {
        reduce_piece(bench, slice.first + at, slice.first + least(at + size, slice.length));
        if (size == even) {
            break;
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            state.parts = gridDim.x + smipc_add(pieces, 1);
        }
        __syncthreads();
        at = state.parts * size;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        smipc_fence(gridDim.x != 1 ? SMIPC_SCOPE_GPU : SMIPC_SCOPE_NONE);
        state.tally = gridDim.x != 1 ? smipc_add(tally_of(head), 1) + 1 : 1;
        if (state.tally == gridDim.x) {
            smipc_store(tally_of(head), 0);
            smipc_store(pieces, 0);
        }
    }
    __syncthreads();
    return state.tally == gridDim.x;
}

/* For the whole block. The verdict comes soon, since the leader is running and has little patience.
 */
static __device__ __forceinline__ uint8_t await_verdict(const smipc_exchange_head_t &head,
                                                        const helper &own, quick_state &state)
{
    if (threadIdx.x == 0) {
        while ((state.parts = smipc_peek(BOARD(head, verdict))) >> VERDICT_SHIFT !=
               (uint64_t)own.launch + 1) {
            smipc_nap();
        }
        smipc_acquire();
    }
    __syncthreads();
    return (uint8_t)(state.parts % (1U << VERDICT_SHIFT));
}

/* For the one block that stays after the rank's own part. */
static __device__ __forceinline__ role await_result(const smipc_exchange_head_t &head,
                                                    const smipc_step_t &step, uint64_t round,
                                                    quick_state &state, head_start &start)
{
    const uint64_t flags = FIELD(step.other, smipc_stream_team_t, finished);
    const uint32_t workers = step.reduce.has_one_worker ? 1 : step.reduce.size;
    const uint64_t tally = await_flags(head, flags, workers, round, state);

    if (tally == workers) {
        return LEAVES;
    }
    if (threadIdx.x == 0) {
        start = {round, 0, MOVING};
        state.gives_up = true;
        if (workers == 1 && tally == 0 && head.mode == SMIPC_EXCHANGE_SLEEP) {
            lower_semaphore(head);
            state.gives_up =
                smipc_peek(flags) >> 1 == round || smipc_peek(WATCH(head, failure)) != 0;
            state.gives_up ? smipc_store(WATCH(head, semaphore), 1)
                           : leave_wait(head, ASLEEP_IN_QUICK_WAY);
        }
    }
    __syncthreads();
    return state.gives_up ? LEADS_ALONE : LEAVES;
}

/* After a sleep. */
static __device__ __forceinline__ role resume_reduction(const smipc_steps_t &steps,
                                                        quick_state &state, head_start &start)
{
    const smipc_step_t &step = steps.step[steps.head.count - 1];

    if (blockIdx.x != 0) {
        return LEAVES;
    }
    if (threadIdx.x == 0) {
        leave_wait(steps.head, AWAKE);
    }
    return await_result(steps.head, step, team_at(step.other).round, state, start);
}

static __device__ __forceinline__ role reduce_quickly(const smipc_steps_t &steps,
                                                      quick_state &state, helper &own,
                                                      head_start &start)
{
    const smipc_exchange_head_t &head = steps.head;
    const smipc_step_t &step = steps.step[head.count - 1];
    const uint32_t workers = step.reduce.has_one_worker ? 1 : step.reduce.size;
    bool is_ready = true;

    FOR_OWN_PLACES(rank, step.reduce.size)
    {
        own.bench.operand[rank] = operand_of(head, steps.step[rank], false);
    }
    if (is_last_thread()) {
        const uint64_t round = team_at(step.other).round;
        const bool is_blocked = is_stuck(head);

        take_ticket(head, gridDim.x, own);
        state.number = round + 1;
        state.is_stuck = is_blocked;
        start = {};
        if (own.ticket == 0) {
            leave_wait(head, AWAKE);
        }
    }
    __syncthreads();
    for (uint32_t rank = 0; rank < step.reduce.size; rank++) {
        is_ready &= is_lent(own.bench.operand[rank]);
    }

    const bool leads = own.ticket == 0;
    const uint8_t verdict = !leads                        ? await_verdict(head, own, state)
                            : is_ready && !state.is_stuck ? arrive(steps, own.bench, state, start)
                                                          : (uint8_t)HELP;

    if (leads && gridDim.x != 1 && threadIdx.x == 0) {
        smipc_publish(BOARD(head, verdict), ((uint64_t)own.launch + 1) << VERDICT_SHIFT | verdict,
                      SMIPC_SCOPE_GPU);
    }
    if (verdict == HELP || (verdict == LEAVE && !leads)) {
        return leads ? LEADS : verdict == HELP ? HELPS : LEAVES;
    }
    if (leads && threadIdx.x == 0) {
        smipc_acquire();
    }
    __syncthreads();
    if (verdict == REDUCE) {
        if (!reduce_slice(head, step, own.bench, state)) {
            return LEAVES;
        }
        raise_flags(steps, step, ITEM(0, smipc_stream_team_t, finished, step.reduce.rank % workers),
                    state.number);
        if (step.reduce.has_one_worker) {
            return LEAVES;
        }
    }
    return await_result(head, step, state.number, state, start);
}

#endif
