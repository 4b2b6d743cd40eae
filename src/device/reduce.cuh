/* The reduction kernel. One thread combines an element of every input, always in rank order, and
 * stores it in every output: all ranks get the same bits, and an output may be its own input. */
#ifndef SMIPC_DEVICE_REDUCE_CUH
#define SMIPC_DEVICE_REDUCE_CUH

#include "device/kernel_args.h"
#include "device/kernel_memory.cuh"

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

/* Promotion to int would let the product overflow. */
static __device__ uint16_t multiply(uint16_t a, uint16_t b)
{
    return (uint16_t)((uint32_t)a * b);
}

template <typename T> static __device__ T multiply(T a, T b)
{
    return (T)(a * b);
}

template <smipc_operator_t op, typename T> static __device__ T combine(T a, T b)
{
    if constexpr (op == SMIPC_SUM) {
        return (T)(a + b);
    } else if constexpr (op == SMIPC_PROD) {
        return multiply(a, b);
    } else if constexpr (op == SMIPC_MAX) {
        return a > b ? a : b;
    } else if constexpr (op == SMIPC_MIN) {
        return a < b ? a : b;
    } else if constexpr (op == SMIPC_LAND) {
        return (T)(a != 0 && b != 0);
    } else if constexpr (op == SMIPC_LOR) {
        return (T)(a != 0 || b != 0);
    } else if constexpr (op == SMIPC_LXOR) {
        return (T)((a != 0) != (b != 0));
    } else if constexpr (op == SMIPC_BAND) {
        return (T)(a & b);
    } else if constexpr (op == SMIPC_BOR) {
        return (T)(a | b);
    } else {
        return (T)(a ^ b);
    }
}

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
                result.item[i] = combine<op>(result.item[i], next.item[i]);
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

template <typename T> static __device__ void reduce_arithmetic(const smipc_reduction_t &job)
{
    job.arithmetic.op == SMIPC_SUM ? reduce<SMIPC_SUM, T>(job) : reduce<SMIPC_PROD, T>(job);
}

template <typename T> static __device__ void reduce_extreme(const smipc_reduction_t &job)
{
    job.arithmetic.op == SMIPC_MAX ? reduce<SMIPC_MAX, T>(job) : reduce<SMIPC_MIN, T>(job);
}

template <typename T> static __device__ void reduce_real(const smipc_reduction_t &job)
{
    job.arithmetic.op <= SMIPC_PROD ? reduce_arithmetic<T>(job) : reduce_extreme<T>(job);
}

/* Only the order of integers depends on their sign. */
template <typename Signed, typename T>
static __device__ void reduce_integer(const smipc_reduction_t &job)
{
    switch (job.arithmetic.op) {
    case SMIPC_SUM:
    case SMIPC_PROD:
        return reduce_arithmetic<T>(job);
    case SMIPC_MAX:
    case SMIPC_MIN:
        return job.arithmetic.kind == SMIPC_SIGNED ? reduce_extreme<Signed>(job)
                                                   : reduce_extreme<T>(job);
    case SMIPC_LAND:
        return reduce<SMIPC_LAND, T>(job);
    case SMIPC_LOR:
        return reduce<SMIPC_LOR, T>(job);
    case SMIPC_LXOR:
        return reduce<SMIPC_LXOR, T>(job);
    case SMIPC_BAND:
        return reduce<SMIPC_BAND, T>(job);
    case SMIPC_BOR:
        return reduce<SMIPC_BOR, T>(job);
    default:
        return reduce<SMIPC_BXOR, T>(job);
    }
}

extern "C" __global__ void smipc_reduce(const __grid_constant__ smipc_reduction_t job)
{
    if (job.arithmetic.kind == SMIPC_REAL) {
        job.arithmetic.element_size == sizeof(float) ? reduce_real<float>(job)
                                                     : reduce_real<double>(job);
    } else if (job.arithmetic.kind == SMIPC_COMPLEX) {
        job.arithmetic.element_size == sizeof(complex<float>)
            ? reduce_arithmetic<complex<float>>(job)
            : reduce_arithmetic<complex<double>>(job);
    } else if (job.arithmetic.element_size == sizeof(uint8_t)) {
        reduce_integer<int8_t, uint8_t>(job);
    } else if (job.arithmetic.element_size == sizeof(uint16_t)) {
        reduce_integer<int16_t, uint16_t>(job);
    } else if (job.arithmetic.element_size == sizeof(uint32_t)) {
        reduce_integer<int32_t, uint32_t>(job);
    } else {
        reduce_integer<int64_t, uint64_t>(job);
    }
}

#endif
