/* Which algorithm does a collective: the first that coll_smipc_algorithms names for its size and
 * that applies, or else the first of the table that applies and is faster than the rest. */
#ifndef SMIPC_COLL_CHOICE_H
#define SMIPC_COLL_CHOICE_H

#include "coll/algorithm.h"

enum {
    SMIPC_OVERRIDES_MAX = 16
};

/* coll_smipc_algorithms, as the ranks of a node compare it. */
typedef struct smipc_overrides {
    uint64_t count;
    struct {
        uint64_t row;
        uint64_t least; /* sizes, both included */
        uint64_t most;
    } entry[SMIPC_OVERRIDES_MAX];
} smipc_overrides_t;

extern smipc_overrides_t smipc_overrides;

/* Reads a list such as "one_shot:0-64k,two_shot". False after saying what is wrong. */
bool smipc_overrides_set(const char *text);

/* Returns a row of the table. */
size_t smipc_choose_algorithm(const smipc_problem_t *problem);

#endif
