/* Who does what in a direct collective. Every rank works that out alike from the arguments.
 *
 * Data that the others cannot reach goes in rounds through its rank's scratch memory, which holds
 * two windows. The rank fills a window, the workers copy or reduce, and after a reduction the rank
 * drains the result from the same window. Without any scratch there is one round. */
#ifndef SMIPC_COLL_PLAN_H
#define SMIPC_COLL_PLAN_H

#include "coll/channel.h"

typedef struct smipc_plan {
    smipc_pattern_t pattern;
    smipc_medium_t medium;
    int size;
    uint64_t step; /* the bytes of each piece in one round */
    /* From smipc_plan_make on: */
    uint64_t rounds;
    uint64_t workers;   /* a bit for each rank */
    bool is_replicated; /* each rank reduces all of the data, for itself alone */
    bool is_mismatched; /* the operands differ in length */
    const smipc_args_t *args[SMIPC_TEAM_LIMIT];
} smipc_plan_t;

/* Enough to fill the first window before the others have come. */
void smipc_plan_set_medium(smipc_plan_t *plan, smipc_medium_t medium);
/* Once all arguments are in. */
void smipc_plan_make(smipc_plan_t *plan);

/* The rank that copies into the receive buffer of one that has any. */
int smipc_plan_worker_for(const smipc_plan_t *plan, int rank);

static inline bool smipc_plan_reduces(const smipc_plan_t *plan)
{
    return plan->pattern == SMIPC_REDUCTION;
}

static inline bool smipc_plan_is_worker(const smipc_plan_t *plan, int rank)
{
    return (plan->workers >> rank & 1) != 0;
}

/* Does that side of a rank's data go through its scratch? */
bool smipc_plan_uses_scratch(const smipc_plan_t *plan, const smipc_args_t *args, int side);
/* Does either? */
bool smipc_plan_has_scratch(const smipc_plan_t *plan, const smipc_args_t *args);
size_t smipc_plan_scratch_size(const smipc_plan_t *plan, uint64_t longest);
/* Where in a rank's scratch a round's part for the rank `to` lies. */
uint64_t smipc_plan_window(const smipc_plan_t *plan, const smipc_args_t *args, uint64_t round,
                           int to);

#endif
