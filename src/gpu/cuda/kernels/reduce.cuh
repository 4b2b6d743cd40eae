/* The reduction kernel. */
#ifndef SMIPC_GPU_CUDA_KERNELS_REDUCE_CUH
#define SMIPC_GPU_CUDA_KERNELS_REDUCE_CUH

#include "gpu/cuda/kernels/gate.cuh"
#include "gpu/cuda/kernels/reduce_range.cuh"

struct grid_threads {
    static __device__ __forceinline__ uint64_t index()
    {
        return (uint64_t)blockIdx.x * blockDim.x + threadIdx.x;
    }
    static __device__ __forceinline__ uint64_t count()
    {
        return (uint64_t)gridDim.x * blockDim.x;
    }
};

template <typename T> using grid_reducer = reducer<T, grid_threads>;

template <typename T>
static __device__ void convert(const smipc_reduction_head_t &reduction,
                               const smipc_operand_t &operand)
{
    for (uint64_t at = first_of_thread<grid_threads>(reduction.first, sizeof(T));
         at < reduction.end; at += step_of_thread<grid_threads>(sizeof(T))) {
        if (reduction.mode == SMIPC_WIDEN) {
            *smipc_global<float>(operand.output + 2 * at) =
                number<T>::load(*smipc_global<const T>(operand.input + at));
        } else {
            *smipc_global<T>(operand.output + at) =
                number<T>::store(*smipc_global<const float>(operand.input + 2 * at));
        }
    }
}

static __device__ void reduce(const smipc_reduction_head_t &reduction,
                              const smipc_operand_t *operands)
{
    const bool is_admitted = enter_gate_together(reduction.pass);

    if (is_admitted && reduction.mode < SMIPC_WIDEN) {
        dispatch<grid_reducer>(reduction.arithmetic, reduction, operands);
    } else if (is_admitted) {
        reduction.arithmetic.kind == SMIPC_FLOAT16 ? convert<float16>(reduction, operands[0])
                                                   : convert<bfloat16>(reduction, operands[0]);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        finish_together(reduction.pass, reduction.signal, is_admitted);
    }
}

/* Holds the rare types to the registers that the common ones need. */
#define REDUCE_BOUNDS __launch_bounds__(SMIPC_BLOCK_THREADS, 4)

extern "C" __global__ void REDUCE_BOUNDS
smipc_reduce_few(const __grid_constant__ smipc_few_operands_t reduction)
{
    reduce(reduction.head, reduction.rank);
}

extern "C" __global__ void REDUCE_BOUNDS
smipc_reduce(const __grid_constant__ smipc_reduction_t reduction)
{
    reduce(reduction.head, reduction.rank);
}

#endif
