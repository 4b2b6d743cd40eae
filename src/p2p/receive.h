/* Where the lanes hand in what arrives. */
#ifndef SMIPC_P2P_RECEIVE_H
#define SMIPC_P2P_RECEIVE_H

#include "p2p/peer.h"

/* Valid only during the call that it is passed to, except for the attachment. */
typedef struct smipc_arrival {
    smipc_peer_t *peer;
    const smipc_header_t *header;
    const void *data;
    size_t length;
    void *attachment; /* instead of `data`: for smipc_ucx_fetch or smipc_ucx_drop */
    bool was_kept;    /* as unexpected, so that it is accepted outside progress */
} smipc_arrival_t;

/* Each peer's messages must come in the order in which it sent them. */
void smipc_dispatch(const smipc_arrival_t *arrival);

void smipc_discard_unexpected(smipc_comm_t *comm);

#endif
