/* How kernels combine the elements of each type. number<T>::load gives the value to compute with,
 * combine() the next totals, and number<T>::store the element for one.
 *
 * Only the type is a template argument. A branch on the operator costs nothing beside the loads,
 * and a loop for each pair would take minutes to compile. */
#ifndef SMIPC_GPU_CUDA_KERNELS_COMBINE_CUH
#define SMIPC_GPU_CUDA_KERNELS_COMBINE_CUH

#include "reduce/float16.h"
#include "reduce/operators.h"

#include <type_traits>

template <typename T> struct number {
    using value = T;

    static __device__ value load(T element)
    {
        return element;
    }
    static __device__ T store(value total)
    {
        return total;
    }
};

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

#define SHORT_FLOAT(name)                                                                          \
    struct name {                                                                                  \
        uint16_t bits;                                                                             \
    };                                                                                             \
    template <> struct number<name> {                                                              \
        using value = float;                                                                       \
        static __device__ value load(name element)                                                 \
        {                                                                                          \
            return smipc_from_##name(element.bits);                                                \
        }                                                                                          \
        static __device__ name store(value total)                                                  \
        {                                                                                          \
            return {smipc_to_##name(total)};                                                       \
        }                                                                                          \
    };
SHORT_FLOAT(float16)
SHORT_FLOAT(bfloat16)

/* Without padding, so a value may lie off its own alignment. */
template <typename Value, typename Index> struct packed_pair {
    using word = std::conditional_t<sizeof(Value) < sizeof(uint32_t), uint16_t, uint32_t>;

    word words[(sizeof(Value) + sizeof(Index)) / sizeof(word)];
};

template <typename Value, typename Index> struct number<packed_pair<Value, Index>> {
    using element = packed_pair<Value, Index>;
    struct value {
        Value number;
        Index index;
    };
    static constexpr size_t index_at = sizeof(Value) / sizeof(typename element::word);

    static __device__ value load(element packed)
    {
        value pair;

        memcpy(&pair.number, packed.words, sizeof(Value));
        memcpy(&pair.index, &packed.words[index_at], sizeof(Index));
        return pair;
    }

    static __device__ element store(value pair)
    {
        element packed;

        memcpy(packed.words, &pair.number, sizeof(Value));
        memcpy(&packed.words[index_at], &pair.index, sizeof(Index));
        return packed;
    }
};

template <typename T> constexpr bool is_pair = false;
template <typename Value, typename Index> constexpr bool is_pair<packed_pair<Value, Index>> = true;
template <typename T> constexpr bool is_complex = false;
template <typename Real> constexpr bool is_complex<complex<Real>> = true;

#define NUMBER_CASE(name, expression)                                                              \
    case SMIPC_##name:                                                                             \
        for (uint32_t i = 0; i < count; i++) {                                                     \
            const Value a = totals[i];                                                             \
            const Value b = next[i];                                                               \
            totals[i] = (Value)(expression);                                                       \
        }                                                                                          \
        break;

#define PAIR_CASE(name, expression)                                                                \
    case SMIPC_##name:                                                                             \
        for (uint32_t i = 0; i < count; i++) {                                                     \
            const auto a = next[i].number;                                                         \
            const auto b = totals[i].number;                                                       \
            totals[i] =                                                                            \
                (expression) || (a == b && next[i].index < totals[i].index) ? next[i] : totals[i]; \
        }                                                                                          \
        break;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is statements */
#define SWITCH(CASES)                                                                              \
    switch (op) {                                                                                  \
        CASES                                                                                      \
    default:                                                                                       \
        break;                                                                                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* totals[i] = totals[i] op next[i] */
template <typename T, uint32_t count, typename Value = typename number<T>::value>
static __device__ __forceinline__ void combine(smipc_operator_t op, Value *totals,
                                               const Value *next)
{
    if constexpr (is_pair<T>) {
        SWITCH(SMIPC_PAIR_OPERATORS(PAIR_CASE))
    } else if constexpr (std::is_integral_v<T>) {
        using Wide [[maybe_unused]] =
            std::conditional_t<sizeof(T) <= sizeof(uint32_t), uint32_t, uint64_t>;
        if constexpr (std::is_signed_v<T>) {
            SWITCH(SMIPC_ORDER_OPERATORS(NUMBER_CASE))
        } else {
            SWITCH(SMIPC_OPERATORS(NUMBER_CASE))
        }
    } else {
        using Wide = Value;
        if constexpr (is_complex<T>) {
            SWITCH(SMIPC_COMPLEX_OPERATORS(NUMBER_CASE))
        } else {
            SWITCH(SMIPC_REAL_OPERATORS(NUMBER_CASE))
        }
    }
}

#define TYPE_CASE(is_of_kind, ...)                                                                 \
    if ((is_of_kind) && arithmetic.element_size == sizeof(__VA_ARGS__)) {                          \
        return Action<__VA_ARGS__>::run(arguments...);                                             \
    }
#define INTEGER_CASE(bits)                                                                         \
    TYPE_CASE(needs_sign, int##bits##_t) TYPE_CASE(kind <= SMIPC_UNSIGNED, uint##bits##_t)
#define PAIR_TYPE_CASE(KIND, Value, Index)                                                         \
    TYPE_CASE(kind == SMIPC_##KIND, packed_pair<Value, Index>)

/* Calls Action<T>::run(arguments...). Only the order of integers depends on their sign. */
template <template <typename> class Action, typename... Arguments>
static __device__ void dispatch(const smipc_arithmetic_t &arithmetic, const Arguments &...arguments)
{
    const smipc_number_kind_t kind = arithmetic.kind;
    const bool needs_sign =
        kind == SMIPC_SIGNED && (arithmetic.op == SMIPC_MAX || arithmetic.op == SMIPC_MIN);

    TYPE_CASE(kind == SMIPC_REAL, float)
    TYPE_CASE(kind == SMIPC_REAL, double)
    TYPE_CASE(kind == SMIPC_FLOAT16, float16)
    TYPE_CASE(kind == SMIPC_BFLOAT16, bfloat16)
    INTEGER_CASE(8)
    INTEGER_CASE(16)
    INTEGER_CASE(32)
    INTEGER_CASE(64)
    TYPE_CASE(kind == SMIPC_COMPLEX, complex<float>)
    TYPE_CASE(kind == SMIPC_COMPLEX, complex<double>)
    SMIPC_PAIRS(PAIR_TYPE_CASE)
}

#endif
