#include "config.h"

#include "engine/housekeeping.h"

#include "engine/lock.h"
#include "engine/progress.h"
#include "gpu/copy.h"
#include "gpu/gpu.h"
#include "gpu/ipc.h"
#include "p2p/sharing.h"
#include "util/tuning.h"

/* With a second thread in MPI, that thread's copies would queue behind this one's stream. */
static void hear_of_stream(smipc_program_event_t event, void *stream)
{
    if (!smipc_lock_is_biased_to_caller() || !smipc_lock_from_outside(false)) {
        return;
    }
    if (event == SMIPC_PROGRAM_AWAITS_STREAM) {
        smipc_waiter_before_stream_wait(stream);
    } else {
        smipc_waiter_after_stream_wait();
    }
    smipc_unlock_quietly();
}

/* Work that has to be left is done by the thread that is in MPI, or by the next call. Only an open
 * would fail without it. */
static bool hear(smipc_program_event_t event, void *stream)
{
    if (event == SMIPC_PROGRAM_AWAITS_STREAM || event == SMIPC_PROGRAM_AWAITED_STREAM) {
        hear_of_stream(event, stream);
        return false;
    }
    if (!smipc_lock_from_outside(event == SMIPC_PROGRAM_FOUND_MAPPING)) {
        return false;
    }

    const bool result = smipc_gpu_is_in_use() && smipc_gpu_tidy(event);

    smipc_unlock_quietly();
    return result;
}

void smipc_housekeeping_start(void)
{
    smipc_gpu_listen(hear);
}

void smipc_housekeeping_stop(void)
{
    smipc_gpu_listen(NULL);
}

static bool can_use_gpu(void)
{
    return smipc_gpu_is_in_use() && !smipc_is_in_host_function();
}

static void await_unmapping(const smipc_comm_t *comm, uint64_t deadline)
{
    while (smipc_sharing_fence(comm) != 0 && smipc_gpu_clock() < deadline) {
        smipc_unlock();
        smipc_progress();
        smipc_lock();
    }
}

void smipc_release_freed_memory(smipc_comm_t *comm)
{
    smipc_lock();
    if (can_use_gpu()) {
        smipc_gpu_enter();
        smipc_gpu_reclaim();
        smipc_gpu_leave();
        await_unmapping(comm, UINT64_MAX);
    }
    smipc_unlock();
}

/* A peer that is there answers within fence_timeout. */
void smipc_release_needed_memory(smipc_comm_t *comm, bool holds_up_peers)
{
    smipc_lock();
    if (can_use_gpu() && smipc_gpu_review_frees(smipc_gpu_enter())) {
        await_unmapping(comm, holds_up_peers ? UINT64_MAX
                                             : smipc_gpu_clock() + 2 * smipc_tuning.fence_timeout);
    }
    smipc_unlock();
}
