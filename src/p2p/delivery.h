/* Puts data that has reached this process into a receive's buffer. Where that takes a GPU copy or
 * a fetch, the request is held until it is done. */
#ifndef SMIPC_P2P_DELIVERY_H
#define SMIPC_P2P_DELIVERY_H

#include "gpu/copy.h"
#include "p2p/peer.h"
#include "util/pool.h"

typedef struct smipc_delivery {
    smipc_request_t *request;
    size_t position;
    /* What is given back at its end, where set. */
    smipc_chunk_t *chunk;
    smipc_mapping_t mapping;
    smipc_peer_t *sender; /* gets a RELEASE with the cookie */
    uint64_t cookie;
    smipc_gpu_copy_t copy; /* ready to submit; ends the delivery */
} smipc_delivery_t;

smipc_delivery_t *smipc_delivery_begin(smipc_request_t *request, size_t position, size_t length);
/* Copies from an offset in the segment, and then ends the delivery. */
void smipc_delivery_from_segment(smipc_delivery_t *delivery, uint64_t offset);
void smipc_delivery_end(smipc_delivery_t *delivery, smipc_status_t status);

/* At most a slab of bytes, which need not outlast the call. */
void smipc_deliver_bytes(smipc_request_t *request, size_t position, size_t length,
                         const void *bytes);

#endif
