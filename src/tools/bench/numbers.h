/* The types and operators of reductions, and operands whose result is exact in any order. */
#ifndef SMIPC_BENCH_NUMBERS_H
#define SMIPC_BENCH_NUMBERS_H

#include "tools/bench/test.h"

extern const char *const smipc_type_names[SMIPC_TYPE_COUNT];
extern const char *const smipc_op_names[SMIPC_OP_COUNT];

size_t smipc_type_size(enum smipc_type type);
bool smipc_op_is_bitwise(enum smipc_op op);
bool smipc_op_takes(enum smipc_op op, enum smipc_type type);

/* Sets the trial's count, datatype and operator by its point. */
void smipc_numbers_open(struct smipc_trial *trial);

/* A rank's operand at an index, in a reduction over so many ranks: a small whole number. */
int64_t smipc_numbers_operand(const struct smipc_point *point, int ranks, int rank, size_t index);
int64_t smipc_numbers_combine(enum smipc_op op, int64_t a, int64_t b);
/* Whether the type holds a sum of so many operands exactly. */
bool smipc_numbers_can_add(enum smipc_type type, size_t operands);
void smipc_numbers_store(enum smipc_type type, void *elements, size_t index, int64_t value);

#endif
