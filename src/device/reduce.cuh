/* The reduction kernel. One thread combines an element of every input, always in rank order, and
 * stores it in every output: all ranks get the same bits, and an output may be its own input. */
#ifndef SMIPC_DEVICE_REDUCE_CUH
#define SMIPC_DEVICE_REDUCE_CUH

#include "device/combine.cuh"
#include "device/gate.cuh"

template <typename T, uint32_t count>
struct alignas(count == 1 ? alignof(T) : count * sizeof(T)) elements {
    T item[count];
};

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

template <smipc_operator_t op, typename T, uint32_t count>
static __device__ void reduce_groups(const smipc_operand_t *operands, uint32_t ranks,
                                     uint64_t first, uint64_t end)
{
    using group = elements<T, count>;

    for (uint64_t at = first_of_thread(first, sizeof(group)); at < end;
         at += step_of_thread(sizeof(group))) {
        group result = *smipc_global<const group>(operands[0].input + at);
        typename number<T>::value totals[count];

        for (uint32_t i = 0; i < count; i++) {
            totals[i] = number<T>::load(result.item[i]);
        }
        for (uint32_t rank = 1; rank < ranks; rank++) {
            const group next = *smipc_global<const group>(operands[rank].input + at);

            for (uint32_t i = 0; i < count; i++) {
                totals[i] = operation<op>::combine(totals[i], number<T>::load(next.item[i]));
            }
        }
        for (uint32_t i = 0; i < count; i++) {
            result.item[i] = number<T>::store(totals[i]);
        }
#pragma unroll 1
        for (uint32_t rank = 0; rank < ranks; rank++) {
            deliver(operands[rank], at, result);
        }
    }
}

template <smipc_operator_t op, typename T>
static __device__ void scan(const smipc_reduction_head_t &job, const smipc_operand_t *operands)
{
    for (uint64_t at = first_of_thread(job.first, sizeof(T)); at < job.end;
         at += step_of_thread(sizeof(T))) {
        typename number<T>::value total{};

#pragma unroll 1
        for (uint32_t rank = 0; rank < job.ranks; rank++) {
            const auto own = number<T>::load(*smipc_global<const T>(operands[rank].input + at));
            const auto before = total;

            total = rank == 0 ? own : operation<op>::combine(before, own);
            deliver(operands[rank], at, number<T>::store(job.mode == SMIPC_SCAN ? total : before));
        }
    }
}

template <smipc_operator_t op, typename T> struct reduction {
    static __device__ __noinline__ void run(const smipc_reduction_head_t &job,
                                            const smipc_operand_t *operands)
    {
        uint64_t rest = job.first;

        if (job.mode != SMIPC_TOTAL) {
            return scan<op, T>(job, operands);
        }
        if constexpr (op != SMIPC_MAXLOC && op != SMIPC_MINLOC && sizeof(T) < SMIPC_REDUCE_WORD) {
            reduce_groups<op, T, SMIPC_REDUCE_WORD / sizeof(T)>(operands, job.ranks, job.first,
                                                                job.end_of_words);
            rest = job.end_of_words;
        }
        reduce_groups<op, T, 1>(operands, job.ranks, rest, job.end);
    }
};

template <typename T>
static __device__ void convert(const smipc_reduction_head_t &job, const smipc_operand_t &operand)
{
    for (uint64_t at = first_of_thread(job.first, sizeof(T)); at < job.end;
         at += step_of_thread(sizeof(T))) {
        if (job.mode == SMIPC_WIDEN) {
            *smipc_global<float>(operand.output + 2 * at) =
                number<T>::load(*smipc_global<const T>(operand.input + at));
        } else {
            *smipc_global<T>(operand.output + at) =
                number<T>::store(*smipc_global<const float>(operand.input + 2 * at));
        }
    }
}

static __device__ void reduce(const smipc_reduction_head_t &job, const smipc_operand_t *operands)
{
    const bool is_admitted = enter_gate_together(job.pass);

    if (is_admitted && job.mode < SMIPC_WIDEN) {
        dispatch<reduction>(job.arithmetic, job, operands);
    } else if (is_admitted) {
        job.arithmetic.kind == SMIPC_FLOAT16 ? convert<float16>(job, operands[0])
                                             : convert<bfloat16>(job, operands[0]);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        finish_together(job.pass, job.signal, is_admitted);
    }
}

extern "C" __global__ void smipc_reduce_few(const __grid_constant__ smipc_few_operands_t job)
{
    reduce(job.head, job.rank);
}

extern "C" __global__ void smipc_reduce(const __grid_constant__ smipc_reduction_t job)
{
    reduce(job.head, job.rank);
}

#endif
