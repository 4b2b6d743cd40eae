#include "config.h"

#include "unit/operands.h"

#include "reduce/float16.h"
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

double load_real(const smipc_arithmetic_t *arithmetic, const uint8_t *place)
{
    union {
        uint16_t bits;
        float narrow;
        double wide;
    } number = {0};

    memcpy(&number, place, scalar_size(arithmetic));
    return arithmetic->kind == SMIPC_FLOAT16          ? smipc_from_float16(number.bits)
           : arithmetic->kind == SMIPC_BFLOAT16       ? smipc_from_bfloat16(number.bits)
           : scalar_size(arithmetic) == sizeof(float) ? number.narrow
                                                      : number.wide;
}

void store_real(const smipc_arithmetic_t *arithmetic, uint8_t *place, double value)
{
    const uint32_t size = scalar_size(arithmetic);
    const float narrow = (float)value;
    const uint16_t bits =
        arithmetic->kind == SMIPC_FLOAT16 ? smipc_to_float16(narrow) : smipc_to_bfloat16(narrow);

    memcpy(place,
           size == sizeof(bits)     ? (const void *)&bits
           : size == sizeof(narrow) ? (const void *)&narrow
                                    : &value,
           size);
}

bool is_pair(const smipc_arithmetic_t *arithmetic)
{
    return arithmetic->kind >= SMIPC_INTEGER_AND_INT;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define IS_OF(KIND, Value, Index)                                                                  \
    (arithmetic->kind == SMIPC_##KIND && arithmetic->element_size == sizeof(Value) + sizeof(Index))
#define LOAD_PAIR(KIND, Value, Index)                                                              \
    if (IS_OF(KIND, Value, Index)) {                                                               \
        pair[0] = (double)*(Value *)memcpy(&(Value){0}, place, sizeof(Value));                     \
        pair[1] = *(Index *)memcpy(&(Index){0}, place + sizeof(Value), sizeof(Index));             \
    }
#define STORE_PAIR(KIND, Value, Index)                                                             \
    if (IS_OF(KIND, Value, Index)) {                                                               \
        memcpy(place, &(Value){(Value)value}, sizeof(Value));                                      \
        memcpy(place + sizeof(Value), &(Index){(Index)index}, sizeof(Index));                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

void load_pair(const smipc_arithmetic_t *arithmetic, const uint8_t *place, double pair[2])
{
    pair[0] = pair[1] = 0;
    SMIPC_PAIRS(LOAD_PAIR)
}

/* Few values, so that many are equal. */
static void fill_pair(const smipc_arithmetic_t *arithmetic, uint8_t *place, test_random_t *random)
{
    const int value = (int)test_random_below(random, 5) - 2;
    const int index = (int)test_random_below(random, 200000) - 100000;

    SMIPC_PAIRS(STORE_PAIR)
}

static void fill(const smipc_arithmetic_t *arithmetic, operand_t *operand, test_random_t *random)
{
    static const double reals[] = {0.0,     -0.0,    1,       INFINITY,     -INFINITY,   NAN,
                                   FLT_MAX, DBL_MAX, FLT_MIN, FLT_TRUE_MIN, DBL_TRUE_MIN};
    const uint32_t size = scalar_size(arithmetic);
    const uint64_t sign = (uint64_t)1 << (8 * size - 1) % 64;
    const uint64_t integers[] = {0, 0, 1, 2, UINT64_MAX, sign, sign - 1};

    for (size_t at = 0; at < OPERAND_BYTES; at += size) {
        const bool is_awkward = test_random_below(random, 3) == 0;
        const uint64_t bits = test_random_next(random);

        if (is_pair(arithmetic)) {
            fill_pair(arithmetic, &operand->bytes[at], random);
        } else if (arithmetic->kind < SMIPC_REAL) {
            memcpy(&operand->bytes[at], is_awkward ? &integers[bits % TEST_COUNT(integers)] : &bits,
                   size);
        } else {
            store_real(arithmetic, &operand->bytes[at],
                       is_awkward ? reals[bits % TEST_COUNT(reals)] : (double)(int64_t)bits / 1e18);
        }
    }
}

void for_each_reduction(reduction_check_t check)
{
#define PAIR_TYPE(KIND, Value, Index) {SMIPC_##KIND, sizeof(Value) + sizeof(Index)},
    static const struct {
        smipc_number_kind_t kind;
        uint32_t size;
    } types[] = {{SMIPC_SIGNED, 1},   {SMIPC_SIGNED, 2},   {SMIPC_SIGNED, 4},
                 {SMIPC_SIGNED, 8},   {SMIPC_UNSIGNED, 1}, {SMIPC_UNSIGNED, 2},
                 {SMIPC_UNSIGNED, 4}, {SMIPC_UNSIGNED, 8}, {SMIPC_REAL, 4},
                 {SMIPC_REAL, 8},     {SMIPC_COMPLEX, 8},  {SMIPC_COMPLEX, 16},
                 {SMIPC_FLOAT16, 2},  {SMIPC_BFLOAT16, 2}, SMIPC_PAIRS(PAIR_TYPE)};
    test_random_t random = {test_number_option("seed", 1)};
    operand_t a = {0};
    operand_t b = {0};
    int count = 0;

    for (size_t i = 0; i < TEST_COUNT(types); i++) {
        for (smipc_operator_t op = SMIPC_SUM; op <= SMIPC_MINLOC; op++) {
            const smipc_arithmetic_t arithmetic = {op, types[i].kind, types[i].size};

            if (smipc_arithmetic_is_defined(&arithmetic)) {
                test_describe("operator %d on kind %d of %u bytes", op, types[i].kind,
                              types[i].size);
                fill(&arithmetic, &a, &random);
                fill(&arithmetic, &b, &random);
                check(&arithmetic, &a, &b);
                count++;
            }
        }
    }
    CHECK_EQ(count, 8 * 10 + 4 * 4 + 2 * 2 + 7 * 2);
}

void expect_same_numbers(const smipc_arithmetic_t *arithmetic, const operand_t *actual,
                         const operand_t *expected)
{
    const uint32_t size = scalar_size(arithmetic);

    for (size_t at = 0; at < OPERAND_BYTES; at += size) {
        const uint8_t *is = &actual->bytes[at];
        const uint8_t *should = &expected->bytes[at];

        CHECK_MSG(memcmp(is, should, size) == 0 ||
                      (arithmetic->kind >= SMIPC_REAL && !is_pair(arithmetic) &&
                       isnan(load_real(arithmetic, is)) && isnan(load_real(arithmetic, should))),
                  "the number at byte %zu differs", at);
    }
}
