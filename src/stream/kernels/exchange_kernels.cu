/* The module of the stream-ordered calls. */
#include "gpu/cuda/kernels/combine.cuh"
#include "stream/kernels/exchange_quick.cuh"

/* What a leader keeps in shared memory at most. */
enum : uint32_t {
    SHARED_TASKS = 64,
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

static __device__ __noinline__ void reduce_if_last(const smipc_quick_steps_t &list)
{
    __shared__ bool is_last;
    const uint64_t ended = FIELD(list.head.table, smipc_step_table_t, ended);

    __syncthreads();
    if (threadIdx.x == 0) {
        smipc_fence(SMIPC_SCOPE_GPU);
        is_last = smipc_add(ended, 1) == gridDim.x - 1;
        if (is_last) {
            smipc_fence(SMIPC_SCOPE_GPU);
            smipc_store(ended, 0);
        }
    }
    __syncthreads();
    if (is_last) {
        dispatch<stream_reducer>(list.reduction.arithmetic, list.reduction,
                                 crew{blockDim.x, threadIdx.x});
    }
}

/* Half a multiprocessor's registers, so that a block fits beside the program's. */
extern "C" __global__ void __launch_bounds__(SMIPC_EXCHANGE_THREADS, 2)
    smipc_exchange_quick(const __grid_constant__ smipc_quick_steps_t list)
{
    exchange_quickly(list);
    if (list.reduction.length != 0) {
        reduce_if_last(list);
    }
}

extern "C" __global__ void __launch_bounds__(SMIPC_EXCHANGE_THREADS, 2)
    smipc_exchange(const __grid_constant__ smipc_steps_t steps)
{
    __shared__ block_state state;
    __shared__ task_room<SHARED_TASKS, SHARED_PLACES> room;

    if (threadIdx.x == 0) {
        begin(steps.head, gridDim.x, state, room);
    }
    __syncthreads();
    run_wait(state,
             steps.head.is_resumed ? nullptr
             : steps.list != 0     ? smipc_global<const smipc_step_t>(steps.list)
                                   : steps.step,
             steps.receipt);
}
