#include "config.h"

#include "unit/operands.h"

#include "support/check.h"
#include "support/random.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

uint32_t scalar_size(const smipc_arithmetic_t *arithmetic)
{
    return arithmetic->element_size / (arithmetic->kind == SMIPC_COMPLEX ? 2 : 1);
}

double load_real(const uint8_t *place, uint32_t size)
{
    float narrow = 0;
    double wide = 0;

    memcpy(size == sizeof(narrow) ? (void *)&narrow : &wide, place, size);
    return size == sizeof(narrow) ? narrow : wide;
}

void store_real(uint8_t *place, uint32_t size, double value)
{
    const float narrow = (float)value;

    memcpy(place, size == sizeof(narrow) ? (const void *)&narrow : &value, size);
}

static void fill(const smipc_arithmetic_t *arithmetic, operand_t *operand, test_random_t *random)
{
    static const double reals[] = {0.0,     -0.0,    1,       INFINITY,     -INFINITY,   NAN,
                                   FLT_MAX, DBL_MAX, FLT_MIN, FLT_TRUE_MIN, DBL_TRUE_MIN};
    const uint32_t size = scalar_size(arithmetic);
    const uint64_t sign = (uint64_t)1 << (8 * size - 1);
    const uint64_t integers[] = {0, 0, 1, 2, UINT64_MAX, sign, sign - 1};

    for (size_t at = 0; at < OPERAND_BYTES; at += size) {
        const bool is_awkward = test_random_below(random, 3) == 0;
        const uint64_t bits = test_random_next(random);

        if (arithmetic->kind < SMIPC_REAL) {
            memcpy(&operand->bytes[at], is_awkward ? &integers[bits % TEST_COUNT(integers)] : &bits,
                   size);
        } else {
            store_real(&operand->bytes[at], size,
                       is_awkward ? reals[bits % TEST_COUNT(reals)] : (double)(int64_t)bits / 1e18);
        }
    }
}

void for_each_reduction(reduction_check_t check)
{
    static const struct {
        uint32_t smallest;
        uint32_t largest;
        smipc_operator_t last;
    } kinds[] = {
        [SMIPC_SIGNED] = {1, 8, SMIPC_BXOR},
        [SMIPC_UNSIGNED] = {1, 8, SMIPC_BXOR},
        [SMIPC_REAL] = {4, 8, SMIPC_MIN},
        [SMIPC_COMPLEX] = {8, 16, SMIPC_PROD},
    };
    test_random_t random = {test_number_option("seed", 1)};
    operand_t a;
    operand_t b;

    for (smipc_number_kind_t kind = SMIPC_SIGNED; kind <= SMIPC_COMPLEX; kind++) {
        for (uint32_t size = kinds[kind].smallest; size <= kinds[kind].largest; size *= 2) {
            for (smipc_operator_t op = SMIPC_SUM; op <= kinds[kind].last; op++) {
                const smipc_arithmetic_t arithmetic = {op, kind, size};

                test_describe("operator %d on kind %d of %u bytes", op, kind, size);
                fill(&arithmetic, &a, &random);
                fill(&arithmetic, &b, &random);
                check(&arithmetic, &a, &b);
            }
        }
    }
}

void expect_same_numbers(const smipc_arithmetic_t *arithmetic, const operand_t *actual,
                         const operand_t *expected)
{
    const uint32_t size = scalar_size(arithmetic);

    for (size_t at = 0; at < OPERAND_BYTES; at += size) {
        const uint8_t *is = &actual->bytes[at];
        const uint8_t *should = &expected->bytes[at];

        CHECK_MSG(memcmp(is, should, size) == 0 ||
                      (arithmetic->kind >= SMIPC_REAL && isnan(load_real(is, size)) &&
                       isnan(load_real(should, size))),
                  "the number at byte %zu differs", at);
    }
}
