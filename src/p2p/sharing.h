/* The messages that keep mappings of GPU memory right: descriptors on request, and word that an
 * allocation has been freed. */
#ifndef SMIPC_P2P_SHARING_H
#define SMIPC_P2P_SHARING_H

#include "p2p/comm.h"

extern const smipc_gpu_callbacks_t smipc_sharing_callbacks;

void smipc_sharing_start(void);
/* Asks the ranks of `comm` to confirm what has been revoked. Returns how many have yet to. */
int smipc_sharing_fence(const smipc_comm_t *comm);
int smipc_sharing_progress(void);
/* For a thread that may close no mapping: lets the peers that wait for that go on. */
void smipc_sharing_excuse(void);

#endif
