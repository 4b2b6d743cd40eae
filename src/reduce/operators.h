/* The reduction operators, under MPI's names, for the kernel, the CPU and the coll component. */
#ifndef SMIPC_REDUCE_OPERATORS_H
#define SMIPC_REDUCE_OPERATORS_H

#include <stdbool.h>
#include <stdint.h>

/* X(name, the result for the operands a and b). Whoever expands these defines `Wide`, the type to
 * compute in: integers wrap around only when they are unsigned, and no narrower than int. */
/* clang-format off */
#define SMIPC_COMPLEX_OPERATORS(X)                                                                 \
    X(SUM, (Wide)a + (Wide)b)                                                                      \
    X(PROD, (Wide)a * (Wide)b)
#define SMIPC_ORDER_OPERATORS(X)                                                                   \
    X(MAX, a > b ? a : b)                                                                          \
    X(MIN, a < b ? a : b)
#define SMIPC_REAL_OPERATORS(X) SMIPC_COMPLEX_OPERATORS(X) SMIPC_ORDER_OPERATORS(X)
#define SMIPC_OPERATORS(X)                                                                         \
    SMIPC_REAL_OPERATORS(X)                                                                        \
    X(LAND, a != 0 && b != 0)                                                                      \
    X(LOR, a != 0 || b != 0)                                                                       \
    X(LXOR, (a != 0) != (b != 0))                                                                  \
    X(BAND, a & b)                                                                                 \
    X(BOR, a | b)                                                                                  \
    X(BXOR, a ^ b)
/* clang-format on */

/* X(name, whether the value a wins over b). Of equal values, the lower index does. */
#define SMIPC_PAIR_OPERATORS(X) X(MAXLOC, a > b) X(MINLOC, a < b)

typedef enum smipc_operator {
#define SMIPC_OPERATOR_ENUMERATOR(name, result) SMIPC_##name,
    SMIPC_OPERATORS(SMIPC_OPERATOR_ENUMERATOR) SMIPC_PAIR_OPERATORS(SMIPC_OPERATOR_ENUMERATOR)
} smipc_operator_t;

typedef enum smipc_number_kind {
    SMIPC_SIGNED,
    SMIPC_UNSIGNED,
    SMIPC_REAL,
    SMIPC_COMPLEX,
    SMIPC_FLOAT16, /* 16-bit floats are accumulated as floats, and rounded once */
    SMIPC_BFLOAT16,
    SMIPC_INTEGER_AND_INT, /* a pair is a value and its index, with no padding */
    SMIPC_REAL_AND_INT,
    SMIPC_TWO_REALS
} smipc_number_kind_t;

/* X(kind, the value's type, the index's) */
#define SMIPC_PAIRS(X)                                                                             \
    X(INTEGER_AND_INT, int16_t, int32_t)                                                           \
    X(INTEGER_AND_INT, int32_t, int32_t)                                                           \
    X(INTEGER_AND_INT, int64_t, int32_t)                                                           \
    X(REAL_AND_INT, float, int32_t)                                                                \
    X(REAL_AND_INT, double, int32_t)                                                               \
    X(TWO_REALS, float, float)                                                                     \
    X(TWO_REALS, double, double)

typedef struct smipc_arithmetic {
    smipc_operator_t op;
    smipc_number_kind_t kind;
    uint32_t element_size;
} smipc_arithmetic_t;

/* What becomes of the operands, which are always combined in rank order. */
typedef enum smipc_reduce_mode {
    SMIPC_TOTAL,
    SMIPC_SCAN,
    SMIPC_EXSCAN,
    SMIPC_WIDEN, /* converts one operand from 16 bits to floats; SMIPC_NARROW does the reverse */
    SMIPC_NARROW
} smipc_reduce_mode_t;

#define SMIPC_OPERATOR_BIT(name, result) | 1U << SMIPC_##name

/* Is the operator defined for this kind of number? */
static inline bool smipc_arithmetic_is_defined(const smipc_arithmetic_t *arithmetic)
{
    const smipc_number_kind_t kind = arithmetic->kind;
    const unsigned defined = kind >= SMIPC_INTEGER_AND_INT
                                 ? 0 SMIPC_PAIR_OPERATORS(SMIPC_OPERATOR_BIT)
                             : kind == SMIPC_COMPLEX ? 0 SMIPC_COMPLEX_OPERATORS(SMIPC_OPERATOR_BIT)
                             : kind >= SMIPC_REAL    ? 0 SMIPC_REAL_OPERATORS(SMIPC_OPERATOR_BIT)
                                                     : 0 SMIPC_OPERATORS(SMIPC_OPERATOR_BIT);

    return (defined >> arithmetic->op & 1) != 0;
}

static inline bool smipc_arithmetic_is_16_bit_float(const smipc_arithmetic_t *arithmetic)
{
    return arithmetic->kind == SMIPC_FLOAT16 || arithmetic->kind == SMIPC_BFLOAT16;
}

/* What the kernel needs of an operand's address. */
static inline uint32_t smipc_arithmetic_alignment(const smipc_arithmetic_t *arithmetic)
{
    const uint32_t size = arithmetic->element_size;

    return arithmetic->kind >= SMIPC_INTEGER_AND_INT ? (size % 4 == 0 ? 4 : 2)
           : arithmetic->kind == SMIPC_COMPLEX       ? size / 2
                                                     : size;
}

#endif
