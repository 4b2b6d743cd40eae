/* Eager data needs credit, which bounds what a receiver must keep for unposted receives. */
#ifndef SMIPC_P2P_CREDIT_H
#define SMIPC_P2P_CREDIT_H

#include "p2p/peer.h"

void smipc_credit_start(void);

static inline size_t smipc_credit_cost(size_t length)
{
    return length + 192; /* the receiver's bookkeeping */
}

/* False if the peer has not given enough. */
static inline bool smipc_credit_take(smipc_peer_t *peer, size_t length)
{
    const bool has_credit = peer->credit >= smipc_credit_cost(length);

    peer->credit -= has_credit ? smipc_credit_cost(length) : 0;
    return has_credit;
}

/* For a message that did not go eagerly after all. */
static inline void smipc_credit_refund(smipc_peer_t *peer, size_t length)
{
    peer->credit += smipc_credit_cost(length);
    SMIPC_ASSERT(!smipc_settings.has_hard_limit || peer->credit <= smipc_settings.unexpected_limit);
}

void smipc_credit_send(smipc_peer_t *peer);

/* For a message that has been received. */
static inline void smipc_credit_return(smipc_peer_t *peer, size_t length)
{
    peer->consumed += smipc_credit_cost(length);
    if (peer->consumed >= smipc_settings.unexpected_limit / 4) {
        smipc_credit_send(peer);
    }
}

#endif
