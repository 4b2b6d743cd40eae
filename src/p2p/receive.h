/* Brings messages and receives together. */
#ifndef SMIPC_P2P_RECEIVE_H
#define SMIPC_P2P_RECEIVE_H

#include "p2p/comm.h"

typedef struct smipc_message smipc_message_t;

typedef struct smipc_probed {
    int32_t source;
    int32_t tag;
    size_t length;
    smipc_message_t *message;
} smipc_probed_t;

/* The types of the messages that are matched. Both start with an envelope. */
extern uint8_t smipc_eager_type;
extern uint8_t smipc_rts_type;

void smipc_receive_start(void);

/* For the inline function below. False if no message fits. */
bool smipc_p2p_take_unexpected(smipc_request_t *request, smipc_comm_t *comm);

static inline void smipc_p2p_receive(smipc_request_t *request, smipc_comm_t *comm)
{
    if (!smipc_list_has_items(&comm->matcher.arrivals) ||
        !smipc_p2p_take_unexpected(request, comm)) {
        request->posted_on = comm;
        smipc_request_hold(request);
        smipc_match_post(&comm->matcher, &request->match);
    }
}

/* The counterpart of smipc_p2p_send_internal. No wildcard matches a tag below SMIPC_ANY. */
void smipc_p2p_receive_internal(smipc_request_t *request, smipc_comm_t *comm, int32_t source,
                                int32_t tag);
void smipc_p2p_receive_probed(smipc_request_t *request, smipc_message_t *message);
/* For an eager message whose receive has been taken from the matcher. Without `data`, that is in
 * the buffer already. */
void smipc_accept_matched(smipc_request_t *request, const smipc_arrival_t *arrival);
/* Has no effect on a send, or on a receive that has been matched. */
void smipc_p2p_cancel(smipc_request_t *request);
/* Replaces the pattern by what was found. With `take`, the message is the caller's to receive. */
bool smipc_p2p_probe(smipc_comm_t *comm, smipc_probed_t *probe, bool take);
/* Discards every message that nobody has received, which releases its sender. */
void smipc_discard_unexpected(smipc_comm_t *comm);

/* Has the peer sends that wait for their receives only for want of credit? Fetching takes their
 * data in, to be received later. */
bool smipc_find_starved_sends(const smipc_peer_t *peer, bool should_fetch);
/* True while some are still under way. */
bool smipc_finish_fetches(void);
/* At the very end, when their messages have been discarded and their transfers are gone. */
void smipc_drop_fetches(void);

#endif
