#include "config.h"

#include "coll/node/plan.h"

#include "shm/segment.h"
#include "util/tuning.h"

#include <string.h>

static uint64_t pieces_in_bank(const smipc_plan_t *plan)
{
    return plan->pattern == SMIPC_SCATTER ? (uint64_t)plan->size : 1;
}

void smipc_plan_set_medium(smipc_plan_t *plan, smipc_medium_t medium)
{
    const uint64_t bank = medium == SMIPC_BY_MAPPING
                              ? smipc_tuning.coll_window
                              : smipc_min(smipc_tuning.coll_window, SMIPC_SLAB_SIZE / SMIPC_BANKS);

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
    return (longest > plan->step ? SMIPC_BANKS : 1) * pieces_in_bank(plan) *
           piece_stride(plan, longest);
}

uint64_t smipc_plan_bank(const smipc_plan_t *plan, const smipc_args_t *args, uint64_t round, int to)
{
    const uint64_t pieces = pieces_in_bank(plan);

    return (round % SMIPC_BANKS * pieces + (uint64_t)to % pieces) *
           piece_stride(plan, args->longest);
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

int smipc_plan_fetcher_of(const smipc_plan_t *plan, int rank)
{
    return smipc_plan_is_private(plan, plan->args[rank], SMIPC_RECEIVE)
               ? rank
               : smipc_plan_leader_of(plan, rank);
}

bool smipc_plan_has_private(const smipc_plan_t *plan, int side)
{
    for (int rank = 0; rank < plan->size; rank++) {
        if (smipc_plan_is_private(plan, plan->args[rank], side)) {
            return true;
        }
    }
    return false;
}

uint64_t smipc_plan_all(const smipc_plan_t *plan)
{
    return UINT64_MAX >> (SMIPC_TEAM_LIMIT - plan->size);
}

uint64_t smipc_plan_ranks_on(const smipc_plan_t *plan, uint64_t gpu)
{
    uint64_t ranks = 0;

    for (int rank = 0; rank < plan->size; rank++) {
        ranks |= (uint64_t)(plan->args[rank]->gpu == gpu) << rank;
    }
    return ranks;
}

uint64_t smipc_plan_receivers(const smipc_plan_t *plan)
{
    uint64_t receivers = 0;

    for (int rank = 0; rank < plan->size; rank++) {
        receivers |= (uint64_t)plan->args[rank]->receives << rank;
    }
    return receivers;
}

uint64_t smipc_plan_leaders(const smipc_plan_t *plan)
{
    uint64_t leaders = 0;

    for (int rank = 0; rank < plan->size; rank++) {
        const uint64_t gpu = plan->args[rank]->gpu;

        if (gpu != 0 && (rank == 0 || gpu != plan->args[rank - 1]->gpu)) {
            leaders |= smipc_rank_bit(smipc_plan_leader_of(plan, rank));
        }
    }
    return leaders;
}

uint64_t smipc_plan_hubs(const smipc_plan_t *plan)
{
    uint64_t hubs = smipc_plan_leaders(plan);

    for (int rank = 0; rank < plan->size && plan->has_gaps; rank++) {
        hubs &= ~plan->out_of_reach[rank];
    }
    return hubs;
}

/* Without a hub, the mapping will fail whoever tries. A GPU that gets the whole result alone has
 * its links full with that, and should not fetch operands too. */
uint64_t smipc_plan_reducers(const smipc_plan_t *plan)
{
    const uint64_t hubs = smipc_plan_hubs(plan);
    const uint64_t receivers = smipc_plan_receivers(plan);

    if (__builtin_popcountll(hubs) > 2 && __builtin_popcountll(receivers) == 1) {
        return hubs & ~smipc_plan_ranks_on(plan, plan->args[__builtin_ctzll(receivers)]->gpu);
    }
    return hubs != 0 ? hubs : smipc_plan_leaders(plan);
}

uint64_t smipc_round_cost(bool is_pcie)
{
    return smipc_tuning.coll_round_cost / (is_pcie ? smipc_tuning.nvlink_speedup : 1);
}

/* K parts take K + 1 rounds, which is soonest where K is the root of size / cost. */
uint64_t smipc_plan_best_parts(const smipc_plan_t *plan)
{
    const uint64_t ratio = plan->longest / smipc_round_cost(plan->has_pcie);
    uint64_t parts = 1;

    while (parts * (parts + 1) < ratio) {
        parts++;
    }
    return parts;
}

uint64_t smipc_inbox_slot(int size, uint64_t longest)
{
    return smipc_min(smipc_tuning.coll_window / (uint64_t)size / SMIPC_REDUCE_GRAIN *
                         SMIPC_REDUCE_GRAIN,
                     smipc_round_up(longest, SMIPC_REDUCE_GRAIN));
}

/* One rank's word that a link is missing holds for all ranks on both GPUs. */
static void find_gaps(smipc_plan_t *plan)
{
    memset(plan->out_of_reach, 0, sizeof(plan->out_of_reach));
    for (int rank = 0; rank < plan->size; rank++) {
        const smipc_args_t *args = plan->args[rank];
        const uint64_t here = smipc_plan_ranks_on(plan, args->gpu);
        uint64_t there = 0;

        for (int i = 0; i < args->missing_count; i++) {
            there |= smipc_plan_ranks_on(plan, args->missing[i]);
        }
        for (int each = 0; each < plan->size; each++) {
            plan->out_of_reach[each] |= (smipc_ranks_include(here, each) ? there : 0) |
                                        (smipc_ranks_include(there, each) ? here : 0);
        }
        plan->has_gaps |= there != 0;
    }
    plan->leaders = smipc_plan_leaders(plan);
}

void smipc_plan_make(smipc_plan_t *plan)
{
    const bool uses_links = plan->medium == SMIPC_BY_MAPPING;
    bool uses_scratch = false;
    bool misses_links = false;

    plan->longest = 0;
    plan->is_mismatched = plan->has_pcie = plan->has_gaps = false;
    for (int rank = 0; rank < plan->size; rank++) {
        const smipc_args_t *args = plan->args[rank];

        plan->longest = smipc_max(plan->longest, args->longest);
        uses_scratch = uses_scratch || smipc_plan_has_scratch(plan, args);
        plan->is_mismatched |= smipc_plan_reduces(plan) && args->longest != plan->args[0]->longest;
        plan->has_pcie |= uses_links && args->has_pcie;
        misses_links |= uses_links && args->missing_count != 0;
    }
    if (misses_links) {
        find_gaps(plan);
    }
    if (!uses_scratch) {
        plan->step = smipc_max(plan->longest, 1);
    }
    plan->rounds = plan->is_mismatched ? 0 : smipc_divide_up(plan->longest, plan->step);
}

void smipc_plan_adopt(smipc_plan_t *plan, const smipc_node_steps_t *steps)
{
    plan->steps = steps;
    if (steps->cut != NULL) {
        steps->cut(plan);
    }
    plan->workers = plan->rounds != 0 ? steps->workers(plan) : 0;
}
