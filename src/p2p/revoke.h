/* Gets freed GPU memory unmapped in the processes that it was offered to. */
#ifndef SMIPC_P2P_REVOKE_H
#define SMIPC_P2P_REVOKE_H

#include "p2p/peer.h"

void smipc_revoke(int local_rank, uint64_t allocation);
void smipc_revoke_take_notice(smipc_peer_t *peer, const smipc_notice_t *notice);
int smipc_revoke_progress(void);

#endif
