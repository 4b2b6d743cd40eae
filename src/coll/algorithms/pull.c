/* The collectives within a node that only copy. Each GPU fetches what its ranks receive. */
#include "config.h"

#include "coll/algorithm.h"
#include "coll/node/stages.h"

static int worker_for(const smipc_plan_t *plan, int rank)
{
    return smipc_plan_is_private(plan, plan->args[rank], SMIPC_RECEIVE)
               ? rank
               : smipc_plan_leader_of(plan, rank);
}

static uint64_t workers(const smipc_plan_t *plan)
{
    uint64_t fetchers = 0;

    for (int rank = 0; rank < plan->size; rank++) {
        fetchers |= plan->args[rank]->receives ? (uint64_t)1 << worker_for(plan, rank) : 0;
    }
    return fetchers;
}

static bool serves(const smipc_plan_t *plan, int worker, int rank)
{
    return worker_for(plan, rank) == worker;
}

static void move(smipc_work_t *work, uint64_t round)
{
    for (int to = 0; to < work->plan.size; to++) {
        if (smipc_work_serves(work, to)) {
            for (int from = 0; from < work->plan.size; from++) {
                smipc_stages_copy(work, round, from, to);
            }
        }
    }
}

const smipc_algorithm_t smipc_algorithm_pull = {
    .name = "pull",
    .patterns =
        SMIPC_PATTERN(SMIPC_BROADCAST) | SMIPC_PATTERN(SMIPC_GATHER) | SMIPC_PATTERN(SMIPC_SCATTER),
    .within_node = &(const smipc_node_steps_t){.workers = workers, .serves = serves, .move = move},
};
