#include "config.h"

#include "coll/node/pairs.h"

#include "coll/node/stages.h"

static uint64_t carriers(const smipc_plan_t *plan, int from, int to)
{
    return smipc_pair_has_data(plan, from, to) ? plan->steps->carriers(plan, from, to) : 0;
}

uint64_t smipc_pairs_workers(const smipc_plan_t *plan)
{
    uint64_t workers = 0;

    for (int from = 0; from < plan->size; from++) {
        for (int to = 0; to < plan->size; to++) {
            workers |= carriers(plan, from, to);
        }
    }
    return workers;
}

smipc_partners_t smipc_pairs_partners(const smipc_work_t *work)
{
    smipc_partners_t partners = {0};

    for (int from = 0; from < work->plan.size; from++) {
        for (int to = 0; to < work->plan.size; to++) {
            if (smipc_ranks_include(carriers(&work->plan, from, to), work->rank)) {
                partners.side[SMIPC_SEND] |= smipc_rank_bit(from);
                partners.side[SMIPC_RECEIVE] |= smipc_rank_bit(to);
            }
        }
    }
    return partners;
}

void smipc_pairs_move(smipc_work_t *work, uint64_t round)
{
    const int size = work->plan.size;

    for (int i = 1; i <= size; i++) {
        for (int j = 1; j <= size; j++) {
            const int from = (work->rank + i) % size;
            const int to = (work->rank + j) % size;
            const uint64_t sharers = carriers(&work->plan, from, to);

            if (smipc_ranks_include(sharers, work->rank)) {
                smipc_stages_copy(work, round, from, to, sharers);
            }
        }
    }
}
