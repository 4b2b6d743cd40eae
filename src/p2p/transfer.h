/* One end of a rendezvous.
 *
 * The sender offers and the receiver answers. Within a node both then watch the slot, and whichever
 * can reach the other's buffer copies directly (direct_host.c, direct_device.c). If neither can, or
 * on the UCX lane, the sender streams fragments (stream.c). A small device message may instead be
 * parked in the segment, which frees the sender without a receive (park.c). */
#ifndef SMIPC_P2P_TRANSFER_H
#define SMIPC_P2P_TRANSFER_H

#include "p2p/receive.h"

typedef struct smipc_transfer {
    ucs_list_link_t link; /* among the unanswered, the watched, a peer's streams, or the retired */
    smipc_peer_t *peer;
    smipc_request_t *request; /* NULL for a discarded message; not valid once finished */
    unsigned end;             /* SMIPC_SENDER or SMIPC_RECEIVER */
    unsigned references;
    smipc_slot_t *slot;
    smipc_path_t path;
    size_t length;   /* offered, then accepted */
    size_t streamed; /* issued by the sender, or taken by the receiver */
    uint64_t since;
    uint64_t nvtx_range;
    bool is_finished;
    bool is_copying; /* `copy` is in flight */
    bool is_answered;
    bool is_synchronous;
    bool has_offered_region;
    bool is_on_device;
    bool has_park_credit;
    ucs_list_link_t park_link;
    smipc_chunk_t *slot_chunk;
    smipc_chunk_t *parked;
    void *attachment;
    smipc_rndv_descriptor_t theirs;
    smipc_mapping_t mapping;
    smipc_gpu_copy_t copy;
} smipc_transfer_t;

/* transfer.c */

void smipc_transfer_offer(smipc_request_t *request, smipc_peer_t *peer,
                          const smipc_envelope_t *envelope, bool is_synchronous);
/* Accepts request->received bytes, or with no request none. */
void smipc_transfer_accept(smipc_request_t *request, const smipc_arrival_t *arrival);
void smipc_transfer_answered(const smipc_answer_t *answer);
void smipc_transfer_take_fragment(const smipc_arrival_t *arrival);
int smipc_transfers_progress(void);
void smipc_transfers_stop(void);

/* Lets go of the request. The transfer may be freed, unless the caller has a reference. */
void smipc_transfer_finish(smipc_transfer_t *transfer, smipc_status_t status);
void smipc_transfer_unreference(smipc_transfer_t *transfer);

static inline bool smipc_slot_leave_open(smipc_slot_t *slot, smipc_slot_state_t state)
{
    uint32_t open = SMIPC_SLOT_OPEN;

    return atomic_compare_exchange_strong(&slot->state, &open, state);
}

/* direct_host.c */

bool smipc_direct_host_is_possible(smipc_transfer_t *transfer);
/* Copies one piece, if any is left. Returns its size. */
size_t smipc_direct_host_step(smipc_transfer_t *transfer);

/* direct_device.c */

/* Adds a region to the terms if one is worth offering. */
void smipc_direct_device_describe(smipc_transfer_t *transfer, smipc_rndv_descriptor_t *terms);
bool smipc_direct_device_is_possible(const smipc_transfer_t *transfer);
/* Claims and submits the copy if this end should. False if nothing happened. */
bool smipc_direct_device_step(smipc_transfer_t *transfer);

/* park.c */

/* For a device send within a node: decides whether and when it is parked. */
void smipc_park_schedule(smipc_transfer_t *transfer, smipc_rndv_descriptor_t *terms);
/* False if the message cannot be parked. */
bool smipc_park_now(smipc_transfer_t *transfer);
void smipc_park_cancel(smipc_transfer_t *transfer);
int smipc_park_progress(uint64_t now);
void smipc_park_stop(void);

/* stream.c */

void smipc_stream_start(smipc_transfer_t *transfer);
int smipc_stream_progress(smipc_peer_t *peer);
void smipc_stream_released(const smipc_notice_t *notice);

#endif
