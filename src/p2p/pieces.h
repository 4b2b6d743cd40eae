/* A long eager message, in pieces. The lane would put it together in memory of its own, from where
 * it had to be copied once more. A receive that is posted in time gets each piece as it comes. */
#ifndef SMIPC_P2P_PIECES_H
#define SMIPC_P2P_PIECES_H

#include "p2p/peer.h"

void smipc_pieces_start(void);
/* For a host buffer that is longer than the endpoint's eager_piece. */
void smipc_pieces_send(smipc_peer_t *peer, const smipc_envelope_t *envelope,
                       smipc_request_t *request);

#endif
