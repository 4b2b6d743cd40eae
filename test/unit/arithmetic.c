/* smipc_reduce_on_cpu against one element at a time, computed in the widest type and
 * then narrowed. */
#include "config.h"

#include "reduce/arithmetic.h"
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

    return size <= sizeof(float) ? (float)product : product;
}

static void combine_real(const smipc_arithmetic_t *arithmetic, uint8_t *result,
                         const uint8_t *operand)
{
    const uint32_t size = scalar_size(arithmetic);
    const double a = load_real(arithmetic, result);
    const double b = load_real(arithmetic, operand);
    double results[] = {
        [SMIPC_SUM] = a + b,
        [SMIPC_PROD] = multiply(a, b, size),
        [SMIPC_MAX] = a > b ? a : b,
        [SMIPC_MIN] = a < b ? a : b,
    };

    if (arithmetic->kind == SMIPC_COMPLEX) {
        const double ai = load_real(arithmetic, result + size);
        const double bi = load_real(arithmetic, operand + size);

        results[SMIPC_PROD] -= multiply(ai, bi, size);
        store_real(arithmetic, result + size,
                   arithmetic->op == SMIPC_SUM ? ai + bi
                                               : multiply(a, bi, size) + multiply(ai, b, size));
    }
    CHECK(arithmetic->op < sizeof(results) / sizeof(*results));
    store_real(arithmetic, result, results[arithmetic->op]);
}

/* Each value is a whole number that is exact as a double, or a real. */
static void combine_pair(const smipc_arithmetic_t *arithmetic, uint8_t *result,
                         const uint8_t *operand)
{
    double a[2];
    double b[2];

    load_pair(arithmetic, result, a);
    load_pair(arithmetic, operand, b);
    if (a[0] == b[0] ? b[1] < a[1] : arithmetic->op == SMIPC_MAXLOC ? b[0] > a[0] : b[0] < a[0]) {
        memcpy(result, operand, arithmetic->element_size);
    }
}

static void check_reduction(const smipc_arithmetic_t *arithmetic, const operand_t *a,
                            const operand_t *b)
{
    operand_t first = *a;
    operand_t actual = *b;
    operand_t expected = *a;

    for (size_t at = 0; at < OPERAND_BYTES; at += arithmetic->element_size) {
        (is_pair(arithmetic) ? combine_pair
         : arithmetic->kind < SMIPC_REAL
             ? combine_integer
             : combine_real)(arithmetic, &expected.bytes[at], &b->bytes[at]);
    }
    smipc_reduce_on_cpu(arithmetic, SMIPC_TOTAL, (void *[]){first.bytes, actual.bytes}, 2,
                        OPERAND_BYTES);
    expect_same_numbers(arithmetic, &actual, &expected);
}

void test_arithmetic(void)
{
    for_each_reduction(check_reduction);
}
