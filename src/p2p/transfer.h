/* One end of a rendezvous. */
#ifndef SMIPC_P2P_TRANSFER_H
#define SMIPC_P2P_TRANSFER_H

#include "p2p/peer.h"
#include "p2p/protocol.h"
#include "p2p/slot.h"
#include "util/pool.h"

typedef enum smipc_transfer_stage {
    SMIPC_TRANSFER_OPEN,
    SMIPC_TRANSFER_COMMITTED, /* its protocol does not give way to a direct one */
    SMIPC_TRANSFER_COPYING,   /* no step is taken until its protocol's copy has ended */
    SMIPC_TRANSFER_FINISHED
} smipc_transfer_stage_t;

/* A protocol lays a structure of its own over this, with SMIPC_PROTOCOL_STATE. The first cache line
 * is zero when it adopts the transfer; clearing more would slow small messages. */
typedef union smipc_protocol_state {
    uint64_t zeroed[SMIPC_CACHE_LINE / sizeof(uint64_t)];
    unsigned char bytes[512];
} smipc_protocol_state_t;

struct smipc_transfer {
    ucs_list_link_t link; /* in a list of rendezvous.c's or transfer.c's, or a peer's pipeline */
    smipc_peer_t *peer;
    smipc_request_t *request;         /* NULL for a discarded message; not held once finished */
    const smipc_protocol_t *protocol; /* or NULL */
    unsigned end;                     /* SMIPC_SENDER or SMIPC_RECEIVER */
    unsigned references;
    smipc_transfer_stage_t stage;
    smipc_path_t path;
    size_t length; /* offered, then accepted */
    size_t offset; /* the fragments that the sender has issued, or the receiver taken, end here */
    uint64_t nvtx_range;
    uint32_t flags; /* of this end's descriptor */
    bool is_synchronous;
    bool has_cts;
    bool has_released_slot;
    smipc_slot_t *slot; /* NULL unless the lane is intra-node */
    /* The chunks are the sender's, until the receiver releases the slot. */
    smipc_chunk_t *slot_chunk;
    smipc_chunk_t *eager_chunk;
    void *rndv_data; /* what came with the RTS; dropped when the transfer finishes */
    smipc_rndv_descriptor_t theirs;
    smipc_protocol_state_t state;
};

/* Defines state_of(transfer), which returns the protocol's state as a `type`. */
#define SMIPC_PROTOCOL_STATE(type)                                                                 \
    _Static_assert(sizeof(type) <= sizeof(smipc_protocol_state_t), "the state fits a transfer");   \
    static __typeof__(type) *state_of(smipc_transfer_t *transfer)                                  \
    {                                                                                              \
        return (void *)&transfer->state;                                                           \
    }

/* It has one reference, which finishing gives up. A sender within a node gets a slot. */
smipc_transfer_t *smipc_transfer_create(smipc_request_t *request, smipc_peer_t *peer, unsigned end,
                                        size_t length);
/* Lets go of the request. The transfer may be freed, unless the caller has a reference. */
void smipc_transfer_finish(smipc_transfer_t *transfer, smipc_status_t status);
/* The receiver may do this ahead of its end, to spare a cache miss then. */
void smipc_transfer_release_slot(smipc_transfer_t *transfer);

/* For the inline functions below. */
void smipc_transfer_retire(smipc_transfer_t *transfer);
void smipc_transfer_trace(const smipc_transfer_t *transfer) __attribute__((cold));

static inline void smipc_transfer_abort_protocol(smipc_transfer_t *transfer)
{
    if (transfer->protocol != NULL && transfer->protocol->abort != NULL) {
        transfer->protocol->abort(transfer);
    }
}

/* Gives it to a protocol, or with NULL to none. The one that had it aborts. */
static inline void smipc_transfer_adopt(smipc_transfer_t *transfer,
                                        const smipc_protocol_t *protocol)
{
    if (transfer->protocol == protocol) {
        return;
    }
    SMIPC_ASSERT(transfer->stage < SMIPC_TRANSFER_COPYING);
    smipc_transfer_abort_protocol(transfer);
    transfer->protocol = protocol;
    if (protocol == NULL) {
        return;
    }
    memset(transfer->state.zeroed, 0, sizeof(transfer->state.zeroed));
    if (transfer->offset == 0) {
        transfer->path = protocol->path;
    }
    if (smipc_settings.verbose >= SMIPC_VERBOSE_CHOICES) {
        smipc_transfer_trace(transfer);
    }
}

static inline void smipc_transfer_reference(smipc_transfer_t *transfer)
{
    SMIPC_ASSERT(transfer->references > 0);
    transfer->references++;
}

static inline void smipc_transfer_unreference(smipc_transfer_t *transfer)
{
    SMIPC_ASSERT(transfer->references > 0);
    if (--transfer->references == 0) {
        smipc_transfer_retire(transfer);
    }
}

/* At MPI_Finalize: frees the transfers of a list, and then those that have finished. */
void smipc_transfers_discard(ucs_list_link_t *list);
void smipc_transfers_stop(void);

#endif
