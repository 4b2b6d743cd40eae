#ifndef SMIPC_COLL_ARITHMETIC_H
#define SMIPC_COLL_ARITHMETIC_H

#include "device/operators.h"

#include <stddef.h>

/* result[i] = result[i] op operand[i], on the CPU, to the very bits of the reduction kernel
 * but for the payload of a NaN. */
void smipc_combine(const smipc_arithmetic_t *arithmetic, void *result, const void *operand,
                   size_t bytes);

#endif
