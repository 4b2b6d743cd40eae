#include "config.h"

#include "p2p/sharing.h"

#include "gpu/ipc.h"
#include "shm/segment.h"
#include "util/background.h"
#include "util/tuning.h"

static uint8_t ask_type;
static uint8_t answer_type;
static uint8_t revoke_type;
static uint8_t fence_type;
static uint8_t fence_ack_type;
static size_t fences_owed;
static bool is_fenced; /* no peer has a revocation to confirm */

static void ask(int local_rank, uint64_t allocation)
{
    smipc_peer_send_control(smipc_local_peers[local_rank], ask_type, 0, allocation);
}

static void on_ask(const smipc_arrival_t *arrival)
{
    const uint64_t allocation = smipc_control_value(arrival);
    const smipc_answer_t answer = smipc_gpu_share(arrival->endpoint->local_rank, allocation);

    smipc_peer_send_control(smipc_peer_of(arrival), answer_type,
                            answer == SMIPC_ANSWER_SENT    ? 0
                            : answer == SMIPC_ANSWER_LATER ? SMIPC_FAILED | SMIPC_TRANSIENT
                                                           : SMIPC_FAILED,
                            allocation);
}

static void on_answer(const smipc_arrival_t *arrival)
{
    const uint8_t flags = arrival->header->flags;

    smipc_gpu_take_answer(arrival->endpoint->local_rank, smipc_control_value(arrival),
                          flags == 0                       ? SMIPC_ANSWER_SENT
                          : (flags & SMIPC_TRANSIENT) != 0 ? SMIPC_ANSWER_LATER
                                                           : SMIPC_ANSWER_NEVER);
}

static void send_revoke(int local_rank, uint64_t allocation)
{
    smipc_peer_t *peer = smipc_local_peers[local_rank];

    if (peer != NULL && !smipc_peer_is_self(peer)) {
        peer->has_unfenced_revocations = true;
        is_fenced = false;
        smipc_peer_send_control(peer, revoke_type, 0, allocation);
    }
}

const smipc_gpu_callbacks_t smipc_sharing_callbacks = {send_revoke, ask};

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

void smipc_sharing_start(void)
{
    ask_type = smipc_am_register(on_ask);
    answer_type = smipc_am_register(on_answer);
    revoke_type = smipc_am_register(on_revoke);
    fence_type = smipc_am_register(on_fence);
    fence_ack_type = smipc_am_register(on_fence_ack);
    fences_owed = 0;
}

/* Answers all fences, or those that have waited long enough. */
static void answer_fences(bool answers_all)
{
    const uint64_t now = smipc_now();

    for (int local_rank = 0; local_rank < smipc_segment.local_size; local_rank++) {
        smipc_peer_t *peer = smipc_local_peers[local_rank];

        while (peer != NULL && peer->fences_owed != 0 &&
               (answers_all || now > peer->fence_deadline)) {
            smipc_peer_send_control(peer, fence_ack_type, 0, 0);
            peer->fences_owed--;
            fences_owed--;
        }
    }
}

int smipc_sharing_progress(void)
{
    /* The progress thread closes no mapping, and the program is on its way into the collective. */
    if (fences_owed == 0 || smipc_is_in_background) {
        return 0;
    }
    answer_fences(smipc_gpu_close_unused());
    return 1;
}

void smipc_sharing_excuse(void)
{
    if (fences_owed != 0) {
        answer_fences(true);
    }
}

int smipc_sharing_fence(const smipc_comm_t *comm)
{
    int awaited = 0;

    if (is_fenced) {
        return 0;
    }
    is_fenced = true;
    for (int local_rank = 0; local_rank < smipc_segment.local_size; local_rank++) {
        smipc_peer_t *peer = smipc_local_peers[local_rank];

        if (peer == NULL || (!peer->has_unfenced_revocations && peer->fences_awaited == 0)) {
            continue;
        }
        is_fenced = false;
        if (!smipc_comm_includes(comm, peer->endpoint.name)) {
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
