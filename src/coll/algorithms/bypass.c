/* The collectives within a node that only copy, where some GPUs cannot reach each other. What such
 * a pair exchanges is shared among the GPUs that reach both, whose kernels read from the one and
 * write to the other. The rest is pulled. */
#include "config.h"

#include "coll/algorithm.h"
#include "coll/node/pairs.h"

/* None if there is no way round. */
static uint64_t carriers(const smipc_plan_t *plan, int from, int to)
{
    if (!smipc_ranks_include(plan->out_of_reach[to], from)) {
        return smipc_rank_bit(smipc_plan_fetcher_of(plan, to));
    }
    return plan->args[to]->is_private[SMIPC_RECEIVE]
               ? 0
               : plan->leaders & ~(plan->out_of_reach[from] | plan->out_of_reach[to]);
}

static bool applies(const smipc_problem_t *problem)
{
    const smipc_plan_t *plan = problem->plan;
    bool has_ways = plan->has_gaps;

    for (int from = 0; from < plan->size && has_ways; from++) {
        for (int to = 0; to < plan->size && has_ways; to++) {
            has_ways = !smipc_pair_has_data(plan, from, to) || carriers(plan, from, to) != 0;
        }
    }
    return has_ways;
}

const smipc_algorithm_t smipc_algorithm_bypass = {
    .name = "bypass",
    .patterns = SMIPC_COPYING_PATTERNS,
    .applies = applies,
    .within_node = &(const smipc_node_steps_t)SMIPC_PAIRS_STEPS(carriers),
};
