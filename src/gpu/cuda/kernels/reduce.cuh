/* The reduction kernel. One thread combines an element of every input, always in rank order, and
 * stores it in every output: all ranks get the same bits, and an output may be its own input. */
#ifndef SMIPC_GPU_CUDA_KERNELS_REDUCE_CUH
#define SMIPC_GPU_CUDA_KERNELS_REDUCE_CUH

#include "gpu/cuda/kernels/combine.cuh"
#include "gpu/cuda/kernels/copy_range.cuh"
#include "gpu/cuda/kernels/gate.cuh"

static __device__ __forceinline__ uint64_t first_of_thread(uint64_t first, uint64_t size)
{
    return first + ((uint64_t)blockIdx.x * blockDim.x + threadIdx.x) * size;
}

static __device__ __forceinline__ uint64_t step_of_thread(uint64_t size)
{
    return (uint64_t)gridDim.x * blockDim.x * size;
}

template <typename T>
static __device__ __forceinline__ void deliver(const smipc_operand_t &to, uint64_t at, T result)
{
    if (to.first <= at && at < to.end) {
        *smipc_global<T>(to.output + at) = result;
    }
}

template <typename T>
static __device__ __forceinline__ void unpack(word16 word, typename number<T>::value *values)
{
    T items[sizeof(word) / sizeof(T)];

    memcpy(items, &word, sizeof(word));
    for (uint32_t i = 0; i < sizeof(word) / sizeof(T); i++) {
        values[i] = number<T>::load(items[i]);
    }
}

template <typename T>
static __device__ __forceinline__ word16 pack(const typename number<T>::value *values)
{
    word16 word;
    T items[sizeof(word) / sizeof(T)];

    for (uint32_t i = 0; i < sizeof(word) / sizeof(T); i++) {
        items[i] = number<T>::store(values[i]);
    }
    memcpy(&word, items, sizeof(word));
    return word;
}

/* Totals of whole words, with the loads of several ranks in flight at once. */
template <typename T>
static __device__ void reduce_words(const smipc_reduction_head_t &reduction,
                                    const smipc_operand_t *operands)
{
    constexpr uint32_t count = SMIPC_REDUCE_WORD / sizeof(T);
    constexpr uint32_t depth = 4;
    const uint32_t ranks = reduction.ranks;
    const smipc_operator_t op = reduction.arithmetic.op;

#pragma unroll 1
    for (uint64_t at = first_of_thread(reduction.first, sizeof(word16));
         at < reduction.end_of_words; at += step_of_thread(sizeof(word16))) {
        typename number<T>::value totals[count] = {};
        word16 ahead[depth] = {};

#pragma unroll 1
        for (uint32_t rank = 0; rank < ranks; rank++) {
            typename number<T>::value next[count];

            for (uint32_t i = 0; i < depth; i++) {
                if (rank % depth == 0 && rank + i < ranks) {
                    ahead[i] = *smipc_global<const word16>(operands[rank + i].input + at);
                }
            }
            if (rank == 0) {
                unpack<T>(ahead[0], totals);
            } else {
                unpack<T>(ahead[0], next);
                combine<T, count>(op, totals, next);
            }
            for (uint32_t i = 1; i < depth; i++) {
                ahead[i - 1] = ahead[i];
            }
        }

        const word16 result = pack<T>(totals);

#pragma unroll 1
        for (uint32_t rank = 0; rank < ranks; rank++) {
            deliver(operands[rank], at, result);
        }
    }
}

template <typename T>
static __device__ void reduce_elements(const smipc_reduction_head_t &reduction,
                                       const smipc_operand_t *operands, uint64_t first)
{
#pragma unroll 1
    for (uint64_t at = first_of_thread(first, sizeof(T)); at < reduction.end;
         at += step_of_thread(sizeof(T))) {
        T next = *smipc_global<const T>(operands[0].input + at);
        auto total = number<T>::load(next);

#pragma unroll 1
        for (uint32_t rank = 0; rank < reduction.ranks; rank++) {
            const auto own = number<T>::load(next);
            const auto before = total;

            if (rank + 1 < reduction.ranks) {
                next = *smipc_global<const T>(operands[rank + 1].input + at);
            }
            if (rank != 0) {
                combine<T, 1>(reduction.arithmetic.op, &total, &own);
            }
            if (reduction.mode != SMIPC_TOTAL) {
                deliver(operands[rank], at,
                        number<T>::store(reduction.mode == SMIPC_SCAN ? total : before));
            }
        }
#pragma unroll 1
        for (uint32_t rank = 0; reduction.mode == SMIPC_TOTAL && rank < reduction.ranks; rank++) {
            deliver(operands[rank], at, number<T>::store(total));
        }
    }
}

template <typename T> struct reducer {
    static __device__ __noinline__ void run(const smipc_reduction_head_t &reduction,
                                            const smipc_operand_t *operands)
    {
        uint64_t rest = reduction.first;

        if constexpr (!is_pair<T> && sizeof(T) < SMIPC_REDUCE_WORD) {
            if (reduction.mode == SMIPC_TOTAL) {
                reduce_words<T>(reduction, operands);
                rest = reduction.end_of_words;
            }
        }
        reduce_elements<T>(reduction, operands, rest);
    }
};

template <typename T>
static __device__ void convert(const smipc_reduction_head_t &reduction,
                               const smipc_operand_t &operand)
{
    for (uint64_t at = first_of_thread(reduction.first, sizeof(T)); at < reduction.end;
         at += step_of_thread(sizeof(T))) {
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
        dispatch<reducer>(reduction.arithmetic, reduction, operands);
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
