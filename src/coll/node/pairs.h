/* The steps of an algorithm that only copies, and says by its `carriers` who copies what. */
#ifndef SMIPC_COLL_NODE_PAIRS_H
#define SMIPC_COLL_NODE_PAIRS_H

#include "coll/node/work.h"

uint64_t smipc_pairs_workers(const smipc_plan_t *plan);
smipc_partners_t smipc_pairs_partners(const smipc_work_t *work);
void smipc_pairs_move(smipc_work_t *work, uint64_t round);

#define SMIPC_PAIRS_STEPS(function)                                                                \
    {                                                                                              \
        .carriers = (function), .workers = smipc_pairs_workers, .partners = smipc_pairs_partners,  \
        .move = smipc_pairs_move                                                                   \
    }

static inline bool smipc_pair_has_data(const smipc_plan_t *plan, int from, int to)
{
    return plan->args[from]->with[to].side[SMIPC_SEND].length != 0 && plan->args[to]->receives;
}

#endif
