#include "config.h"

#include "engine/progress.h"

#include "coll/team.h"
#include "engine/lock.h"
#include "gpu/copy.h"
#include "gpu/gpu.h"
#include "lane/table.h"
#include "p2p/p2p.h"
#include "p2p/protocols/table.h"
#include "p2p/rendezvous.h"
#include "p2p/sharing.h"
#include "part/part.h"
#include "rma/rma.h"
#include "stream/strays.h"
#include "stream/waits.h"
#include "util/background.h"
#include "util/tuning.h"

#include <sched.h>
#include <stdatomic.h>

static _Atomic bool is_active;
static _Atomic uint64_t program_polls;
static size_t spins_before_yield;
static _Atomic size_t idle_spins; /* since the last event, or the end of the last wait */
static void (*summon_progress_thread)(void);
static _Thread_local struct {
    unsigned depth;
    bool involves_gpu;
} wait;

bool smipc_is_active(void)
{
    return is_active;
}

/* Open MPI knows of oversubscribed slots, but not of a CPU set or of other jobs. */
void smipc_activate(bool is_oversubscribed, void (*summon_thread)(void))
{
    summon_progress_thread = summon_thread;
    spins_before_yield = is_oversubscribed ? 1 : smipc_tuning.spins_before_yield;
    is_active = true;
}

void smipc_deactivate(void)
{
    is_active = false;
}

void smipc_wait_begin(void)
{
    wait.depth++;
}

int smipc_wait_end(int result)
{
    /* A barrier ends without any event, so the spins of many would add up to a long wait. */
    atomic_store_explicit(&idle_spins, 0, memory_order_relaxed);
    if (--wait.depth == 0 && wait.involves_gpu) {
        wait.involves_gpu = false;
        smipc_lock();
        smipc_waiter_end_wait();
        smipc_unlock();
    }
    return result;
}

static SMIPC_NOINLINE int progress_with_gpu(void)
{
    const uint64_t now = smipc_gpu_enter();
    const bool is_waiting = wait.depth != 0;

    if (is_waiting) {
        wait.involves_gpu = true;
        smipc_waiter_begin_wait(now);
    }

    smipc_loans_note_progress();

    int events = smipc_lanes_progress();

    events += smipc_teams_progress();
    events += smipc_rma_progress();
    events += smipc_parts_progress();
    events += smipc_p2p_progress();
    events += smipc_protocols_gpu_progress(now);
    /* After those, since a peer may be counting on the launch of what they have submitted. */
    events += smipc_gpu_launch(now);
    smipc_rendezvous_send_owed();
    events += smipc_gpu_progress(now);
    /* The driver may block a mapping behind a call of the program's that waits for its stream. So
     * the thread makes none while that stream may need it. */
    if (smipc_list_has_items(&smipc_loan_requests) &&
        !(smipc_is_in_background && smipc_list_has_items(&smipc_calling_streams))) {
        events += smipc_loans_serve(now);
    }
    if (events != 0) {
        smipc_waiter_postpone(now);
    }
    if (events != 0 || (is_waiting && smipc_waiter_launch_if_due(now))) {
        smipc_gpu_leave();
    }
    return events;
}

static inline int progress_locked(void)
{
    if (smipc_gpu_is_in_use()) {
        const int events = progress_with_gpu();

        smipc_strays_progress();
        return events + smipc_proxy_progress();
    }

    int events = smipc_lanes_progress();

    events += smipc_teams_progress();
    events += smipc_rma_progress();
    events += smipc_parts_progress();
    return events + smipc_p2p_progress();
}

uint64_t smipc_program_polls(void)
{
    return atomic_load_explicit(&program_polls, memory_order_relaxed);
}

int smipc_progress_in_background(void)
{
    if (!smipc_background_try_lock()) {
        return 0;
    }

    const int events = progress_locked();

    smipc_background_unlock();
    return events;
}

int smipc_progress(void)
{
    if (!atomic_load_explicit(&is_active, memory_order_acquire) || !smipc_try_lock()) {
        return 0;
    }
    /* Any message that arrives may need a driver call, even if this thread's own do not. */
    if (smipc_gpu_is_in_use() && smipc_is_in_host_function()) {
        smipc_sharing_excuse();
        smipc_unlock();
        summon_progress_thread();
        sched_yield();
        return 0;
    }

    const int events = progress_locked();

    atomic_store_explicit(&program_polls, smipc_program_polls() + 1, memory_order_relaxed);

    const size_t spins =
        events != 0 ? 0 : atomic_load_explicit(&idle_spins, memory_order_relaxed) + 1;
    const bool should_yield = spins >= spins_before_yield && wait.depth != 0;

    atomic_store_explicit(&idle_spins, spins, memory_order_relaxed);
    if (smipc_list_has_items(&smipc_pending_streams)) {
        smipc_requests_poke();
    }
    smipc_unlock();
    if (should_yield) {
        sched_yield();
    }
    return events;
}
