/* What an action does with the data: a copy between two views, or a piece of a reduction. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_COPY_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_COPY_CUH

#include "gpu/cuda/kernels/copy_shape.cuh"
#include "gpu/cuda/kernels/reduce_range.cuh"
#include "stream/kernels/exchange_lines.cuh"
#include "stream/kernels/exchange_team.cuh"

/* A position in a view; or without a view, the address of adjacent bytes. */
struct side {
    const smipc_view_t *view;
    uint64_t at;
};

static __device__ __forceinline__ side side_of(const smipc_view_t &view, uint64_t position)
{
    return (view.shape.levels | view.shape.roots) != 0
               ? side{&view, position}
               : side{nullptr, view.origin + view.position + position};
}

static __device__ __forceinline__ uint64_t locate(side end, uint32_t position, uint64_t &run)
{
    return end.view != nullptr ? locate(*end.view, end.at + position, run) : end.at + position;
}

static __device__ __forceinline__ uint64_t alignments_of(side end, uint32_t length)
{
    return end.view != nullptr ? smipc_view_alignments(end.view, end.at, length) : end.at;
}

/* A side with two strides at most, in few enough registers and with short divisions. */
struct planes {
    uint64_t origin;
    uint32_t at;
    uint32_t unit[2]; /* 0 for none */
    int32_t stride[2];
};

static __device__ __forceinline__ planes planes_of(const smipc_view_t &view, uint64_t position)
{
    const smipc_shape_t &shape = view.shape;
    planes result = {view.origin, (uint32_t)(view.position + position), {}, {}};

    for (uint32_t depth = 0; depth < 2; depth++) {
        result.unit[depth] = depth < shape.levels ? (uint32_t)shape.level[depth].unit : 0;
        result.stride[depth] = (int32_t)shape.level[depth].stride;
    }
    if (shape.levels == 0) {
        result.origin += view.position + position;
        result.at = 0;
    }
    return result;
}

static __device__ __forceinline__ planes planes_of(side end)
{
    return end.view != nullptr ? planes_of(*end.view, end.at) : planes{end.at, 0, {}, {}};
}

static __device__ __forceinline__ uint64_t locate(const planes &end, uint32_t position)
{
    uint64_t address = end.origin;

    position += end.at;
    for (uint32_t depth = 0; depth < 2 && end.unit[depth] != 0; depth++) {
        const uint32_t index = position / end.unit[depth];

        address += (uint64_t)((int64_t)index * end.stride[depth]);
        position -= index * end.unit[depth];
    }
    return address + position;
}

template <typename Word>
static __device__ __noinline__ void copy_shaped_words(side source, side target, uint32_t length,
                                                      crew threads)
{
    const planes from = planes_of(source);
    const planes to = planes_of(target);
    const uint32_t step = threads.size * sizeof(Word);
    const uint32_t depth = 4; /* loads in flight per thread */

    for (uint32_t at = threads.index * sizeof(Word); at < length; at += depth * step) {
        Word words[depth] = {};

        for (uint32_t i = 0; i < depth && at + i * step < length; i++) {
            words[i] = *smipc_global<const Word>(locate(from, at + i * step));
        }
        for (uint32_t i = 0; i < depth && at + i * step < length; i++) {
            *smipc_global<Word>(locate(to, at + i * step)) = words[i];
        }
    }
}

static __device__ __noinline__ void copy_runs(side from, side to, uint32_t length, crew threads)
{
    const uint32_t span = sizeof(word16);

    for (uint32_t mine = threads.index * span; mine < length; mine += threads.size * span) {
        const uint32_t stop = (uint32_t)least(length, mine + span);

        for (uint32_t at = mine; at < stop;) {
            uint64_t run = stop - at;
            const uint64_t source = locate(from, at, run);
            const uint64_t target = locate(to, at, run);

            copy_run(target, source, run);
            at += (uint32_t)run;
        }
    }
}

static __device__ __noinline__ void copy_between(side from, side to, uint32_t length, crew threads)
{
    if (from.view == nullptr && to.view == nullptr) {
        return copy_range(to.at, from.at, length, threads);
    }

    const uint64_t bits = alignments_of(from, length) | alignments_of(to, length) | length;

    if (bits % sizeof(word16) == 0) {
        copy_shaped_words<word16>(from, to, length, threads);
    } else if (bits % sizeof(uint64_t) == 0) {
        copy_shaped_words<uint64_t>(from, to, length, threads);
    } else if (bits % sizeof(uint32_t) == 0) {
        copy_shaped_words<uint32_t>(from, to, length, threads);
    } else {
        copy_runs(from, to, length, threads);
    }
}

/* For a receive that cannot take whole words. */
static __device__ __noinline__ void unpack_lines(uint64_t lines, uint64_t number, side to,
                                                 uint32_t length, crew threads)
{
    for (uint32_t at = threads.index * sizeof(uint64_t); at < length;
         at += threads.size * sizeof(uint64_t)) {
        const uint64_t word = await_line(lines + at, SMIPC_MESSAGE_IN_LINES, number + 1);

#pragma unroll 1
        for (uint32_t byte = 0; byte < sizeof(word) && at + byte < length; byte++) {
            uint64_t run = 1;

            *smipc_global<uint8_t>(locate(to, at + byte, run)) = (uint8_t)(word >> 8 * byte);
        }
    }
}

static __device__ __forceinline__ void sides_of(const exchange &work, const smipc_action_t &action,
                                                side &from, side &to)
{
    const side own = side_of(work.task[action.viewer].step.view, action.position);
    const side other = action.work == FETCHES
                           ? side{smipc_global<const smipc_view_t>(action.flat), 0}
                           : side{nullptr, action.flat};

    from = action.work == PACKS ? own : other;
    to = action.work == PACKS ? other : own;
}

static __device__ __forceinline__ void store_side(smipc_view_t &view, side end)
{
    if (end.view != nullptr) {
        view = *end.view;
        view.position += end.at;
    } else {
        view.origin = end.at;
        view.position = 0;
        view.shape.levels = view.shape.roots = 0;
    }
}

static __device__ void describe(const exchange &work, const smipc_task_t &task, smipc_job_t &job)
{
    const smipc_action_t &action = task.action;
    side from = {};
    side to = {};

    job.length = action.length;
    job.team = action.work == REDUCES ? task.step.other : 0;
    if (action.work == REDUCES) {
        job.from.position = action.position;
        job.round_start = action.flat;
        job.private_ranks = action.value;
        job.arithmetic = task.step.reduce.arithmetic;
        return;
    }
    sides_of(work, action, from, to);
    store_side(job.from, from);
    store_side(job.to, to);
}

/* A block's job, in shared memory. */
struct workbench {
    smipc_job_t job;
    smipc_operand_t operand[SMIPC_STREAM_TEAM_LIMIT];
    uint32_t ranks;
};

/* For the whole block, once the job is in place. It ends with a barrier, if it does anything. */
static __device__ __forceinline__ void prepare(workbench &bench)
{
    const smipc_job_t &job = bench.job;

    if (job.team == 0) {
        return;
    }

    const smipc_stream_team_t &team = team_at(job.team);

    FOR_OWN_PLACES(rank, SMIPC_STREAM_TEAM_LIMIT)
    {
        const smipc_operand_t told = team.operand[rank];
        smipc_operand_t operand = {told.input & ~PARITY, told.output & ~PARITY,
                                   told.first & ~PARITY, told.end & ~PARITY};

        if ((job.private_ranks >> rank & 1) != 0) {
            operand.input = operand.output = team.scratch[rank] - job.round_start;
        }
        bench.operand[rank] = operand;
    }
    if (threadIdx.x == blockDim.x - 1) {
        bench.ranks = team.size;
    }
    __syncthreads();
}

/* The threads of one block. */
struct block_threads {
    static __device__ __forceinline__ uint64_t index()
    {
        return threadIdx.x;
    }
    static __device__ __forceinline__ uint64_t count()
    {
        return blockDim.x;
    }
};

template <typename T> using block_reducer = reducer<T, block_threads>;

static __device__ __noinline__ void reduce_piece(const workbench &bench, uint64_t first,
                                                 uint64_t end)
{
    smipc_reduction_head_t head = {};
    uint64_t bits = 0;

    for (uint32_t rank = 0; rank < bench.ranks; rank++) {
        const smipc_operand_t &operand = bench.operand[rank];

        bits |= operand.input;
        if (operand.first < end && first < operand.end) {
            bits |= operand.output | (operand.first > first ? operand.first : 0) |
                    (operand.end < end ? operand.end : 0);
        }
    }
    head.arithmetic = bench.job.arithmetic;
    head.mode = SMIPC_TOTAL;
    head.ranks = (uint16_t)bench.ranks;
    head.first = first;
    head.end_of_words = bits % SMIPC_REDUCE_WORD == 0 ? end - end % SMIPC_REDUCE_WORD : first;
    head.end = end;
    dispatch<block_reducer>(head.arithmetic, head, bench.operand);
}

/* For the whole block. `length` must fit 31 bits. */
template <bool reduces>
static __device__ __forceinline__ void do_piece(const workbench &bench, uint64_t start,
                                                uint64_t length)
{
    const smipc_job_t &job = bench.job;

    if (job.team == 0) {
        copy_between(side_of(job.from, start), side_of(job.to, start), (uint32_t)length,
                     {blockDim.x, threadIdx.x});
    } else if constexpr (reduces) {
        reduce_piece(bench, job.from.position + start, job.from.position + start + length);
    }
}

#endif
