#include "config.h"

#include "engine/engine.h"

#include "coll/notices.h"
#include "coll/team.h"
#include "engine/census.h"
#include "engine/housekeeping.h"
#include "engine/progress.h"
#include "engine/progress_thread.h"
#include "engine/windows.h"
#include "gpu/gpu.h"
#include "lane/table.h"
#include "p2p/p2p.h"
#include "p2p/sharing.h"
#include "part/part.h"
#include "rma/rma.h"
#include "shm/segment.h"
#include "stream/loans.h"
#include "stream/watchdog.h"
#include "util/background.h"

void smipc_start(const smipc_runtime_t *runtime, const smipc_mpi_callbacks_t *callbacks,
                 smipc_peer_info_t *info)
{
    smipc_runtime = *runtime;
    smipc_mpi_callbacks = *callbacks;
    smipc_lock_start();
    *info = (smipc_peer_info_t){
        .build = smipc_build,
        .name = runtime->self,
        .eager_limit = smipc_settings.eager_limit,
        .lanes = smipc_settings.lanes,
        .tuning = smipc_tuning,
        .overrides = smipc_overrides,
    };
    if (sched_getaffinity(0, sizeof(info->cpus), &info->cpus) != 0) {
        memset(&info->cpus, 0xff, sizeof(info->cpus)); /* the node has more than the set holds */
    }
    smipc_fd_passing_open(&info->fd_address);
    smipc_gpu_start(&smipc_sharing_callbacks);
    smipc_lanes_start(&smipc_p2p_lane_callbacks);
    smipc_p2p_start();
    smipc_census_start();
    smipc_rma_start();
    smipc_parts_start();
    smipc_notices_start();
    smipc_loans_start();
}

static void check_agreement(const smipc_peer_info_t *info)
{
    smipc_check_build(&info->build, info->name);
    if (info->eager_limit != smipc_settings.eager_limit || info->lanes != smipc_settings.lanes) {
        smipc_fatal("different-parameters", (unsigned)smipc_runtime.self, (unsigned)info->name);
    }
    if (memcmp(&info->tuning, &smipc_tuning, sizeof(smipc_tuning)) != 0) {
        smipc_fatal("different-tuning", (unsigned)smipc_runtime.self, (unsigned)info->name);
    }
    if (memcmp(&info->overrides, &smipc_overrides, sizeof(smipc_overrides)) != 0) {
        smipc_fatal("different-algorithms", (unsigned)smipc_runtime.self, (unsigned)info->name);
    }
}

/* Returns how many of the ranks do not share the segment. */
static int join_segment(const smipc_peer_info_t *infos, int count, int self)
{
    smipc_fd_address_t *fd_addresses = smipc_allocate((size_t)count * sizeof(*fd_addresses));
    bool *shares = smipc_allocate((size_t)count * sizeof(*shares));
    int unreachable = 0;

    for (int i = 0; i < count; i++) {
        fd_addresses[i] = infos[i].fd_address;
    }
    smipc_segment_join(fd_addresses, count, self, shares);
    for (int i = 0; i < count; i++) {
        if (shares[i]) {
            smipc_peer_add_local(infos[i].name, i);
        } else if (unreachable++ == 0 && self == 0) {
            smipc_warn("no-shared-memory", (unsigned)infos[0].name, (unsigned)infos[i].name);
        }
    }
    free(shares);
    free(fd_addresses);
    return unreachable;
}

int smipc_join_node(const smipc_peer_info_t *infos, int count)
{
    cpu_set_t cpus;
    int self = 0;
    int unreachable = count - 1;

    CPU_ZERO(&cpus);
    for (int i = 0; i < count; i++) {
        check_agreement(&infos[i]);
        CPU_OR(&cpus, &cpus, &infos[i].cpus);
        self = infos[i].name == smipc_runtime.self ? i : self;
    }
    if ((smipc_settings.lanes & SMIPC_ALLOW_SHM) != 0) {
        unreachable = join_segment(infos, count, self);
        smipc_counters.fallback_no_shared_memory += (unsigned)unreachable;
    } else {
        join_segment(&infos[self], 1, 0); /* for staging, and for messages to this process */
    }
    smipc_activate(count > CPU_COUNT(&cpus), smipc_progress_thread_summon);
    smipc_housekeeping_start();
    smipc_windows_start();
    if (smipc_settings.progress_thread) {
        smipc_progress_thread_start();
    }
    return unreachable;
}

void smipc_start_ucx(const smipc_ucx_job_t *job)
{
    smipc_ucx_open(job);
    smipc_lock();
    smipc_ucx_enable(job);
    smipc_unlock();
}

bool smipc_decline_unreceived(void)
{
    smipc_lock();
    smipc_p2p_drain();

    const bool is_sending = smipc_ucx_is_sending_to_job();

    smipc_unlock();
    return is_sending;
}

void smipc_disconnect(void)
{
    smipc_housekeeping_stop();
    smipc_progress_thread_stop();
    smipc_census_take();
    smipc_lock();
    smipc_p2p_drain();
    smipc_unlock(); /* which makes the connections that the drain has needed */
    smipc_lock();
    smipc_lanes_disconnect();
    smipc_unlock();
}

void smipc_stop(void)
{
    smipc_housekeeping_stop();
    smipc_progress_thread_stop();
    if (smipc_is_active() && smipc_settings.stats) {
        smipc_counters_print((unsigned)smipc_runtime.self);
        smipc_census_print();
    }
    smipc_deactivate();
    smipc_p2p_drain();
    smipc_lanes_stop();
    smipc_parts_leave_gpu();
    smipc_watchdog_stop();
    smipc_loans_stop();
    smipc_user_streams_stop();
    smipc_gpu_stop();
    smipc_teams_stop();
    smipc_rma_stop();
    smipc_p2p_stop();
    smipc_parts_stop();
    smipc_background_stop();
    smipc_segment_leave();
}
