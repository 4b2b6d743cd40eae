/* Every reduction that the engine computes, with operands that include the awkward values. */
#ifndef SMIPC_TEST_OPERANDS_H
#define SMIPC_TEST_OPERANDS_H

#include "gpu/kernel_args.h"

enum {
    OPERAND_BYTES = 12 * SMIPC_REDUCE_GRAIN
};

typedef struct {
    _Alignas(SMIPC_REDUCE_WORD) uint8_t bytes[2 * OPERAND_BYTES]; /* with room to widen */
} operand_t;

typedef void (*reduction_check_t)(const smipc_arithmetic_t *arithmetic, const operand_t *a,
                                  const operand_t *b);

void for_each_reduction(reduction_check_t check);

/* The size of an element, or of one part of a complex one. */
uint32_t scalar_size(const smipc_arithmetic_t *arithmetic);
double load_real(const smipc_arithmetic_t *arithmetic, const uint8_t *place);
void store_real(const smipc_arithmetic_t *arithmetic, uint8_t *place, double value);
bool is_pair(const smipc_arithmetic_t *arithmetic);
/* The value and the index. */
void load_pair(const smipc_arithmetic_t *arithmetic, const uint8_t *place, double pair[2]);

/* Bit for bit, except that one NaN is as good as another. */
void expect_same_numbers(const smipc_arithmetic_t *arithmetic, const operand_t *actual,
                         const operand_t *expected);

#endif
