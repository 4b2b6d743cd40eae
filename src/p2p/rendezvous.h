/* The handshake of a large or synchronous message, and the choice of its protocol.
 *
 * The sender sends an RTS and the receiver a CTS. Within a node both then watch the slot, and
 * whichever can reach the other's buffer copies directly. If neither can, the sender buffers the
 * message or pipelines it. A receiver that copies on the GPU as it matches the RTS sends no CTS,
 * but one FIN for many. */
#ifndef SMIPC_P2P_RENDEZVOUS_H
#define SMIPC_P2P_RENDEZVOUS_H

#include "p2p/peer.h"

void smipc_rendezvous_start(void);
void smipc_rendezvous_stop(void);
int smipc_rendezvous_progress(void);
/* For each progress call with the GPU in use, once it has launched its copies. */
void smipc_rendezvous_send_owed(void);

/* The envelope has the type of an RTS. False if surely no copy has been submitted to the GPU. */
bool smipc_rendezvous_send(smipc_request_t *request, smipc_peer_t *peer, smipc_envelope_t envelope,
                           bool is_synchronous);
/* Accepts request->received bytes of a matched RTS, or with no request none. One that is matched
 * within a progress call has a request. */
void smipc_rendezvous_accept(smipc_request_t *request, const smipc_arrival_t *arrival,
                             bool is_in_progress);

#endif
