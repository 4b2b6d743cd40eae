#include "config.h"

#include "reduce/arithmetic.h"

#include "reduce/float16.h"
#include "util/base.h"

#include <stdlib.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */

#define CASE(name, expression)                                                                     \
    case SMIPC_##name:                                                                             \
        for (size_t i = 0; i < bytes / sizeof(Element); i++) {                                     \
            const Element a = ((Element *)result)[i];                                              \
            const Element b = ((const Element *)operand)[i];                                       \
            ((Element *)result)[i] = (Element)(expression);                                        \
        }                                                                                          \
        break;

#define COMBINER(name)                                                                             \
    static void name(smipc_operator_t op, void *result, const void *operand, size_t bytes)

#define SCALAR(name, T, WideT, OPERATORS)                                                          \
    COMBINER(name)                                                                                 \
    {                                                                                              \
        typedef T Element;                                                                         \
        typedef WideT Wide;                                                                        \
        switch (op) {                                                                              \
            OPERATORS(CASE)                                                                        \
        default:                                                                                   \
            break;                                                                                 \
        }                                                                                          \
    }

#define INTEGER(name, T) SCALAR(name, T, uint64_t, SMIPC_OPERATORS)

/* C's complex product treats infinities in its own way, so the kernel's is spelt out. */
#define REAL_AND_COMPLEX(real_name, complex_name, T)                                               \
    SCALAR(real_name, T, T, SMIPC_REAL_OPERATORS)                                                  \
    COMBINER(complex_name)                                                                         \
    {                                                                                              \
        if (op == SMIPC_SUM) {                                                                     \
            real_name(op, result, operand, bytes);                                                 \
            return;                                                                                \
        }                                                                                          \
        for (size_t i = 0; i < bytes / sizeof(T); i += 2) {                                        \
            T *a = (T *)result + i;                                                                \
            const T *b = (const T *)operand + i;                                                   \
            const T real = a[0] * b[0] - a[1] * b[1];                                              \
            a[1] = a[0] * b[1] + a[1] * b[0];                                                      \
            a[0] = real;                                                                           \
        }                                                                                          \
    }

INTEGER(signed_8, int8_t)
INTEGER(signed_16, int16_t)
INTEGER(signed_32, int32_t)
INTEGER(signed_64, int64_t)
INTEGER(unsigned_8, uint8_t)
INTEGER(unsigned_16, uint16_t)
INTEGER(unsigned_32, uint32_t)
INTEGER(unsigned_64, uint64_t)
REAL_AND_COMPLEX(real_32, complex_64, float)
REAL_AND_COMPLEX(real_64, complex_128, double)

#define PAIR_CASE(name, expression)                                                                \
    case SMIPC_##name:                                                                             \
        wins = (expression);                                                                       \
        break;

#define PAIR(kind, Value, Index)                                                                   \
    COMBINER(pair_##Value##_##Index)                                                               \
    {                                                                                              \
        typedef struct __attribute__((packed)) {                                                   \
            Value value;                                                                           \
            Index index;                                                                           \
        } Pair;                                                                                    \
        for (size_t i = 0; i < bytes / sizeof(Pair); i++) {                                        \
            Pair *kept = (Pair *)result + i;                                                       \
            const Pair next = ((const Pair *)operand)[i];                                          \
            const Value a = next.value;                                                            \
            const Value b = kept->value;                                                           \
            bool wins = false;                                                                     \
            switch (op) {                                                                          \
                SMIPC_PAIR_OPERATORS(PAIR_CASE)                                                    \
            default:                                                                               \
                break;                                                                             \
            }                                                                                      \
            if (wins || (a == b && next.index < kept->index)) {                                    \
                *kept = next;                                                                      \
            }                                                                                      \
        }                                                                                          \
    }

SMIPC_PAIRS(PAIR)

/* NOLINTEND(bugprone-macro-parentheses) */

#define PAIR_COMBINER(kind, Value, Index)                                                          \
    [SMIPC_##kind][sizeof(Value) + sizeof(Index)] = pair_##Value##_##Index,

/* result[i] = result[i] op operand[i] */
static void combine(const smipc_arithmetic_t *arithmetic, void *result, const void *operand,
                    size_t bytes)
{
    /* By kind and size. */
    static void (*const combiners[][17])(smipc_operator_t, void *, const void *, size_t) = {
        [SMIPC_SIGNED] = {[1] = signed_8, [2] = signed_16, [4] = signed_32, [8] = signed_64},
        [SMIPC_UNSIGNED] =
            {[1] = unsigned_8, [2] = unsigned_16, [4] = unsigned_32, [8] = unsigned_64},
        [SMIPC_REAL] = {[4] = real_32, [8] = real_64},
        [SMIPC_COMPLEX] = {[8] = complex_64, [16] = complex_128},
        SMIPC_PAIRS(PAIR_COMBINER)};

    combiners[arithmetic->kind][arithmetic->element_size](arithmetic->op, result, operand, bytes);
}

/* Widening and narrowing work in place, on as many floats as `bytes` holds 16-bit numbers. */
static void widen(smipc_number_kind_t kind, char *numbers, size_t bytes)
{
    for (size_t i = bytes / sizeof(uint16_t); i-- > 0;) {
        uint16_t bits = 0;

        memcpy(&bits, numbers + i * sizeof(bits), sizeof(bits));

        const float value =
            kind == SMIPC_FLOAT16 ? smipc_from_float16(bits) : smipc_from_bfloat16(bits);

        memcpy(numbers + i * sizeof(value), &value, sizeof(value));
    }
}

static void narrow(smipc_number_kind_t kind, char *numbers, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint16_t); i++) {
        float value = 0;

        memcpy(&value, numbers + i * sizeof(value), sizeof(value));

        const uint16_t bits =
            kind == SMIPC_FLOAT16 ? smipc_to_float16(value) : smipc_to_bfloat16(value);

        memcpy(numbers + i * sizeof(bits), &bits, sizeof(bits));
    }
}

static void reduce(const smipc_arithmetic_t *arithmetic, bool is_scan, void *const *operands,
                   int count, size_t bytes)
{
    void *total = memcpy(smipc_allocate(bytes), operands[0], bytes);

    for (int rank = 1; rank < count; rank++) {
        combine(arithmetic, total, operands[rank], bytes);
        if (is_scan || rank == count - 1) {
            memcpy(operands[rank], total, bytes);
        }
    }
    free(total);
}

void smipc_reduce_on_cpu(const smipc_arithmetic_t *arithmetic, smipc_reduce_mode_t mode,
                         void *const *operands, int count, size_t bytes)
{
    const smipc_arithmetic_t floats = {arithmetic->op, SMIPC_REAL, sizeof(float)};
    const bool is_scan = mode == SMIPC_SCAN || mode == SMIPC_EXSCAN;

    if (!smipc_arithmetic_is_16_bit_float(arithmetic)) {
        reduce(arithmetic, is_scan, operands, count, bytes);
        return;
    }
    for (int rank = 0; rank < count && mode != SMIPC_NARROW; rank++) {
        widen(arithmetic->kind, operands[rank], bytes);
    }
    reduce(&floats, is_scan, operands, count, 2 * bytes);
    for (int rank = is_scan ? 0 : count - 1; rank < count && mode != SMIPC_WIDEN; rank++) {
        narrow(arithmetic->kind, operands[rank], bytes);
    }
}
