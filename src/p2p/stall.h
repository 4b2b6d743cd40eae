/* A small send without credit waits for its receive, which MPI allows and few programs expect. A
 * receiver that has been told of one, and goes on waiting for something else, takes such messages
 * in after all and gives more credit. If the user has set the limit, it only warns. */
#ifndef SMIPC_P2P_STALL_H
#define SMIPC_P2P_STALL_H

#include "p2p/peer.h"

void smipc_stall_start(void);
void smipc_stall_stop(void);

/* A send to the peer has found no credit. The peer looks for it only once, so this must come after
 * the send's RTS. */
void smipc_stall_announce(smipc_peer_t *peer);
void smipc_stall_progress(void);

#endif
