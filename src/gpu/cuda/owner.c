#include "config.h"

#include "gpu/cuda/owner.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/driver/mps.h"
#include "gpu/cuda/idle.h"
#include "gpu/cuda/state.h"
#include "util/background.h"
#include "util/tuning.h"

static uint64_t last_look;   /* at the clock, by any thread */
static uint64_t last_in_mpi; /* of the program: the progress thread does not count */
static uint64_t last_heartbeat;

static smipc_local_rank_t *local_rank_at(int local_rank)
{
    return &smipc_segment.header->ranks[local_rank];
}

void smipc_owner_join(smipc_gpu_context_t *context)
{
    bool has_mps = false;

    if (smipc_cuda_try(smipc_mps_query(context->device, &has_mps), "cuDeviceGetAttribute") &&
        has_mps) {
        return;
    }
    for (int i = 0; i < SMIPC_NODE_GPUS && context->owner == NULL; i++) {
        smipc_gpu_owner_t *owner = &smipc_segment.header->owners[i];
        uint64_t found = 0;

        if (atomic_compare_exchange_strong(&owner->gpu, &found, context->gpu) ||
            found == context->gpu) {
            atomic_fetch_add(&owner->contexts, 1);
            atomic_fetch_or(&local_rank_at(smipc_segment.self)->gpus, (uint64_t)1 << i);
            context->owner = owner;
        }
    }
    smipc_owner_take(context);
}

void smipc_owner_leave(smipc_gpu_context_t *context)
{
    if (context->owner != NULL) {
        atomic_fetch_sub(&context->owner->contexts, 1);
        context->owner = NULL;
    }
}

bool smipc_owner_takes_turns(const smipc_gpu_context_t *context)
{
    return context->owner != NULL &&
           atomic_load_explicit(&context->owner->contexts, memory_order_relaxed) > 1;
}

static bool is_owner(const smipc_gpu_owner_t *owner, int local_rank)
{
    return atomic_load_explicit(&owner->local_rank, memory_order_relaxed) == (uint64_t)local_rank;
}

static void set_owner(smipc_gpu_owner_t *owner, int local_rank)
{
    if (owner != NULL && !is_owner(owner, local_rank)) {
        atomic_store_explicit(&owner->local_rank, (uint64_t)local_rank, memory_order_relaxed);
        atomic_fetch_add_explicit(&owner->changes, 1, memory_order_relaxed);
    }
}

void smipc_owner_take(smipc_gpu_context_t *context)
{
    set_owner(context->owner, smipc_segment.self);
}

/* A push has to wait for the receiver's CTS, where a pull overlaps with the sender's next sends.
 * So a long run of pushes to one rank, with no kernel in between, is worth one switch. */
void smipc_gpu_note_copy(smipc_gpu_context_t *context, int local_rank, bool push)
{
    context->pushes_in_a_row =
        push && local_rank == context->last_peer ? context->pushes_in_a_row + 1 : 0;
    context->last_peer = local_rank;
}

void smipc_owner_hand_over_if_due(smipc_gpu_context_t *context)
{
    if (context->pushes_in_a_row >= smipc_tuning.pushes_per_switch) {
        context->pushes_in_a_row = 0;
        set_owner(context->owner, context->last_peer);
    }
}

bool smipc_owner_is_contested(const smipc_gpu_context_t *context)
{
    const uint64_t gpu = (uint64_t)1 << (context->owner - smipc_segment.header->owners);

    for (int local_rank = 0; local_rank < smipc_segment.local_size; local_rank++) {
        if ((atomic_load_explicit(&local_rank_at(local_rank)->gpus, memory_order_relaxed) & gpu) !=
                0 &&
            smipc_gpu_is_away(local_rank, smipc_tuning.away_time)) {
            return true;
        }
    }
    return false;
}

bool smipc_owner_is_self(const smipc_gpu_context_t *context)
{
    return context->owner == NULL ||
           (is_owner(context->owner, smipc_segment.self) && !smipc_owner_is_contested(context));
}

bool smipc_gpu_is_owned_by(const smipc_gpu_context_t *context, uint64_t gpu, int local_rank)
{
    return context->owner != NULL && is_owner(context->owner, local_rank) && gpu == context->gpu;
}

bool smipc_gpu_is_away(int local_rank, uint64_t nanoseconds)
{
    return local_rank != smipc_segment.self &&
           atomic_load_explicit(&local_rank_at(local_rank)->last_in_mpi, memory_order_relaxed) +
                   nanoseconds <
               last_look;
}

static void note_presence(uint64_t now)
{
    last_look = now;
    if (smipc_is_in_background) {
        return;
    }
    last_in_mpi = now;
    if (now - last_heartbeat > smipc_tuning.heartbeat) {
        last_heartbeat = now;
        atomic_store_explicit(&local_rank_at(smipc_segment.self)->last_in_mpi, now,
                              memory_order_relaxed);
    }
}

uint64_t smipc_gpu_enter(void)
{
    const uint64_t now = smipc_now();
    const uint64_t gap = smipc_is_in_background ? 0 : now - last_in_mpi;

    if (gap > smipc_tuning.launch_time) {
        smipc_compute_epoch++;
    }
    if (gap > smipc_tuning.owner_time) {
        for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL; each = each->next) {
            smipc_owner_take(each);
            each->pushes_in_a_row = 0;
        }
    }
    note_presence(now);
    return now;
}

void smipc_gpu_stay(void)
{
    if (smipc_is_in_background) {
        return;
    }
    last_heartbeat = 0;
    atomic_store_explicit(&local_rank_at(smipc_segment.self)->last_in_mpi,
                          last_in_mpi + smipc_tuning.stay_time, memory_order_relaxed);
}

uint64_t smipc_gpu_clock(void)
{
    return last_look;
}

void smipc_gpu_leave(void)
{
    note_presence(smipc_now());
}
