/* How kernels combine the elements of each type. number<T>::load gives the value to compute with,
 * operation<op>::combine the next total, and number<T>::store the element for it. */
#ifndef SMIPC_DEVICE_COMBINE_CUH
#define SMIPC_DEVICE_COMBINE_CUH

#include "device/float16.h"
#include "device/operators.h"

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

#define PAIR_OPERATION(name, expression)                                                           \
    template <> struct operation<SMIPC_##name> {                                                   \
        template <typename T> static __device__ T combine(T kept, T next)                          \
        {                                                                                          \
            const auto a = next.number;                                                            \
            const auto b = kept.number;                                                            \
            return (expression) || (a == b && next.index < kept.index) ? next : kept;              \
        }                                                                                          \
    };
SMIPC_PAIR_OPERATORS(PAIR_OPERATION)

/* dispatch<Action>(arithmetic, arguments...) calls Action<op, T>::run(arguments...). */

/* Only the order of integers depends on their sign, so the other operators share their code. */
template <template <smipc_operator_t, typename> class Action, smipc_operator_t op, typename T,
          typename... Arguments>
static __device__ void dispatch_sign(const smipc_arithmetic_t &arithmetic,
                                     const Arguments &...arguments)
{
    if constexpr (std::is_integral_v<T> && (op == SMIPC_MAX || op == SMIPC_MIN)) {
        if (arithmetic.kind == SMIPC_SIGNED) {
            return Action<op, std::make_signed_t<T>>::run(arguments...);
        }
    }
    Action<op, T>::run(arguments...);
}

#define OPERATOR_CASE(name, expression)                                                            \
    case SMIPC_##name:                                                                             \
        return dispatch_sign<Action, SMIPC_##name, T>(arithmetic, arguments...);

#define DISPATCHER(name, OPERATORS)                                                                \
    template <template <smipc_operator_t, typename> class Action, typename T,                      \
              typename... Arguments>                                                               \
    static __device__ void name(const smipc_arithmetic_t &arithmetic,                              \
                                const Arguments &...arguments)                                     \
    {                                                                                              \
        switch (arithmetic.op) {                                                                   \
            OPERATORS(OPERATOR_CASE)                                                               \
        default:                                                                                   \
            return;                                                                                \
        }                                                                                          \
    }

DISPATCHER(dispatch_complex, SMIPC_COMPLEX_OPERATORS)
DISPATCHER(dispatch_real, SMIPC_REAL_OPERATORS)
DISPATCHER(dispatch_integer, SMIPC_OPERATORS)
DISPATCHER(dispatch_pair, SMIPC_PAIR_OPERATORS)

#define TYPE_CASE(is_of_kind, dispatcher, ...)                                                     \
    if ((is_of_kind) && arithmetic.element_size == sizeof(__VA_ARGS__)) {                          \
        return dispatcher<Action, __VA_ARGS__>(arithmetic, arguments...);                          \
    }
#define PAIR_CASE(KIND, Value, Index)                                                              \
    TYPE_CASE(kind == SMIPC_##KIND, dispatch_pair, packed_pair<Value, Index>)

template <template <smipc_operator_t, typename> class Action, typename... Arguments>
static __device__ void dispatch(const smipc_arithmetic_t &arithmetic, const Arguments &...arguments)
{
    const smipc_number_kind_t kind = arithmetic.kind;

    TYPE_CASE(kind == SMIPC_REAL, dispatch_real, float)
    TYPE_CASE(kind == SMIPC_REAL, dispatch_real, double)
    TYPE_CASE(kind == SMIPC_FLOAT16, dispatch_real, float16)
    TYPE_CASE(kind == SMIPC_BFLOAT16, dispatch_real, bfloat16)
    TYPE_CASE(kind <= SMIPC_UNSIGNED, dispatch_integer, uint8_t)
    TYPE_CASE(kind <= SMIPC_UNSIGNED, dispatch_integer, uint16_t)
    TYPE_CASE(kind <= SMIPC_UNSIGNED, dispatch_integer, uint32_t)
    TYPE_CASE(kind <= SMIPC_UNSIGNED, dispatch_integer, uint64_t)
    TYPE_CASE(kind == SMIPC_COMPLEX, dispatch_complex, complex<float>)
    TYPE_CASE(kind == SMIPC_COMPLEX, dispatch_complex, complex<double>)
    SMIPC_PAIRS(PAIR_CASE)
}

#endif
