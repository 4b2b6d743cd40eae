/* Another process, or this one: its endpoint, and what the protocols know of it. */
#ifndef SMIPC_P2P_PEER_H
#define SMIPC_P2P_PEER_H

#include "lane/lane.h"
#include "p2p/request.h"
#include "p2p/wire.h"
#include "util/pool.h"
#include "util/settings.h"

typedef enum smipc_permission {
    SMIPC_UNTRIED,
    SMIPC_GRANTED,
    SMIPC_DENIED
} smipc_permission_t;

typedef struct smipc_peer {
    smipc_endpoint_t endpoint;
    size_t credit;   /* eager bytes that it will still take from us */
    size_t consumed; /* its eager bytes that we have received but not credited yet */

    unsigned stalls_announced; /* to it and unanswered, counting up to 2 */
    uint64_t stalled_for;      /* our time in MPI since we last took one of its messages */
    size_t extra_credit;       /* that we have given it */

    struct smipc_partial_message *partial_message; /* of which some pieces have come, or NULL */

    smipc_chunk_t *next_slot; /* announced one RTS ahead, for it to prefetch */

    ucs_list_link_t pipeline; /* the sends that go to it in fragments */
    ucs_list_link_t pipeline_link;
    /* The bytes of the fragments that are on their way to it. */
    size_t staged_bytes;
    size_t bounced_bytes;
    bool refuses_bounce;
    bool refuses_reads;    /* of fragments from this process's host memory */
    bool wants_eager_data; /* for device messages: its last CTS named host memory, or is overdue */
    smipc_permission_t single_copy[2]; /* reading, writing */

    bool has_unfenced_revocations;
    size_t fences_awaited;
    size_t fences_owed;
    uint64_t fence_deadline;
} smipc_peer_t;

/* By local rank; NULL for one that does not share the segment. */
extern smipc_peer_t **smipc_local_peers;

/* After the segment has been joined, for each rank that shares it. */
void smipc_peer_add_local(smipc_name_t name, int local_rank);
/* Creates the peer if the name is new. */
smipc_peer_t *smipc_peer_named(smipc_name_t name) __attribute__((returns_nonnull));
void smipc_peers_stop(void);

static inline smipc_peer_t *smipc_peer_of(const smipc_arrival_t *arrival)
{
    return ucs_container_of(arrival->endpoint, smipc_peer_t, endpoint);
}

static inline bool smipc_peer_is_self(const smipc_peer_t *peer)
{
    return peer->endpoint.lane->is_loopback;
}

static inline bool smipc_peer_is_intra_node(const smipc_peer_t *peer)
{
    return peer->endpoint.lane->is_intra_node;
}

/* May device memory be shared with it by CUDA IPC? */
static inline bool smipc_peer_allows_ipc(const smipc_peer_t *peer)
{
    return smipc_peer_is_intra_node(peer) && !smipc_peer_is_self(peer) &&
           (smipc_settings.lanes & SMIPC_ALLOW_IPC) != 0;
}

/* May this process read, or write, the host memory of a peer within the node? Tried once. */
bool smipc_peer_allows_single_copy(smipc_peer_t *peer, bool write);

/* Sends a header. The request is held until that has left, or its owner could leave MPI with the
 * message still waiting for room. */
static inline void smipc_peer_send(smipc_peer_t *peer, const smipc_header_t *header,
                                   smipc_request_t *request)
{
    smipc_payload_t payload = {0};

    if (request != NULL) {
        smipc_request_hold(request);
        payload.done = smipc_request_payload_done;
        payload.user_data = request;
    }
    smipc_endpoint_send(&peer->endpoint, header, &payload);
}

void smipc_peer_send_control(smipc_peer_t *peer, uint8_t type, uint8_t flags, uint64_t value);

void smipc_peer_trace(const smipc_peer_t *peer, bool is_send, smipc_path_t path, size_t length);

/* A message counts under its protocol's path, unless its lane has one of its own. */
static inline smipc_path_t smipc_peer_path(const smipc_peer_t *peer, smipc_path_t path)
{
    return peer->endpoint.lane->path != SMIPC_PATH_OF_PROTOCOL ? peer->endpoint.lane->path : path;
}

static inline void smipc_peer_count(const smipc_peer_t *peer, bool is_send, smipc_path_t path,
                                    size_t length)
{
    path = smipc_peer_path(peer, path);
    smipc_counters.messages[path]++;
    smipc_counters.bytes[path] += length;
    if (smipc_settings.verbose >= SMIPC_VERBOSE_PATHS) {
        smipc_peer_trace(peer, is_send, path, length);
    }
}

#endif
