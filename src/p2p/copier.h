/* Chooses the end that should copy a device message which both can reach. */
#ifndef SMIPC_P2P_COPIER_H
#define SMIPC_P2P_COPIER_H

#include "gpu/ipc.h"

/* Is it this end, rather than the local rank `other`? A receiver that is preferred for a contiguous
 * message takes itself to be so for the shorter ones that follow from the same allocation. */
bool smipc_is_preferred_copier(const smipc_buffer_t *buffer, const smipc_region_t *theirs,
                               size_t length, int other, bool is_sender);

#endif
