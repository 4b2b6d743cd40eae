#include "config.h"

#include "p2p/revoke.h"

#include "p2p/comm.h"
#include "engine/smipc.h"

/* Closing a mapping waits for the program's kernels, which may be waiting for the barrier. */
enum {
    FENCE_PATIENCE = 200 * SMIPC_MS
};

static size_t fences_owed;

void smipc_revoke(int local_rank, uint64_t allocation)
{
    smipc_peer_t *peer = smipc_local_peers[local_rank];

    if (peer != NULL && !smipc_peer_is_self(peer)) {
        peer->has_unfenced_revocations = true;
        smipc_peer_notify(peer, SMIPC_REVOKE, 0, allocation);
    }
}

void smipc_revoke_take_notice(smipc_peer_t *peer, const smipc_notice_t *notice)
{
    if (notice->header.type == SMIPC_REVOKE) {
        smipc_gpu_revoke(peer->local_rank, notice->value);
    } else if (notice->header.type == SMIPC_FENCE) {
        peer->fence_deadline = smipc_now() + FENCE_PATIENCE;
        peer->fences_owed++;
        fences_owed++;
    } else {
        peer->fences_awaited--;
    }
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
            smipc_peer_notify(peer, SMIPC_FENCED, 0, 0);
            peer->fences_owed--;
            fences_owed--;
        }
    }
    return 1;
}

/* Sends the fences that are due. Returns how many local ranks of `comm` have yet to answer one. */
static int fence(const smipc_comm_t *comm)
{
    int awaited = 0;

    for (int local_rank = 0; local_rank < smipc_segment.local_size; local_rank++) {
        smipc_peer_t *peer = smipc_local_peers[local_rank];

        if (peer == NULL || (!peer->has_unfenced_revocations && peer->fences_awaited == 0) ||
            !smipc_comm_includes(comm, peer->name)) {
            continue;
        }
        if (peer->has_unfenced_revocations) {
            peer->has_unfenced_revocations = false;
            peer->fences_awaited++;
            smipc_peer_notify(peer, SMIPC_FENCE, 0, 0);
        }
        awaited++;
    }
    return awaited;
}

void smipc_release_freed_memory(smipc_comm_t *comm)
{
    smipc_lock();
    if (smipc_gpu_in_use) {
        smipc_gpu_enter();
        smipc_gpu_reclaim();
        smipc_gpu_leave();
        while (fence(comm) != 0) {
            smipc_unlock();
            smipc_progress();
            smipc_lock();
        }
    }
    smipc_unlock();
}
