#include "config.h"

#include "p2p/revoke.h"

#include "device/import.h"
#include "shm/segment.h"
#include "util/tuning.h"

static uint8_t revoke_type;
static uint8_t fence_type;
static uint8_t fence_ack_type;
static size_t fences_owed;

void smipc_revoke(int local_rank, uint64_t allocation)
{
    smipc_peer_t *peer = smipc_local_peers[local_rank];

    if (peer != NULL && !smipc_peer_is_self(peer)) {
        peer->has_unfenced_revocations = true;
        smipc_peer_send_control(peer, revoke_type, 0, allocation);
    }
}

static void on_revoke(const smipc_arrival_t *arrival)
{
    smipc_gpu_revoke(arrival->endpoint->local_rank, smipc_control_value(arrival));
}

static void on_fence(const smipc_arrival_t *arrival)
{
    smipc_peer_t *peer = smipc_peer_of(arrival);

    peer->fence_deadline = smipc_now() + smipc_tuning.fence_timeout;
    peer->fences_owed++;
    fences_owed++;
}

static void on_fence_ack(const smipc_arrival_t *arrival)
{
    smipc_peer_t *peer = smipc_peer_of(arrival);

    SMIPC_ASSERT(peer->fences_awaited > 0);
    peer->fences_awaited--;
}

void smipc_revoke_start(void)
{
    revoke_type = smipc_am_register(on_revoke);
    fence_type = smipc_am_register(on_fence);
    fence_ack_type = smipc_am_register(on_fence_ack);
    fences_owed = 0;
}

int smipc_revoke_progress(void)
{
    if (fences_owed == 0) {
        return 0;
    }

    const bool is_closed = smipc_gpu_close_unused();
    const uint64_t now = smipc_now();

    for (int local_rank = 0; local_rank < smipc_segment.local_size; local_rank++) {
        smipc_peer_t *peer = smipc_local_peers[local_rank];

        while (peer != NULL && peer->fences_owed != 0 &&
               (is_closed || now > peer->fence_deadline)) {
            smipc_peer_send_control(peer, fence_ack_type, 0, 0);
            peer->fences_owed--;
            fences_owed--;
        }
    }
    return 1;
}

int smipc_revoke_fence(const smipc_comm_t *comm)
{
    int awaited = 0;

    for (int local_rank = 0; local_rank < smipc_segment.local_size; local_rank++) {
        smipc_peer_t *peer = smipc_local_peers[local_rank];

        if (peer == NULL || (!peer->has_unfenced_revocations && peer->fences_awaited == 0) ||
            !smipc_comm_includes(comm, peer->endpoint.name)) {
            continue;
        }
        if (peer->has_unfenced_revocations) {
            peer->has_unfenced_revocations = false;
            peer->fences_awaited++;
            smipc_peer_send_control(peer, fence_type, 0, 0);
        }
        awaited++;
    }
    return awaited;
}
