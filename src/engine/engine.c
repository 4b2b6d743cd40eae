/* Starts, drives and stops the engine. */
#include "config.h"

#include "engine/engine.h"

#include "util/build.h"
#include "p2p/comm.h"
#include "p2p/revoke.h"
#include "engine/smipc.h"
#include "coll/direct.h"
#include "p2p/transfer.h"
#include "shm/single_copy.h"
#include "lane/ucx.h"

enum {
    LONG_BURST = 8,
    BURST_GAP = 1500,                     /* nanoseconds */
    RECORDS_PER_PEER = SMIPC_MANY_RANGES, /* in one call, so that no sender starves the others */
    SPINS_BEFORE_YIELD = 8192,
};

static _Atomic bool is_active;
static bool is_oversubscribed;

bool smipc_is_active(void)
{
    return is_active;
}

void smipc_start(const smipc_runtime_t *runtime, smipc_peer_info_t *info)
{
    smipc_runtime = *runtime;
    *info = (smipc_peer_info_t){
        .build = smipc_build,
        .name = runtime->self,
        .eager_limit = smipc_settings.eager_limit,
        .lanes = smipc_settings.lanes,
    };
    if (sched_getaffinity(0, sizeof(info->cpus), &info->cpus) != 0) {
        memset(&info->cpus, 0xff, sizeof(info->cpus)); /* the node has more than the set holds */
    }
    smipc_fd_passing_open(&info->fd_address);
    if (smipc_settings.single_copy) {
        smipc_single_copy_allow();
    }
    smipc_gpu_start(smipc_revoke);
}

static void check_agreement(const smipc_peer_info_t *info)
{
    smipc_check_build(&info->build, info->name);
    if (info->eager_limit != smipc_settings.eager_limit || info->lanes != smipc_settings.lanes) {
        smipc_fatal("different-parameters", (unsigned)smipc_runtime.self, (unsigned)info->name);
    }
}

/* Returns how many of the cards' owners do not share the segment. */
static int join_segment(const smipc_peer_info_t *infos, int count, int self)
{
    smipc_fd_address_t *fd_addresses = smipc_allocate((size_t)count * sizeof(*fd_addresses));
    bool *shares = smipc_allocate((size_t)count * sizeof(*shares));
    int unreachable = 0;

    for (int i = 0; i < count; i++) {
        fd_addresses[i] = infos[i].fd_address;
    }
    smipc_segment_join(fd_addresses, count, self, shares);
    smipc_peers_start(infos, shares);
    for (int i = 0; i < count; i++) {
        if (!shares[i] && unreachable++ == 0 && self == 0) {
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
    is_oversubscribed = count > CPU_COUNT(&cpus);
    if ((smipc_settings.lanes & SMIPC_LANE_SHM) != 0) {
        unreachable = join_segment(infos, count, self);
        smipc_counters.fallback_no_shared_memory += (unsigned)unreachable;
    } else {
        join_segment(&infos[self], 1, 0); /* for staging, and for messages to this process */
    }
    is_active = true;
    return unreachable;
}

void smipc_disconnect(void)
{
    smipc_lock();
    smipc_comms_drain();
    smipc_ucx_disconnect();
    smipc_unlock();
}

void smipc_stop(void)
{
    if (is_active && smipc_settings.stats) {
        smipc_counters_print((unsigned)smipc_runtime.self);
    }
    is_active = false;
    smipc_comms_stop();
    smipc_ucx_stop();
    smipc_gpu_stop();
    smipc_transfers_stop();
    smipc_teams_stop();
    smipc_peers_stop();
    smipc_segment_leave();
    ucs_list_head_init(&smipc_completed_requests);
}

void smipc_free_layout(smipc_layout_t *layout)
{
    smipc_lock();
    smipc_gpu_forget_layout(layout);
    smipc_unlock();
    smipc_layout_free(layout);
}

/* A launch takes as long as twenty offers, so in a burst it pays to wait a moment for the next. */
static const smipc_header_t *await_next(smipc_peer_t *peer, uint32_t *size)
{
    const smipc_header_t *header = smipc_ring_peek(&peer->in, size);

    if (header != NULL) {
        /* The writer is ahead, so the lines that follow are probably ready too. */
        __builtin_prefetch(smipc_ring_word(&peer->in, peer->in.position + 2 * SMIPC_CACHE_LINE));
        __builtin_prefetch(smipc_ring_word(&peer->in, peer->in.position + 4 * SMIPC_CACHE_LINE));
    } else if (peer->is_expected) {
        const uint64_t deadline = smipc_now() + BURST_GAP;

        while ((header = smipc_ring_peek(&peer->in, size)) == NULL && smipc_now() < deadline) {
        }
    }
    peer->is_expected = false;
    return header;
}

static int poll_ring(smipc_peer_t *peer)
{
    int records = 0;
    uint32_t size = 0;

    for (const smipc_header_t *header = smipc_ring_peek(&peer->in, &size); header != NULL;
         header = records < RECORDS_PER_PEER ? await_next(peer, &size) : NULL) {
        if (size > sizeof(smipc_ring_head_t)) {
            __builtin_prefetch((const char *)header + sizeof(smipc_ring_head_t));
        }
        smipc_dispatch(&(smipc_arrival_t){peer, header, (const char *)header + header->size,
                                          size - header->size, NULL, false});
        smipc_ring_consume(&peer->in, size);
        if (++records == LONG_BURST && smipc_gpu_in_use) {
            smipc_gpu_stay();
        }
    }
    return records;
}

static int serve_busy_peers(void)
{
    smipc_peer_t *peer = NULL;
    smipc_peer_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(peer, next, &smipc_busy_peers, busy_link)
    {
        events += smipc_peer_flush(peer);
        events += smipc_stream_progress(peer);
        if (!smipc_list_has_items(&peer->outbox) && !smipc_list_has_items(&peer->streams)) {
            smipc_list_remove(&peer->busy_link);
        }
    }
    return events;
}

int smipc_progress(void)
{
    static unsigned idle_spins;
    int events = 0;

    if (!atomic_load_explicit(&is_active, memory_order_acquire) || !smipc_try_lock()) {
        return 0;
    }

    const bool uses_gpu = smipc_gpu_in_use;
    const uint64_t now = uses_gpu ? smipc_gpu_enter() : 0;

    for (int local_rank = 0; local_rank < smipc_segment.local_size; local_rank++) {
        events +=
            smipc_local_peers[local_rank] != NULL ? poll_ring(smipc_local_peers[local_rank]) : 0;
    }
    events += smipc_ucx_progress();
    events += smipc_revoke_progress();
    events += smipc_transfers_progress();
    events += serve_busy_peers();
    if (uses_gpu) {
        /* Last, since a peer may be counting on the launch of what was submitted above. */
        events += smipc_park_progress(now);
        events += smipc_gpu_progress(now);
        if (events != 0) {
            smipc_gpu_leave();
        }
    }
    idle_spins = events != 0 ? 0 : (unsigned)smipc_min(idle_spins + 1, SPINS_BEFORE_YIELD);

    /* Open MPI knows of oversubscribed slots, but not of a CPU set or of other jobs. */
    const bool should_yield = idle_spins >= (is_oversubscribed ? 1 : SPINS_BEFORE_YIELD);

    smipc_unlock();
    if (should_yield) {
        sched_yield();
    }
    return events;
}
