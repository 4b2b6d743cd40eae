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
    PRIVATE_SHIFT = 8
};

static __device__ __forceinline__ const smipc_stream_team_t &team_at(uint64_t address)
{
    return *smipc_global<const smipc_stream_team_t>(address);
}

struct byte_range {
    uint64_t first;
    uint64_t length;
};

/* A worker's bytes of a round. */
static __device__ __forceinline__ byte_range slice_of(uint64_t length, uint32_t rank,
                                                      uint32_t workers)
{
    const uint64_t size =
        ((uint32_t)(length / SMIPC_REDUCE_GRAIN) / workers + 1) * (uint64_t)SMIPC_REDUCE_GRAIN;
    const uint64_t first = least(rank % workers * size, length);

    return {first, least(size, length - first)};
}

static __device__ __forceinline__ bool is_lent(const smipc_operand_t &operand)
{
    return operand.input != 0 && (operand.output != 0 || operand.first == operand.end);
}

static __device__ __forceinline__ smipc_operand_t operand_of(const smipc_exchange_head_t &head,
                                                             const smipc_step_t &step, bool asks)
{
    return {lent_address(head, step.join.input, asks), lent_address(head, step.join.output, asks),
            step.join.first, step.length};
}

/* As the step is loaded, unless the quick way has arrived for the rank. */
static __device__ __forceinline__ void join(exchange &work, smipc_task_t &task)
{
    const smipc_step_t &step = task.step;
    const smipc_operand_t operand = operand_of(work.head, step, true);

    if (!is_lent(operand)) {
        work.lacks_loans = true;
    }
    /* A reduction in lines has no use for it. */
    if (step.other != 0) {
        *smipc_global<smipc_operand_t>(step.other) = operand;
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
        atomicAdd(&work.staged, task.moved == 0 && action.length > SMIPC_EAGER_SLOT_SIZE ? 1U : 0U);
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
        const uint64_t flag = smipc_peek(flags + rank * sizeof(uint64_t));

        tally += flag >> 1 == task.number ? 1 + ((flag & 1) << (PRIVATE_SHIFT + rank)) : 0;
    }
    if ((uint8_t)tally == count) {
        smipc_acquire();
    }
    return tally;
}

static __device__ void work_if_due(exchange &work, smipc_task_t &task)
{
    const smipc_stream_team_t &team = team_at(task.step.other);

    if (!team.has_one_worker) {
        task.envelope =
            count_flags(task, FIELD(task.step.other, smipc_stream_team_t, arrived), team.size);
    }
    if ((uint8_t)task.envelope != team.size) {
        task.phase = team.has_one_worker ? MOVING : POSTED;
        return;
    }

    smipc_action_t &action = add_action(work, task);
    const uint64_t length = length_of_round(task, task.envelope >> PRIVATE_SHIFT != 0);
    const byte_range slice = slice_of(length, team.rank, team.has_one_worker ? 1 : team.size);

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
    const uint32_t workers = team.has_one_worker ? 1 : team.size;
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
    const uint64_t is_private =
        (has_arrived ? task.step.reduce.is_private : task.action.value != 0) ? 1 : 0;
    const uint64_t flag =
        has_arrived ? ITEM(0, smipc_stream_team_t, arrived, team.rank)
                    : ITEM(0, smipc_stream_team_t, finished, team.has_one_worker ? 0 : team.rank);
    const uint64_t tally = FIELD(team.team[0], smipc_stream_team_t, tally);
    const uint64_t own = 1 + (is_private << (PRIVATE_SHIFT + team.rank));
    const uint32_t size = team.size;

    smipc_fence(scope_for(team.is_on_one_gpu));
    if (has_arrived && team.has_one_worker) {
        task.envelope = smipc_add(tally, own) + own;
        if ((uint8_t)task.envelope == size) {
            smipc_store(tally, 0);
            smipc_acquire();
        }
        return;
    }
    for (uint32_t rank = 0; rank < size; rank++) {
        smipc_publish(team.team[rank] + flag, task.number << 1 | is_private, SMIPC_SCOPE_NONE);
    }
    if (team.wakes) {
        smipc_full_fence(SMIPC_SCOPE_SYSTEM);
    }
    for (uint32_t rank = 0; team.wakes && rank < size; rank++) {
        if (team.semaphore[rank] != 0) {
            smipc_store(team.semaphore[rank], 1);
        }
    }
}

#endif
