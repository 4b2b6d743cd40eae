/* Every reduction that the engine computes, with operands that include the awkward values. */
#ifndef SMIPC_TEST_OPERANDS_H
#define SMIPC_TEST_OPERANDS_H

#include "device/kernel_args.h"

enum {
    OPERAND_BYTES = 8192
};

typedef struct {
    _Alignas(SMIPC_REDUCE_WORD) uint8_t bytes[OPERAND_BYTES];
} operand_t;

typedef void (*reduction_check_t)(const smipc_arithmetic_t *arithmetic, const operand_t *a,
                                  const operand_t *b);

void for_each_reduction(reduction_check_t check);

/* The size of an element, or of one part of a complex one. */
uint32_t scalar_size(const smipc_arithmetic_t *arithmetic);
double load_real(const uint8_t *place, uint32_t size);
void store_real(uint8_t *place, uint32_t size, double value);

/* Bit for bit, except that one NaN is as good as another. */
void expect_same_numbers(const smipc_arithmetic_t *arithmetic, const operand_t *actual,
                         const operand_t *expected);

#endif
