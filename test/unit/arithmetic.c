/* smipc_combine against one element at a time, computed in the widest type and then narrowed. */
#include "config.h"

#include "coll/arithmetic.h"
#include "unit/operands.h"
#include "unit/unit.h"

#include <stdbool.h>
#include <string.h>

static void combine_integer(const smipc_arithmetic_t *arithmetic, uint8_t *result,
                            const uint8_t *operand)
{
    const uint32_t size = arithmetic->element_size;
    const uint64_t sign = arithmetic->kind == SMIPC_SIGNED ? (uint64_t)1 << (8 * size - 1) : 0;
    uint64_t a = 0;
    uint64_t b = 0;

    memcpy(&a, result, size);
    memcpy(&b, operand, size);

    const bool is_less = (a ^ sign) < (b ^ sign);
    const uint64_t results[] = {
        [SMIPC_SUM] = a + b,           [SMIPC_PROD] = a * b,  [SMIPC_MAX] = is_less ? b : a,
        [SMIPC_MIN] = is_less ? a : b, [SMIPC_LAND] = a && b, [SMIPC_LOR] = a || b,
        [SMIPC_LXOR] = !a ^ !b,        [SMIPC_BAND] = a & b,  [SMIPC_BOR] = a | b,
        [SMIPC_BXOR] = a ^ b,
    };

    memcpy(result, &results[arithmetic->op], size);
}

/* A double is wide enough that rounding twice gives the float result. Volatile prevents fusing. */
static double multiply(double a, double b, uint32_t size)
{
    const volatile double product = a * b;

    return size == sizeof(float) ? (float)product : product;
}

static void combine_real(const smipc_arithmetic_t *arithmetic, uint8_t *result,
                         const uint8_t *operand)
{
    const uint32_t size = scalar_size(arithmetic);
    const double a = load_real(result, size);
    const double b = load_real(operand, size);
    double results[] = {
        [SMIPC_SUM] = a + b,
        [SMIPC_PROD] = multiply(a, b, size),
        [SMIPC_MAX] = a > b ? a : b,
        [SMIPC_MIN] = a < b ? a : b,
    };

    if (arithmetic->kind == SMIPC_COMPLEX) {
        const double ai = load_real(result + size, size);
        const double bi = load_real(operand + size, size);

        results[SMIPC_PROD] -= multiply(ai, bi, size);
        store_real(result + size, size,
                   arithmetic->op == SMIPC_SUM ? ai + bi
                                               : multiply(a, bi, size) + multiply(ai, b, size));
    }
    store_real(result, size, results[arithmetic->op]);
}

/* The first and the last element must stay as they are. */
static void check_reduction(const smipc_arithmetic_t *arithmetic, const operand_t *a,
                            const operand_t *b)
{
    const size_t size = arithmetic->element_size;
    operand_t actual = *a;
    operand_t expected = *a;

    for (size_t at = size; at < OPERAND_BYTES - size; at += size) {
        (arithmetic->kind < SMIPC_REAL ? combine_integer : combine_real)(
            arithmetic, &expected.bytes[at], &b->bytes[at]);
    }
    smipc_combine(arithmetic, actual.bytes, b->bytes, 0);
    smipc_combine(arithmetic, actual.bytes + size, b->bytes + size, OPERAND_BYTES - 2 * size);
    expect_same_numbers(arithmetic, &actual, &expected);
}

void test_arithmetic(void)
{
    for_each_reduction(check_reduction);
}
