#include "config.h"

#include "coll/plan.h"

#include "shm/segment.h"
#include "util/tuning.h"

enum {
    WINDOWS = 2
};

static uint64_t pieces_in_window(const smipc_plan_t *plan)
{
    return plan->pattern == SMIPC_SCATTER ? (uint64_t)plan->size : 1;
}

void smipc_plan_set_medium(smipc_plan_t *plan, smipc_medium_t medium)
{
    const uint64_t window = medium == SMIPC_BY_MAPPING
                                ? smipc_tuning.coll_window
                                : smipc_min(smipc_tuning.coll_window, SMIPC_EXTENT_SIZE / WINDOWS);

    plan->medium = medium;
    plan->step = window / pieces_in_window(plan) / SMIPC_REDUCE_GRAIN * SMIPC_REDUCE_GRAIN;
    plan->is_replicated = false;
}

static bool is_private(const smipc_plan_t *plan, const smipc_args_t *args, int side)
{
    return plan->medium == SMIPC_BY_PINNED_MEMORY || args->is_private[side];
}

/* A rank with a private receive buffer makes the copies into it itself. */
bool smipc_plan_uses_scratch(const smipc_plan_t *plan, const smipc_args_t *args, int side)
{
    return is_private(plan, args, side) &&
           (side == SMIPC_SEND
                ? args->longest != 0
                : args->receives && plan->pattern == SMIPC_REDUCTION && !plan->is_replicated);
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
    return (longest > plan->step ? WINDOWS : 1) * pieces_in_window(plan) *
           piece_stride(plan, longest);
}

uint64_t smipc_plan_window(const smipc_plan_t *plan, const smipc_args_t *args, uint64_t round,
                           int to)
{
    const uint64_t pieces = pieces_in_window(plan);

    return (round % WINDOWS * pieces + (uint64_t)to % pieces) * piece_stride(plan, args->longest);
}

static int leader_of_gpu(const smipc_plan_t *plan, uint64_t gpu)
{
    int leader = -1;

    for (int rank = 0; rank < plan->size; rank++) {
        if (plan->args[rank]->gpu == gpu &&
            (leader < 0 || plan->args[rank]->priority > plan->args[leader]->priority)) {
            leader = rank;
        }
    }
    return leader;
}

int smipc_plan_worker_for(const smipc_plan_t *plan, int rank)
{
    const smipc_args_t *args = plan->args[rank];

    return is_private(plan, args, SMIPC_RECEIVE) ? rank : leader_of_gpu(plan, args->gpu);
}

static uint64_t choose_workers(const smipc_plan_t *plan)
{
    uint64_t workers = 0;

    for (int rank = 0; rank < plan->size; rank++) {
        const smipc_args_t *args = plan->args[rank];

        if (plan->pattern != SMIPC_REDUCTION) {
            workers |= args->receives ? (uint64_t)1 << smipc_plan_worker_for(plan, rank) : 0;
        } else if (plan->is_replicated) {
            workers |= (uint64_t)args->receives << rank;
        } else if (rank == 0 || args->gpu != plan->args[rank - 1]->gpu) {
            workers |= (uint64_t)1 << leader_of_gpu(plan, args->gpu);
        }
    }
    return workers;
}

void smipc_plan_make(smipc_plan_t *plan)
{
    const bool is_reduction = plan->pattern == SMIPC_REDUCTION;
    bool may_replicate = is_reduction && plan->medium == SMIPC_BY_MAPPING;
    bool uses_scratch = false;
    uint64_t longest = 0;

    plan->is_mismatched = false;
    for (int rank = 0; rank < plan->size; rank++) {
        const smipc_args_t *args = plan->args[rank];

        longest = smipc_max(longest, args->longest);
        may_replicate = may_replicate && args->may_replicate;
        uses_scratch = uses_scratch || smipc_plan_has_scratch(plan, args);
        plan->is_mismatched |= is_reduction && args->longest != plan->args[0]->longest;
    }
    if (!uses_scratch) {
        plan->step = smipc_max(longest, 1);
    }
    plan->rounds = plan->is_mismatched ? 0 : smipc_divide_up(longest, plan->step);
    plan->is_replicated = may_replicate && plan->rounds == 1 &&
                          longest * (uint64_t)plan->size <= smipc_tuning.coll_replicate_max;
    plan->workers = plan->rounds != 0 ? choose_workers(plan) : 0;
}
