#ifndef SMIPC_REDUCE_ARITHMETIC_H
#define SMIPC_REDUCE_ARITHMETIC_H

#include "reduce/operators.h"

#include <stddef.h>

/* Reduces to the very bits of the kernel, but for the payload of a NaN. The total replaces the last
 * operand; in a scan each is replaced by the total up to and including itself. An operand of 16-bit
 * floats must have room for twice its `bytes`. */
void smipc_reduce_on_cpu(const smipc_arithmetic_t *arithmetic, smipc_reduce_mode_t mode,
                         void *const *operands, int count, size_t bytes);

#endif
