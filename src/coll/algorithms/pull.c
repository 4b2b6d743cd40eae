/* The collectives within a node that only copy. Each GPU fetches what its ranks receive. */
#include "config.h"

#include "coll/algorithm.h"
#include "coll/node/stages.h"

static uint64_t workers(const smipc_plan_t *plan)
{
    uint64_t fetchers = 0;

    for (int rank = 0; rank < plan->size; rank++) {
        fetchers |=
            plan->args[rank]->receives ? smipc_rank_bit(smipc_plan_fetcher_of(plan, rank)) : 0;
    }
    return fetchers;
}

static bool serves(const smipc_plan_t *plan, int worker, int rank)
{
    return smipc_plan_fetcher_of(plan, rank) == worker;
}

/* Each starts with the next rank, so that they do not all read from one GPU at once. */
static void move(smipc_work_t *work, uint64_t round)
{
    for (int to = 0; to < work->plan.size; to++) {
        if (smipc_work_serves(work, to)) {
            for (int distance = 1; distance <= work->plan.size; distance++) {
                smipc_stages_copy(work, round, (to + distance) % work->plan.size, to,
                                  smipc_rank_bit(work->rank));
            }
        }
    }
}

const smipc_algorithm_t smipc_algorithm_pull = {
    .name = "pull",
    .patterns = SMIPC_COPYING_PATTERNS,
    .within_node = &(const smipc_node_steps_t){.workers = workers, .serves = serves, .move = move},
};
