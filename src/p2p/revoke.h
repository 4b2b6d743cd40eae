/* Gets freed GPU memory unmapped in the processes that it was offered to. */
#ifndef SMIPC_P2P_REVOKE_H
#define SMIPC_P2P_REVOKE_H

#include "p2p/comm.h"

void smipc_revoke_start(void);
void smipc_revoke(int local_rank, uint64_t allocation);
/* Asks the ranks of `comm` to confirm what has been revoked. Returns how many have yet to. */
int smipc_revoke_fence(const smipc_comm_t *comm);
int smipc_revoke_progress(void);

#endif
