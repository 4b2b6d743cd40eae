/* A reduction among the ranks of a node, straight from their inputs into their outputs.
 *
 * Each rank tells all the others where its buffers lie, and arrives. Where they take turns on one
 * GPU, the last to arrive does the work of all, so no other needs the GPU again; otherwise each
 * does a slice. A private rank, whose buffers some other cannot reach, passes them through its
 * scratch memory, and all then work in rounds of that size. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_TEAM_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_TEAM_CUH

#include "stream/kernels/exchange_tasks.cuh"

/* A tally counts the ranks, below a bit for each private one. A flag is the round, above whether
 * the rank that has arrived is private, or whether any was in the round that is finished. */
enum : uint64_t {
    PRIVATE_SHIFT = 8,
    PARITY = (uint64_t)1 << 63,
    OPERAND_WORDS = sizeof(smipc_operand_t) / sizeof(uint64_t)
};

static __device__ __forceinline__ const smipc_stream_team_t &team_at(uint64_t address)
{
    return *smipc_global<const smipc_stream_team_t>(address);
}

static __device__ __forceinline__ uint64_t parity_of(uint64_t reduction)
{
    return reduction % 2 * PARITY;
}

/* The address of a word of the operands, which are counted through all ranks. */
static __device__ __forceinline__ uint64_t operand_word(uint64_t team, uint32_t word)
{
    return ITEM(team, smipc_stream_team_t, operand, word);
}

static __device__ __forceinline__ uint64_t team_flag(uint64_t round, bool is_private)
{
    return round << 1 | (is_private ? 1 : 0);
}

static __device__ __forceinline__ uint64_t tally_for_rank(uint32_t rank, bool is_private)
{
    return 1 + ((is_private ? uint64_t{1} : 0) << (PRIVATE_SHIFT + rank));
}

/* 0 unless the flag has been raised for that round. */
static __device__ __forceinline__ uint64_t tally_for_flag(uint64_t flag, uint64_t round,
                                                          uint32_t rank)
{
    return flag >> 1 == round ? tally_for_rank(rank, (flag & 1) != 0) : 0;
}

/* With one worker. Returns the tally with this rank in it. */
static __device__ __forceinline__ uint64_t count_arrival(uint64_t first_team, uint32_t size,
                                                         uint32_t rank, bool is_private)
{
    const uint64_t counter = FIELD(first_team, smipc_stream_team_t, tally);
    const uint64_t own = tally_for_rank(rank, is_private);

    smipc_fence(SMIPC_SCOPE_GPU);

    const uint64_t tally = smipc_add(counter, own) + own;

    if ((uint8_t)tally == size) {
        smipc_store(counter, 0);
        smipc_acquire();
    }
    return tally;
}

/* For one thread, after the flags are out. */
static __device__ __noinline__ void wake_team(const smipc_stream_team_t &team)
{
    smipc_full_fence(SMIPC_SCOPE_SYSTEM);
    for (uint32_t rank = 0; rank < team.size; rank++) {
        if (team.semaphore[rank] != 0) {
            smipc_store(team.semaphore[rank], 1);
        }
    }
}

static __device__ __forceinline__ bool is_lent(const smipc_operand_t &operand)
{
    return operand.input != 0 && (operand.output != 0 || operand.first == operand.end);
}

/* As the step is loaded, unless the quick way has arrived for the rank. */
static __device__ __forceinline__ void join(exchange &work, smipc_task_t &task)
{
    const smipc_step_t &step = task.step;
    const smipc_operand_t operand = {lent_address(work.head, step.join.input, true),
                                     lent_address(work.head, step.join.output, true),
                                     step.join.first, step.length};

    if (!is_lent(operand)) {
        work.lacks_loans = true;
    }
    /* A reduction in lines has no use for it. */
    if (step.other != 0) {
        *smipc_global<smipc_operand_t>(step.other) = {
            operand.input | work.parity, operand.output | work.parity, operand.first | work.parity,
            operand.end | work.parity};
    }
}

static __device__ __forceinline__ uint64_t length_of_round(const smipc_task_t &task, bool is_short)
{
    const uint64_t rest = task.step.length - task.moved;

    return is_short ? least(rest, team_at(task.step.other).round_size) : rest;
}

static __device__ void begin_round(exchange &work, smipc_task_t &task)
{
    const smipc_stream_team_t &team = team_at(task.step.other);
    smipc_action_t &action = add_action(work, task);

    task.step.reduce.is_private |= work.lacks_loans;
    if (task.step.reduce.is_private) {
        action.work = PACKS;
        action.flat = team.scratch[team.rank];
        action.length = length_of_round(task, true);
    }
    if (task.moved == 0 && (task.step.reduce.is_staged || action.length > SMIPC_EAGER_SLOT_SIZE)) {
        atomicAdd(&work.staged, 1U);
    }
    action.news = NEWS_OF_ARRIVAL;
    task.number = ++smipc_global<smipc_stream_team_t>(task.step.other)->round;
    task.phase = POSTED;
}

/* Returns a tally of the flags that have been raised for the task's round. */
static __device__ uint64_t count_flags(const smipc_task_t &task, uint64_t flags, uint32_t count)
{
    uint64_t tally = 0;

    for (uint32_t rank = 0; rank < count; rank++) {
        tally += tally_for_flag(smipc_peek(flags + rank * sizeof(uint64_t)), task.number, rank);
    }
    if ((uint8_t)tally == count) {
        smipc_acquire();
    }
    return tally;
}

/* A rank in the quick way raises its flag without a fence, so its operand may come later. */
static __device__ void await_operands(uint64_t address)
{
    const uint64_t parity = parity_of(team_at(address).reductions);
    const uint32_t count = team_at(address).size * OPERAND_WORDS;

    for (uint64_t late = PARITY; (late & PARITY) != 0;) {
        late = 0;
#pragma unroll 4
        for (uint32_t word = 0; word < count; word++) {
            late |= smipc_peek(operand_word(address, word)) ^ parity;
        }
        if ((late & PARITY) != 0) {
            smipc_pause();
        }
    }
    smipc_acquire();
}

static __device__ void work_if_due(exchange &work, smipc_task_t &task)
{
    const smipc_stream_team_t &team = team_at(task.step.other);

    if (team.workers != 1) {
        task.envelope =
            count_flags(task, FIELD(task.step.other, smipc_stream_team_t, arrived), team.size);
    }
    if ((uint8_t)task.envelope != team.size) {
        task.phase = team.workers == 1 ? MOVING : POSTED;
        return;
    }
    if (task.moved == 0 && team.workers != 1) {
        await_operands(task.step.other);
    }

    smipc_action_t &action = add_action(work, task);
    const uint64_t length = length_of_round(task, task.envelope >> PRIVATE_SHIFT != 0);
    const smipc_byte_range_t slice = smipc_slice_of(length, team.rank, team.workers);

    action.work = REDUCES;
    action.flat = task.moved;
    action.position = task.moved + slice.first;
    action.length = slice.length;
    action.value = task.envelope >> PRIVATE_SHIFT;
    action.news = NEWS_OF_RESULT;
    task.phase = MOVING;
}

static __device__ void end_round_if_due(exchange &work, smipc_task_t &task)
{
    const smipc_stream_team_t &team = team_at(task.step.other);
    const uint32_t workers = team.workers;
    const uint64_t tally =
        count_flags(task, FIELD(task.step.other, smipc_stream_team_t, finished), workers);

    if ((uint8_t)tally != workers) {
        return;
    }

    smipc_action_t &action = add_action(work, task);
    const smipc_step_t &result = work.task[task.step.reduce.join].step;
    const uint64_t start = task.moved;
    const uint64_t first = start > result.join.first ? start : result.join.first;

    task.moved += length_of_round(task, tally >> PRIVATE_SHIFT != 0);

    const uint64_t end = least(task.moved, result.length);

    if (task.step.reduce.is_private && first < end) {
        action.work = UNPACKS;
        action.viewer = task.step.reduce.join;
        action.position = first - result.join.first;
        action.flat = team.scratch[team.rank] + (first - start);
        action.length = end - first;
    }
    task.phase = task.moved != task.step.length ? NEW : ENDING;
    task.moved = task.phase == NEW ? task.moved : result.length - result.join.first;
}

static __device__ __noinline__ void advance_reduction(exchange &work, smipc_task_t &task)
{
    if (task.phase == NEW) {
        return begin_round(work, task);
    }
    if (task.phase == POSTED) {
        work_if_due(work, task);
    }
    if (task.phase == MOVING && !task.action.is_due) {
        end_round_if_due(work, task);
    }
}

/* After the action. */
static __device__ __noinline__ void tell_team(smipc_task_t &task)
{
    const smipc_stream_team_t &team = team_at(task.step.other);
    const bool has_arrived = task.action.news == NEWS_OF_ARRIVAL;
    const bool is_private = has_arrived ? task.step.reduce.is_private : task.action.value != 0;
    const uint64_t flag = has_arrived
                              ? ITEM(0, smipc_stream_team_t, arrived, team.rank)
                              : ITEM(0, smipc_stream_team_t, finished, team.rank % team.workers);
    const uint32_t size = team.size;

    if (has_arrived && team.workers == 1) {
        task.envelope = count_arrival(team.team[0], size, team.rank, is_private);
        return;
    }
    smipc_fence(scope_for(team.is_on_one_gpu));
    for (uint32_t rank = 0; rank < size; rank++) {
        smipc_publish(team.team[rank] + flag, team_flag(task.number, is_private), SMIPC_SCOPE_NONE);
    }
    if (team.wakes) {
        wake_team(team);
    }
}

#endif
