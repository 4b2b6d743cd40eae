/* Puts data that has reached this process into a receive's buffer. Where that takes a GPU copy or
 * a fetch, the request is held until it is done. */
#ifndef SMIPC_P2P_DELIVERY_H
#define SMIPC_P2P_DELIVERY_H

#include "p2p/receive.h"

/* At most an extent of bytes, which need not outlast the call. */
void smipc_deliver_bytes(smipc_request_t *request, size_t position, size_t length,
                         const void *bytes);

/* False if the fragment was out of reach, and has been asked for again. */
bool smipc_deliver_fragment(smipc_request_t *request, const smipc_arrival_t *arrival);

#endif
