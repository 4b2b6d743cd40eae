/* A fragment of a pipelined send, while it occupies memory of the sender's. */
#ifndef SMIPC_P2P_FRAGMENT_H
#define SMIPC_P2P_FRAGMENT_H

#include "gpu/copy.h"
#include "p2p/transfer.h"

typedef struct smipc_fragment {
    ucs_list_link_t link; /* among the detached, once it is */
    smipc_peer_t *peer;
    smipc_request_t *request; /* held until this is NULL */
    smipc_chunk_t *chunk;     /* given back when the fragment retires, unless NULL */
    size_t *in_flight;        /* the peer's count of bytes that includes it until then */
    /* The receiver could not reach the data, which must be sent in another way. */
    void (*refused)(const struct smipc_fragment *fragment, bool is_transient);
    smipc_fragment_header_t header;
    smipc_gpu_copy_t copy; /* that fills it; has its length and user_data */
    smipc_buffer_t staged; /* the chunk, as a lane is given it */
    uintptr_t write_to;    /* where in the receiver this rank is to put it; or 0 */
} smipc_fragment_t;

void smipc_fragments_start(void);
/* Frees the detached fragments whose RELEASE has not come. */
void smipc_fragments_stop(void);

/* The header of up to `largest` bytes at the transfer's offset, sized for data that follows it. */
static inline smipc_fragment_header_t smipc_next_fragment(const smipc_transfer_t *transfer,
                                                          uint8_t type, size_t largest)
{
    return (smipc_fragment_header_t){
        .header = {type, 0, offsetof(smipc_fragment_header_t, cookie)},
        .transfer = transfer->theirs.transfer,
        .position = transfer->offset,
        .length = smipc_min(largest, transfer->length - transfer->offset),
    };
}

smipc_fragment_t *smipc_fragment_create(smipc_peer_t *peer, smipc_request_t *request,
                                        const smipc_fragment_header_t *header, smipc_chunk_t *chunk,
                                        size_t *in_flight);
/* Lets go of the request, for data in the segment that depends on neither buffer nor context. */
void smipc_fragment_detach(smipc_fragment_t *fragment);
/* Sends the header of a fragment that needs no RELEASE, since its data is in place or could not be
 * read, and retires it. */
void smipc_fragment_send_last(smipc_fragment_t *fragment, smipc_status_t status);
/* Frees it. Fits the `done` of a payload. */
void smipc_fragment_retire(void *fragment, smipc_status_t status);

/* The receiver's RELEASE, which retires the fragment; with SMIPC_FAILED, after `refused`. */
void smipc_fragment_release(smipc_peer_t *sender, uint64_t cookie, uint8_t flags);

#endif
