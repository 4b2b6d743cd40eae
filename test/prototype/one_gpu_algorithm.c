/* An example of an algorithm within a node: the first rank's GPU makes all of a small reduction. */
#include "config.h"

#include "coll/algorithm.h"
#include "coll/node/stages.h"

static bool is_faster(const smipc_problem_t *problem)
{
    return problem->size <= 4096;
}

static uint64_t workers(const smipc_plan_t *plan)
{
    return (uint64_t)1 << smipc_plan_leader_of(plan, 0);
}

static void move(smipc_work_t *work, uint64_t round)
{
    smipc_stages_reduce(work, round, smipc_plan_part(&work->plan, work->own, round));
}

const smipc_algorithm_t smipc_algorithm_one_gpu = {
    .name = "one_gpu",
    .patterns = SMIPC_PATTERN(SMIPC_REDUCTION),
    .is_faster = is_faster,
    .within_node = &(const smipc_node_steps_t){.workers = workers, .move = move},
};
