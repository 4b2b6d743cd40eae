/* The reduction operators, under MPI's names, for the kernel, the CPU and the coll component. */
#ifndef SMIPC_DEVICE_OPERATORS_H
#define SMIPC_DEVICE_OPERATORS_H

#include <stdbool.h>
#include <stdint.h>

/* X(name, the result for the operands a and b). Whoever expands these defines `Wide`, the type to
 * compute in: integers wrap around only when they are unsigned, and no narrower than int. */
/* clang-format off */
#define SMIPC_COMPLEX_OPERATORS(X)                                                                 \
    X(SUM, (Wide)a + (Wide)b)                                                                      \
    X(PROD, (Wide)a * (Wide)b)
#define SMIPC_REAL_OPERATORS(X)                                                                    \
    SMIPC_COMPLEX_OPERATORS(X)                                                                     \
    X(MAX, a > b ? a : b)                                                                          \
    X(MIN, a < b ? a : b)
#define SMIPC_OPERATORS(X)                                                                         \
    SMIPC_REAL_OPERATORS(X)                                                                        \
    X(LAND, a != 0 && b != 0)                                                                      \
    X(LOR, a != 0 || b != 0)                                                                       \
    X(LXOR, (a != 0) != (b != 0))                                                                  \
    X(BAND, a & b)                                                                                 \
    X(BOR, a | b)                                                                                  \
    X(BXOR, a ^ b)
/* clang-format on */

typedef enum smipc_operator {
#define SMIPC_OPERATOR_ENUMERATOR(name, result) SMIPC_##name,
    SMIPC_OPERATORS(SMIPC_OPERATOR_ENUMERATOR)
} smipc_operator_t;

typedef enum smipc_number_kind {
    SMIPC_SIGNED,
    SMIPC_UNSIGNED,
    SMIPC_REAL,
    SMIPC_COMPLEX,
} smipc_number_kind_t;

typedef struct smipc_arithmetic {
    smipc_operator_t op;
    smipc_number_kind_t kind;
    uint32_t element_size;
} smipc_arithmetic_t;

#define SMIPC_OPERATOR_BIT(name, result) | 1U << SMIPC_##name

/* Is the operator defined for this kind of number? */
static inline bool smipc_arithmetic_is_defined(const smipc_arithmetic_t *arithmetic)
{
    const unsigned defined =
        arithmetic->kind == SMIPC_COMPLEX ? 0 SMIPC_COMPLEX_OPERATORS(SMIPC_OPERATOR_BIT)
        : arithmetic->kind == SMIPC_REAL  ? 0 SMIPC_REAL_OPERATORS(SMIPC_OPERATOR_BIT)
                                          : 0 SMIPC_OPERATORS(SMIPC_OPERATOR_BIT);

    return (defined >> arithmetic->op & 1) != 0;
}

#endif
