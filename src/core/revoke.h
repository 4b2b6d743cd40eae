/* Gets freed GPU memory unmapped in the processes that it was offered to. */
#ifndef SMIPC_CORE_REVOKE_H
#define SMIPC_CORE_REVOKE_H

#include "core/peer.h"

void smipc_revoke(int member, uint64_t allocation);
void smipc_revoke_take_notice(smipc_peer_t *peer, const smipc_notice_t *notice);
int smipc_revoke_progress(void);

#endif
