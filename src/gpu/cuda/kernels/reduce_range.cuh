/* Reduces a range of bytes. One thread combines an element of every input, always in rank order,
 * and stores it in every output: all ranks get the same bits, and an output may be its own input.
 *
 * `Threads` says which threads share the work, by index() and count(). */
#ifndef SMIPC_GPU_CUDA_KERNELS_REDUCE_RANGE_CUH
#define SMIPC_GPU_CUDA_KERNELS_REDUCE_RANGE_CUH

#include "gpu/cuda/kernels/combine.cuh"
#include "gpu/cuda/kernels/copy_range.cuh"
#include "gpu/kernel_args.h"

template <typename Threads>
static __device__ __forceinline__ uint64_t first_of_thread(uint64_t first, uint64_t size)
{
    return first + Threads::index() * size;
}

template <typename Threads> static __device__ __forceinline__ uint64_t step_of_thread(uint64_t size)
{
    return Threads::count() * size;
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
template <typename T, typename Threads>
static __device__ void reduce_words(const smipc_reduction_head_t &reduction,
                                    const smipc_operand_t *operands)
{
    constexpr uint32_t count = SMIPC_REDUCE_WORD / sizeof(T);
    constexpr uint32_t depth = 4;
    const uint32_t ranks = reduction.ranks;
    const smipc_operator_t op = reduction.arithmetic.op;

#pragma unroll 1
    for (uint64_t at = first_of_thread<Threads>(reduction.first, sizeof(word16));
         at < reduction.end_of_words; at += step_of_thread<Threads>(sizeof(word16))) {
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

template <typename T, typename Threads>
static __device__ void reduce_elements(const smipc_reduction_head_t &reduction,
                                       const smipc_operand_t *operands, uint64_t first)
{
#pragma unroll 1
    for (uint64_t at = first_of_thread<Threads>(first, sizeof(T)); at < reduction.end;
         at += step_of_thread<Threads>(sizeof(T))) {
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

template <typename T, typename Threads> struct reducer {
    static __device__ __noinline__ void run(const smipc_reduction_head_t &reduction,
                                            const smipc_operand_t *operands)
    {
        uint64_t rest = reduction.first;

        if constexpr (!is_pair<T> && sizeof(T) < SMIPC_REDUCE_WORD) {
            if (reduction.mode == SMIPC_TOTAL) {
                reduce_words<T, Threads>(reduction, operands);
                rest = reduction.end_of_words;
            }
        }
        reduce_elements<T, Threads>(reduction, operands, rest);
    }
};

#endif
