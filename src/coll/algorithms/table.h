#ifndef SMIPC_COLL_ALGORITHMS_TABLE_H
#define SMIPC_COLL_ALGORITHMS_TABLE_H

#include "coll/algorithm.h"

/* In order of preference. Ends with NULL. */
extern const smipc_algorithm_t *const smipc_algorithms[];

#endif
