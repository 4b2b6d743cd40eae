#include "config.h"

#include "coll/node/plan.h"

#include "shm/segment.h"
#include "util/tuning.h"

enum {
    BANKS = 2
};

static uint64_t pieces_in_bank(const smipc_plan_t *plan)
{
    return plan->pattern == SMIPC_SCATTER ? (uint64_t)plan->size : 1;
}

void smipc_plan_set_medium(smipc_plan_t *plan, smipc_medium_t medium)
{
    const uint64_t bank = medium == SMIPC_BY_MAPPING
                              ? smipc_tuning.coll_window
                              : smipc_min(smipc_tuning.coll_window, SMIPC_SLAB_SIZE / BANKS);

    plan->medium = medium;
    plan->step = bank / pieces_in_bank(plan) / SMIPC_REDUCE_GRAIN * SMIPC_REDUCE_GRAIN;
    plan->steps = NULL;
}

/* Until an algorithm is adopted, a reduction's result is taken to need it. */
bool smipc_plan_uses_scratch(const smipc_plan_t *plan, const smipc_args_t *args, int side)
{
    return smipc_plan_is_private(plan, args, side) &&
           (side == SMIPC_SEND ? args->longest != 0
                               : args->receives && plan->pattern == SMIPC_REDUCTION &&
                                     (plan->steps == NULL || plan->steps->serves == NULL));
}

bool smipc_plan_has_scratch(const smipc_plan_t *plan, const smipc_args_t *args)
{
    return smipc_plan_uses_scratch(plan, args, SMIPC_SEND) ||
           smipc_plan_uses_scratch(plan, args, SMIPC_RECEIVE);
}

static uint64_t piece_stride(const smipc_plan_t *plan, uint64_t longest)
{
    return smipc_min(plan->step, smipc_round_up(longest, SMIPC_REDUCE_WORD));
}

size_t smipc_plan_scratch_size(const smipc_plan_t *plan, uint64_t longest)
{
    return (longest > plan->step ? BANKS : 1) * pieces_in_bank(plan) * piece_stride(plan, longest);
}

uint64_t smipc_plan_bank(const smipc_plan_t *plan, const smipc_args_t *args, uint64_t round, int to)
{
    const uint64_t pieces = pieces_in_bank(plan);

    return (round % BANKS * pieces + (uint64_t)to % pieces) * piece_stride(plan, args->longest);
}

int smipc_plan_leader_of(const smipc_plan_t *plan, int rank)
{
    const uint64_t gpu = plan->args[rank]->gpu;
    int leader = -1;

    for (int each = 0; each < plan->size; each++) {
        if (plan->args[each]->gpu == gpu &&
            (leader < 0 || plan->args[each]->priority > plan->args[leader]->priority)) {
            leader = each;
        }
    }
    return leader;
}

void smipc_plan_make(smipc_plan_t *plan)
{
    bool uses_scratch = false;

    plan->longest = 0;
    plan->is_mismatched = false;
    for (int rank = 0; rank < plan->size; rank++) {
        const smipc_args_t *args = plan->args[rank];

        plan->longest = smipc_max(plan->longest, args->longest);
        uses_scratch = uses_scratch || smipc_plan_has_scratch(plan, args);
        plan->is_mismatched |= smipc_plan_reduces(plan) && args->longest != plan->args[0]->longest;
    }
    if (!uses_scratch) {
        plan->step = smipc_max(plan->longest, 1);
    }
    plan->rounds = plan->is_mismatched ? 0 : smipc_divide_up(plan->longest, plan->step);
}

void smipc_plan_adopt(smipc_plan_t *plan, const smipc_node_steps_t *steps)
{
    plan->steps = steps;
    plan->workers = plan->rounds != 0 ? steps->workers(plan) : 0;
}
