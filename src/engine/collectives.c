#include "config.h"

#include "engine/collectives.h"

#include "coll/local.h"
#include "engine/lock.h"
#include "engine/progress_thread.h"
#include "gpu/buffer.h"
#include "gpu/gpu.h"
#include "util/tuning.h"

static void start(smipc_team_t *team, smipc_collective_t *collective)
{
    const bool has_buffers = !collective->abstains;

    smipc_lock();
    if (has_buffers) {
        smipc_gpu_enter();
    }
    smipc_team_start(team, collective);
    if (has_buffers) {
        smipc_gpu_launch(smipc_gpu_clock());
        smipc_gpu_leave();
    }
    smipc_unlock();
}

void smipc_team_run(smipc_team_t *team, smipc_collective_t *collective)
{
    start(team, collective);
    while (!smipc_collective_has_ended(collective)) {
        smipc_mpi_callbacks.progress();
    }
}

void smipc_team_begin(smipc_team_t *team, smipc_collective_t *collective)
{
    if (!collective->abstains) {
        smipc_progress_thread_start();
    }
    start(team, collective);
}

/* Abstaining tells the others that this rank has got here, which is all that a barrier needs. */
void smipc_team_barrier(smipc_team_t *team)
{
    smipc_mpi_callbacks.progress(); /* for a rank that never has to wait */
    smipc_team_abstain(team);
    while (!smipc_team_have_all_come(team)) {
        smipc_mpi_callbacks.progress();
    }
}

bool smipc_reduce_local(const smipc_arithmetic_t *arithmetic, smipc_buffer_t *in,
                        smipc_buffer_t *inout, smipc_status_t *status)
{
    smipc_local_t local;

    if (in->status != SMIPC_OK || inout->status != SMIPC_OK || !in->on_device ||
        !inout->on_device || !smipc_is_operand(in, arithmetic) ||
        !smipc_is_operand(inout, arithmetic)) {
        return false;
    }
    smipc_lock();
    smipc_gpu_enter();
    smipc_gpu_bind(in);
    smipc_gpu_bind(inout);

    const bool is_possible = in->status == SMIPC_OK && inout->status == SMIPC_OK &&
                             in->memory.context == inout->memory.context;

    if (is_possible) {
        smipc_counters.direct_collectives++;
        smipc_local_reduce(&local, arithmetic, in, inout, inout);
    }
    smipc_unlock();
    while (is_possible && atomic_load_explicit(&local.is_busy, memory_order_acquire)) {
        smipc_mpi_callbacks.progress();
    }
    *status = is_possible ? local.copy.status : SMIPC_OK;
    return is_possible;
}

bool smipc_has_peer_failed(smipc_notices_t *notices, const smipc_call_id_t *call)
{
    return smipc_notices_have_come(notices) && SMIPC_LOCKED(smipc_notices_take(notices, call));
}

void smipc_waive_failure(smipc_notices_t *notices, const smipc_call_id_t *call)
{
    smipc_notices_waive(notices, call);
    if (smipc_notices_have_come(notices)) {
        SMIPC_LOCKED(smipc_notices_check_waiver(notices, call));
    }
}

smipc_pinned_t *smipc_borrow_pinned(const void *gpu_address, size_t size)
{
    static bool has_warned;

    smipc_lock();

    smipc_pinned_t *block = smipc_pinned_get(gpu_address, size);

    if (block == NULL && !has_warned) {
        has_warned = true;
        smipc_warn("operator-memory", size);
    }
    smipc_unlock();
    return block;
}

void smipc_count_staged(unsigned long long *reason, size_t size)
{
    static bool has_warned;

    smipc_lock();
    smipc_counters.staged_collectives++;
    ++*reason;
    for (const smipc_counter_info_t *counter = smipc_counter_table;
         !has_warned && size >= smipc_tuning.coll_staged_warning && counter->name != NULL;
         counter++) {
        if (counter->value == reason) {
            has_warned = true;
            smipc_warn("collective-staged", size, counter->name, counter->description);
        }
    }
    smipc_unlock();
}
