#ifndef SMIPC_MCA_COLL_ARITHMETIC_H
#define SMIPC_MCA_COLL_ARITHMETIC_H

#include "reduce/operators.h"

struct ompi_op_t;
struct ompi_datatype_t;

/* False unless the GPU has that operator for that type. */
bool smipc_find_arithmetic(const struct ompi_op_t *op, const struct ompi_datatype_t *type,
                           smipc_arithmetic_t *arithmetic);

#endif
