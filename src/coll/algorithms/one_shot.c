/* A reduction within a node. Each rank reduces all of the data for itself, straight into its own
 * buffer. That reads every operand once for each rank, but no result passes through
 * scratch memory. */
#include "config.h"

#include "coll/algorithm.h"
#include "coll/node/stages.h"
#include "util/tuning.h"

static bool applies(const smipc_problem_t *problem)
{
    const smipc_plan_t *plan = problem->plan;
    bool can_all = plan->medium == SMIPC_BY_MAPPING && plan->rounds == 1;

    for (int rank = 0; rank < plan->size && can_all; rank++) {
        can_all = plan->args[rank]->can_reduce_alone;
    }
    return can_all;
}

/* The further launches pay only if they spare a copy out of scratch memory, and cost no switch. */
static bool is_faster(const smipc_problem_t *problem)
{
    const smipc_plan_t *plan = problem->plan;
    bool gain_all =
        !plan->has_gaps && problem->size * (uint64_t)plan->size <= smipc_tuning.coll_replicate_max;

    for (int rank = 0; rank < plan->size && gain_all; rank++) {
        gain_all = plan->args[rank]->is_private[SMIPC_SEND] && !plan->args[rank]->takes_turns;
    }
    return gain_all;
}

static bool serves(const smipc_plan_t *plan, int worker, int rank)
{
    (void)plan;
    return worker == rank;
}

static void move(smipc_work_t *work, uint64_t round)
{
    smipc_stages_reduce(work, round, work->own->result);
}

const smipc_algorithm_t smipc_algorithm_one_shot = {
    .name = "one_shot",
    .patterns = SMIPC_PATTERN(SMIPC_REDUCTION),
    .applies = applies,
    .is_faster = is_faster,
    .within_node = &(
        const smipc_node_steps_t){.workers = smipc_plan_receivers, .serves = serves, .move = move},
};
