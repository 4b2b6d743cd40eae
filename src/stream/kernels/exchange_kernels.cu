/* The module of the stream-ordered calls. */
#include "gpu/cuda/kernels/combine.cuh"
#include "stream/kernels/exchange_quick.cuh"
#include "stream/kernels/exchange_quick_team.cuh"

/* What a leader keeps in shared memory at most. */
enum : uint32_t {
    FEW_PLACES = 32,
    SHARED_TASKS = 32,
    SHARED_PLACES = 256
};

template <typename T> struct stream_reducer {
    static __device__ void run(const smipc_stream_reduction_t &reduction, const crew &threads)
    {
        for (uint64_t at = threads.index * sizeof(T); at < reduction.length;
             at += threads.size * sizeof(T)) {
            auto total = number<T>::load(*smipc_global<const T>(reduction.operands + at));

            for (uint32_t rank = 1; rank < reduction.ranks; rank++) {
                const auto next = number<T>::load(
                    *smipc_global<const T>(reduction.operands + rank * reduction.pitch + at));

                combine<T, 1>(reduction.arithmetic.op, &total, &next);
            }
            *smipc_global<T>(reduction.result + at) = number<T>::store(total);
        }
    }
};

extern "C" __global__ void
smipc_stream_reduce(const __grid_constant__ smipc_stream_reduction_t reduction)
{
    dispatch<stream_reducer>(reduction.arithmetic, reduction,
                             crew{gridDim.x * blockDim.x, blockIdx.x * blockDim.x + threadIdx.x});
}

/* The step of which this block has a part. */
static __device__ __forceinline__ uint32_t find_own(const smipc_block_range_t *range)
{
    while (blockIdx.x >= range->end) {
        range++;
    }
    return range->step;
}

/* Half a multiprocessor's registers, so that a block fits beside the program's. */
#define EXCHANGE_BOUNDS __launch_bounds__(SMIPC_EXCHANGE_THREADS, 2)

extern "C" __global__ void EXCHANGE_BOUNDS
smipc_exchange_few(const __grid_constant__ smipc_few_steps_t steps)
{
    __shared__ block_state state;
    __shared__ quick_state quick;
    __shared__ task_room<SMIPC_FEW_STEPS, FEW_PLACES> room;
    role part = first_role(steps.head);

    if (part == TRIES_QUICK_WAY) {
        part = exchange_quickly(steps.head, steps.port, steps.step[find_own(steps.range)], quick,
                                state.own);
    }
    if (part != LEAVES) {
        run_wait<false>(steps.head, steps.step, part, state, room, nullptr);
    }
}

extern "C" __global__ void EXCHANGE_BOUNDS
smipc_exchange(const __grid_constant__ smipc_steps_t steps)
{
    __shared__ block_state state;
    __shared__ quick_state quick;
    __shared__ smipc_step_t step;
    __shared__ task_room<SHARED_TASKS, SHARED_PLACES> room;
    const smipc_exchange_head_t &head = steps.head;
    role part = first_role(head);

    if (part == TRIES_QUICK_WAY) {
        copy_words_of(&step,
                      head.list != 0
                          ? smipc_global<const smipc_step_t>(
                                head.list + steps.step_of_block[blockIdx.x] * sizeof(step))
                          : &steps.step[find_own(steps.range)],
                      sizeof(step));
        __syncthreads();
        part = exchange_quickly(head, steps.port, step, quick, state.own);
    }
    if (part != LEAVES) {
        run_wait<false>(head, steps.step, part, state, room, nullptr);
    }
}

extern "C" __global__ void EXCHANGE_BOUNDS
smipc_exchange_team(const __grid_constant__ smipc_team_steps_t steps)
{
    __shared__ block_state state;
    __shared__ team_state quick;
    __shared__ sum_room sums;
    __shared__ task_room<SHARED_TASKS, SHARED_PLACES> room;
    const smipc_exchange_head_t &head = steps.head;
    role part = first_role(head);

    if (part == TRIES_QUICK_WAY) {
        part = head.way == SMIPC_QUICK_SUM ? sum_quickly(steps, sums, quick, state.start)
               : head.is_resumed           ? resume_reduction(steps, quick, state.start)
                                           : reduce_quickly(steps, quick, state.own, state.start);
    }
    if (part != LEAVES) {
        run_wait<true>(head, nullptr, part, state, room, &sums);
    }
}
