/* A reduction within a node. Each GPU reduces one slice and writes it to all ranks, so every link
 * carries the same. */
#include "config.h"

#include "coll/algorithm.h"
#include "coll/node/stages.h"

static void move(smipc_work_t *work, uint64_t round)
{
    smipc_stages_reduce(work, round,
                        smipc_share_of(smipc_plan_part(&work->plan, work->own, round),
                                       work->plan.workers, work->rank));
}

const smipc_algorithm_t smipc_algorithm_two_shot = {
    .name = "two_shot",
    .patterns = SMIPC_PATTERN(SMIPC_REDUCTION),
    .within_node = &(const smipc_node_steps_t){.workers = smipc_plan_reducers, .move = move},
};
