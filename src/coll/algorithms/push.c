/* The collectives within a node that only copy, for PCIe, where reads are slow. Each GPU writes
 * what its ranks send. */
#include "config.h"

#include "coll/algorithm.h"
#include "coll/node/pairs.h"
#include "util/tuning.h"

static bool applies(const smipc_problem_t *problem)
{
    const smipc_plan_t *plan = problem->plan;

    return !plan->has_gaps && !smipc_plan_has_private(plan, SMIPC_RECEIVE);
}

static bool is_faster(const smipc_problem_t *problem)
{
    return problem->plan->has_pcie && problem->size >= smipc_tuning.pcie_push_min;
}

static uint64_t carriers(const smipc_plan_t *plan, int from, int to)
{
    (void)to;
    return smipc_rank_bit(smipc_plan_leader_of(plan, from));
}

const smipc_algorithm_t smipc_algorithm_push = {
    .name = "push",
    .patterns = SMIPC_COPYING_PATTERNS,
    .applies = applies,
    .is_faster = is_faster,
    .within_node = &(const smipc_node_steps_t)SMIPC_PAIRS_STEPS(carriers),
};
