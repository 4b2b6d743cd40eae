#include "config.h"

#include "coll/arithmetic.h"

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

/* NOLINTEND(bugprone-macro-parentheses) */

void smipc_combine(const smipc_arithmetic_t *arithmetic, void *result, const void *operand,
                   size_t bytes)
{
    /* By kind, and by the logarithm of the size. */
    static void (*const combiners[][5])(smipc_operator_t, void *, const void *, size_t) = {
        [SMIPC_SIGNED] = {signed_8, signed_16, signed_32, signed_64},
        [SMIPC_UNSIGNED] = {unsigned_8, unsigned_16, unsigned_32, unsigned_64},
        [SMIPC_REAL] = {[2] = real_32, real_64},
        [SMIPC_COMPLEX] = {[3] = complex_64, complex_128},
    };

    combiners[arithmetic->kind][__builtin_ctz(arithmetic->element_size)](arithmetic->op, result,
                                                                         operand, bytes);
}
