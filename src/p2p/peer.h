/* Another process, or this one: its lane, and what is waiting to go there. */
#ifndef SMIPC_P2P_PEER_H
#define SMIPC_P2P_PEER_H

#include "util/counters.h"
#include "engine/engine.h"
#include "util/settings.h"
#include "p2p/wire.h"
#include "shm/segment.h"

typedef enum smipc_verdict {
    SMIPC_UNTRIED,
    SMIPC_WORKS,
    SMIPC_DENIED
} smipc_verdict_t;

typedef struct smipc_peer {
    smipc_ring_end_t in;
    smipc_ring_end_t out;
    smipc_name_t name;
    int local_rank; /* its index in the segment; negative on the UCX lane */
    ucs_list_link_t outbox;
    size_t credit;   /* eager bytes that it will still take from us */
    size_t consumed; /* its eager bytes that we have received but not credited yet */

    ucs_list_link_t busy_link; /* in smipc_busy_peers while the outbox or streams have items */
    ucs_list_link_t streams;
    size_t staged_bytes;
    size_t bounced_fragments;
    bool refuses_bounce;
    bool refuses_loans;
    bool receives_on_host;          /* so said its last answer to a device message */
    bool is_expected;               /* receives for more small device messages are posted */
    smipc_verdict_t single_copy[2]; /* reading, writing */

    bool has_unfenced_revocations;
    size_t fences_awaited;
    size_t fences_owed;
    uint64_t fence_deadline;

    struct smipc_ucx_link *ucx;
} smipc_peer_t;

/* By index in the segment; NULL for a rank that does not share it. */
extern smipc_peer_t **smipc_local_peers;
extern ucs_list_link_t smipc_busy_peers;

void smipc_peers_start(const smipc_peer_info_t *infos, const bool *shares);
void smipc_peers_stop(void);
/* A name that is not a local rank's gets a peer on the UCX lane. */
smipc_peer_t *smipc_peer_named(smipc_name_t name) __attribute__((returns_nonnull));

static inline bool smipc_peer_is_self(const smipc_peer_t *peer)
{
    return peer->local_rank == smipc_segment.self;
}

static inline void smipc_peer_mark_busy(smipc_peer_t *peer)
{
    if (!smipc_list_has_items(&peer->busy_link)) {
        ucs_list_add_tail(&smipc_busy_peers, &peer->busy_link);
    }
}

/* Writes a header and part of a host buffer to a local rank's ring, unless that is full or earlier
 * messages are waiting for it. */
bool smipc_peer_try_write(smipc_peer_t *peer, const smipc_header_t *header,
                          const smipc_buffer_t *buffer, size_t position, size_t length);
/* Sends a header, in order. `request`, unless NULL, is held until it has left; to a local rank, an
 * eager envelope takes the request's data along. */
void smipc_peer_send(smipc_peer_t *peer, const smipc_header_t *header, smipc_request_t *request);
void smipc_peer_notify(smipc_peer_t *peer, smipc_message_type_t type, uint8_t flags,
                       uint64_t value);
int smipc_peer_flush(smipc_peer_t *peer);

/* May this process read, or write, the local rank's host memory? Tried once. */
bool smipc_peer_allows_single_copy(smipc_peer_t *peer, bool write);

/* Eager data needs credit, which bounds what a receiver must keep for unposted receives. */
static inline size_t smipc_credit_cost(size_t length)
{
    return length + 192; /* the receiver's bookkeeping */
}

static inline bool smipc_peer_take_credit(smipc_peer_t *peer, size_t length)
{
    const bool has_credit = peer->credit >= smipc_credit_cost(length);

    peer->credit -= has_credit ? smipc_credit_cost(length) : 0;
    return has_credit;
}

static inline void smipc_peer_return_credit(smipc_peer_t *peer, size_t length)
{
    peer->consumed += smipc_credit_cost(length);
    if (peer->consumed >= smipc_settings.unexpected_limit / 4) {
        const size_t consumed = peer->consumed;

        peer->consumed = 0;
        smipc_peer_notify(peer, SMIPC_CREDIT, 0, consumed);
    }
}

void smipc_peer_trace(const smipc_peer_t *peer, bool is_send, smipc_path_t path, size_t length);

/* Counts a message under the path that it took, or under its lane if that is not shared memory. */
static inline void smipc_peer_count(const smipc_peer_t *peer, bool is_send, smipc_path_t path,
                                    size_t length)
{
    if (peer->local_rank < 0) {
        path = SMIPC_PATH_UCX;
    } else if (smipc_peer_is_self(peer)) {
        path = SMIPC_PATH_SELF;
    }
    smipc_counters.messages[path]++;
    smipc_counters.bytes[path] += length;
    if (smipc_settings.verbose > 1) {
        smipc_peer_trace(peer, is_send, path, length);
    }
}

#endif
