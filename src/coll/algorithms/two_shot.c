/* A reduction within a node. Each GPU reduces one slice and writes it to all ranks, so every link
 * carries the same. */
#include "config.h"

#include "coll/algorithm.h"
#include "coll/node/stages.h"

static uint64_t workers(const smipc_plan_t *plan)
{
    uint64_t leaders = 0;

    for (int rank = 0; rank < plan->size; rank++) {
        if (rank == 0 || plan->args[rank]->gpu != plan->args[rank - 1]->gpu) {
            leaders |= (uint64_t)1 << smipc_plan_leader_of(plan, rank);
        }
    }
    return leaders;
}

static void move(smipc_work_t *work, uint64_t round)
{
    const uint64_t all = work->plan.workers;
    const uint64_t lower = all & (((uint64_t)1 << work->rank) - 1);

    smipc_stages_reduce(work, round,
                        smipc_piece_share(smipc_plan_part(&work->plan, work->own, round),
                                          __builtin_popcountll(all), __builtin_popcountll(lower)));
}

const smipc_algorithm_t smipc_algorithm_two_shot = {
    .name = "two_shot",
    .patterns = SMIPC_PATTERN(SMIPC_REDUCTION),
    .within_node = &(const smipc_node_steps_t){.workers = workers, .move = move},
};
