/* The reduction kernel. One thread combines an element of every input, always in rank order, and
 * stores it in every output: all ranks get the same bits, and an output may be its own input. */
#ifndef SMIPC_DEVICE_REDUCE_CUH
#define SMIPC_DEVICE_REDUCE_CUH

#include "device/kernel_args.h"
#include "device/kernel_memory.cuh"

#include <type_traits>

template <typename Real> struct complex {
    Real real;
    Real imaginary;
};

template <typename Real> static __device__ complex<Real> operator+(complex<Real> a, complex<Real> b)
{
    return {a.real + b.real, a.imaginary + b.imaginary};
}

template <typename Real> static __device__ complex<Real> operator*(complex<Real> a, complex<Real> b)
{
    return {a.real * b.real - a.imaginary * b.imaginary,
            a.real * b.imaginary + a.imaginary * b.real};
}

template <smipc_operator_t op> struct operation;

#define OPERATION(name, expression)                                                                \
    template <> struct operation<SMIPC_##name> {                                                   \
        template <typename T> static __device__ T combine(T a, T b)                                \
        {                                                                                          \
            using Wide [[maybe_unused]] =                                                          \
                std::conditional_t<sizeof(T) < sizeof(uint32_t), uint32_t, T>;                     \
            return (T)(expression);                                                                \
        }                                                                                          \
    };
SMIPC_OPERATORS(OPERATION)

template <typename T, uint32_t alignment> struct alignas(alignment) elements {
    T item[alignment > sizeof(T) ? alignment / sizeof(T) : 1];
};

template <smipc_operator_t op, typename Group>
static __device__ void reduce_groups(const smipc_reduction_t &job, uint64_t first, uint64_t end)
{
    const uint64_t step = (uint64_t)gridDim.x * blockDim.x * sizeof(Group);

    for (uint64_t at = first + ((uint64_t)blockIdx.x * blockDim.x + threadIdx.x) * sizeof(Group);
         at < end; at += step) {
        Group result = *smipc_global<const Group>(job.rank[0].input + at);

        for (uint32_t rank = 1; rank < job.ranks; rank++) {
            const Group next = *smipc_global<const Group>(job.rank[rank].input + at);

            for (uint32_t i = 0; i < sizeof(Group) / sizeof(next.item[0]); i++) {
                result.item[i] = operation<op>::combine(result.item[i], next.item[i]);
            }
        }
        for (uint32_t rank = 0; rank < job.ranks; rank++) {
            if (job.rank[rank].first <= at && at < job.rank[rank].end) {
                *smipc_global<Group>(job.rank[rank].output + at) = result;
            }
        }
    }
}

template <smipc_operator_t op, typename T>
static __device__ __noinline__ void reduce(const smipc_reduction_t &job)
{
    reduce_groups<op, elements<T, SMIPC_REDUCE_WORD>>(job, job.first, job.end_of_words);
    reduce_groups<op, elements<T, alignof(T)>>(job, job.end_of_words, job.end);
}

/* Only the order of integers depends on their sign, so the other operators share their code. */
template <smipc_operator_t op, typename T>
static __device__ void reduce_kind(const smipc_reduction_t &job)
{
    if constexpr (std::is_integral_v<T> && (op == SMIPC_MAX || op == SMIPC_MIN)) {
        if (job.arithmetic.kind == SMIPC_SIGNED) {
            return reduce<op, std::make_signed_t<T>>(job);
        }
    }
    reduce<op, T>(job);
}

#define CASE(name, expression)                                                                     \
    case SMIPC_##name:                                                                             \
        return reduce_kind<SMIPC_##name, T>(job);

#define DISPATCHER(name, OPERATORS)                                                                \
    template <typename T> static __device__ void name(const smipc_reduction_t &job)                \
    {                                                                                              \
        switch (job.arithmetic.op) {                                                               \
            OPERATORS(CASE)                                                                        \
        default:                                                                                   \
            return;                                                                                \
        }                                                                                          \
    }

DISPATCHER(reduce_complex, SMIPC_COMPLEX_OPERATORS)
DISPATCHER(reduce_real, SMIPC_REAL_OPERATORS)
DISPATCHER(reduce_integer, SMIPC_OPERATORS)

extern "C" __global__ void smipc_reduce(const __grid_constant__ smipc_reduction_t job)
{
    if (job.arithmetic.kind == SMIPC_REAL) {
        job.arithmetic.element_size == sizeof(float) ? reduce_real<float>(job)
                                                     : reduce_real<double>(job);
    } else if (job.arithmetic.kind == SMIPC_COMPLEX) {
        job.arithmetic.element_size == sizeof(complex<float>)
            ? reduce_complex<complex<float>>(job)
            : reduce_complex<complex<double>>(job);
    } else if (job.arithmetic.element_size == sizeof(uint8_t)) {
        reduce_integer<uint8_t>(job);
    } else if (job.arithmetic.element_size == sizeof(uint16_t)) {
        reduce_integer<uint16_t>(job);
    } else if (job.arithmetic.element_size == sizeof(uint32_t)) {
        reduce_integer<uint32_t>(job);
    } else {
        reduce_integer<uint64_t>(job);
    }
}

#endif
