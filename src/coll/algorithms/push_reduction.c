/* A reduction within a node that reads nothing over a link, for PCIe. As in two_shot, each GPU
 * reduces one slice for all ranks. But the others first write their operands' slices to its inbox,
 * a part in each round, which it reduces in the next. */
#include "config.h"

#include "coll/algorithm.h"
#include "coll/node/stages.h"

static bool applies(const smipc_problem_t *problem)
{
    const smipc_plan_t *plan = problem->plan;

    if (!plan->has_pcie || plan->has_gaps || plan->rounds == 0 ||
        smipc_plan_leaders(plan) != smipc_plan_all(plan) ||
        smipc_plan_has_private(plan, SMIPC_SEND) || smipc_plan_has_private(plan, SMIPC_RECEIVE)) {
        return false;
    }
    for (uint64_t rest = smipc_plan_reducers(plan); rest != 0; rest &= rest - 1) {
        if (!plan->args[__builtin_ctzll(rest)]->has_inbox) {
            return false;
        }
    }
    return true;
}

static smipc_piece_t part_of(const smipc_plan_t *plan, uint64_t reducers, int reducer,
                             uint64_t round)
{
    return smipc_piece_part(smipc_share_of((smipc_piece_t){0, plan->longest}, reducers, reducer),
                            plan->step, round);
}

static void cut(smipc_plan_t *plan)
{
    const uint64_t slice = smipc_piece_share((smipc_piece_t){0, plan->longest},
                                             __builtin_popcountll(smipc_plan_reducers(plan)), 0)
                               .length;

    plan->step = smipc_min(
        smipc_inbox_slot(plan->size, plan->longest),
        smipc_round_up(smipc_divide_up(slice, smipc_plan_best_parts(plan)), SMIPC_REDUCE_GRAIN));
    plan->rounds = smipc_divide_up(slice, plan->step) + 1;
}

static smipc_partners_t partners(const smipc_work_t *work)
{
    const smipc_plan_t *plan = &work->plan;
    const uint64_t reducers = smipc_plan_reducers(plan);

    return (smipc_partners_t){.side[SMIPC_RECEIVE] = smipc_ranks_include(reducers, work->rank)
                                                         ? smipc_plan_receivers(plan)
                                                         : 0,
                              .inboxes = reducers};
}

/* Where in any inbox a rank's part of a round lies. */
static uint64_t slot_of(const smipc_plan_t *plan, int rank, uint64_t round)
{
    return (round % SMIPC_BANKS * (uint64_t)plan->size + (uint64_t)rank) * plan->step;
}

static void reduce(smipc_work_t *work, uint64_t round, smipc_piece_t part)
{
    const smipc_reachable_t *own = &work->ranks[work->rank];
    uint64_t inputs[SMIPC_TEAM_LIMIT];

    for (int rank = 0; rank < work->plan.size; rank++) {
        inputs[rank] = rank == work->rank ? own->buffer[SMIPC_SEND].view.origin
                                          : own->scratch.view.origin +
                                                slot_of(&work->plan, rank, round) - part.position;
    }
    smipc_stages_reduce_from(work, round, part, inputs);
}

static void move(smipc_work_t *work, uint64_t round)
{
    const smipc_plan_t *plan = &work->plan;
    const uint64_t reducers = smipc_plan_reducers(plan);

    if (round != 0 && smipc_ranks_include(reducers, work->rank)) {
        reduce(work, round - 1, part_of(plan, reducers, work->rank, round - 1));
    }
    for (int distance = 1; distance < plan->size; distance++) {
        const int to = (work->rank + distance) % plan->size;

        if (smipc_ranks_include(reducers, to)) {
            const smipc_piece_t part = part_of(plan, reducers, to, round);

            smipc_stages_copy_between(
                work, (smipc_place_t){&work->ranks[work->rank].buffer[SMIPC_SEND], part.position},
                (smipc_place_t){&work->ranks[to].scratch, slot_of(plan, work->rank, round)},
                part.length);
        }
    }
}

const smipc_algorithm_t smipc_algorithm_push_reduction = {
    .name = "push_reduction",
    .patterns = SMIPC_PATTERN(SMIPC_REDUCTION),
    .applies = applies,
    .within_node =
        &(const smipc_node_steps_t){
            .cut = cut, .workers = smipc_plan_all, .partners = partners, .move = move},
};
