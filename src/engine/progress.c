#include "config.h"

#include "engine/progress.h"

#include "device/context.h"
#include "device/device.h"
#include "device/owner.h"
#include "engine/lock.h"
#include "lane/table.h"
#include "p2p/p2p.h"
#include "p2p/protocols/table.h"
#include "p2p/revoke.h"
#include "util/tuning.h"

#include <sched.h>
#include <stdatomic.h>

static _Atomic bool is_active;
static size_t spins_before_yield;

bool smipc_is_active(void)
{
    return is_active;
}

/* Open MPI knows of oversubscribed slots, but not of a CPU set or of other jobs. */
void smipc_activate(bool is_oversubscribed)
{
    spins_before_yield = is_oversubscribed ? 1 : smipc_tuning.spins_before_yield;
    is_active = true;
}

void smipc_deactivate(void)
{
    is_active = false;
}

int smipc_progress(void)
{
    static size_t idle_spins;

    if (!atomic_load_explicit(&is_active, memory_order_acquire) || !smipc_try_lock()) {
        return 0;
    }

    const bool uses_gpu = smipc_gpu_is_in_use();
    const uint64_t now = uses_gpu ? smipc_gpu_enter() : 0;
    int events = smipc_lanes_progress();

    events += smipc_p2p_progress();
    if (uses_gpu) {
        events += smipc_protocols_gpu_progress(now);
        /* Last, since a peer may be counting on the launch of what was submitted above. */
        events += smipc_gpu_progress(now);
        if (events != 0) {
            smipc_gpu_leave();
        }
    }
    idle_spins = events != 0 ? 0 : idle_spins + 1;

    const bool should_yield = idle_spins >= spins_before_yield;

    smipc_unlock();
    if (should_yield) {
        sched_yield();
    }
    return events;
}

void smipc_release_freed_memory(smipc_comm_t *comm)
{
    smipc_lock();
    if (smipc_gpu_is_in_use()) {
        smipc_gpu_enter();
        smipc_gpu_reclaim();
        smipc_gpu_leave();
        while (smipc_revoke_fence(comm) != 0) {
            smipc_unlock();
            smipc_progress();
            smipc_lock();
        }
    }
    smipc_unlock();
}
