#include "config.h"

#include "p2p/rendezvous.h"

#include "p2p/credit.h"
#include "p2p/delivery.h"
#include "p2p/pipeline.h"
#include "p2p/protocols/table.h"
#include "p2p/transfer.h"
#include "shm/segment.h"
#include "util/tuning.h"

enum {
    OWED_LIMIT = 128,
    CALLS_PER_CHECK = 16 /* a look takes the slot's cache line from a receiver about to claim it */
};

/* A receive that this rank copies itself needs no CTS. A FIN names it, while the GPU works. */
typedef struct owed_fin {
    smipc_peer_t *peer;
    uint64_t sender_transfer;
} owed_fin_t;

static owed_fin_t owed[OWED_LIMIT];
static size_t owed_count;
static uint8_t cts_type;
static uint8_t fin_type;
/* Only transfers that have a slot are listed. */
static UCS_LIST_HEAD(awaiting_cts);
static UCS_LIST_HEAD(watched);

/* Returns the descriptor's size. */
static SMIPC_ALWAYS_INLINE size_t describe(smipc_transfer_t *transfer,
                                           smipc_rndv_descriptor_t *descriptor)
{
    memset(descriptor, 0, offsetof(smipc_rndv_descriptor_t, region));
    descriptor->transfer = (uintptr_t)transfer;
    descriptor->length = transfer->length;
    if (transfer->length != 0) {
        descriptor->flags = transfer->request->buffer.on_device ? SMIPC_ON_DEVICE : 0;
        for (smipc_describe_t *const *each = smipc_describers; *each != NULL; each++) {
            (*each)(transfer, descriptor);
        }
    }
    transfer->flags = descriptor->flags;
    return smipc_rndv_descriptor_size(descriptor);
}

bool smipc_rendezvous_send(smipc_request_t *request, smipc_peer_t *peer, smipc_envelope_t envelope,
                           bool is_synchronous)
{
    smipc_transfer_t *transfer =
        smipc_transfer_create(request, peer, SMIPC_SENDER, request->buffer.length);
    smipc_rts_t rts;

    transfer->is_synchronous = is_synchronous;
    smipc_transfer_reference(transfer); /* the CTS will name it */
    rts.envelope = envelope;
    rts.slot = rts.next_slot = 0;
    if (transfer->slot != NULL) {
        rts.slot = transfer->slot_chunk->address;
        rts.next_slot = peer->next_slot->address;
        ucs_list_add_tail(&awaiting_cts, &transfer->link);
    }
    rts.envelope.header.size =
        (uint16_t)(offsetof(smipc_rts_t, descriptor) + describe(transfer, &rts.descriptor));
    if (!is_synchronous && transfer->protocol != NULL &&
        transfer->protocol->kind == SMIPC_PROTOCOL_BUFFERED) {
        rts.envelope.header.flags |= SMIPC_BUFFERABLE;
    }

    const bool may_be_copying = transfer->stage == SMIPC_TRANSFER_COPYING || transfer->slot == NULL;

    if (transfer->protocol != NULL && transfer->protocol->send_rts != NULL) {
        transfer->protocol->send_rts(transfer, &rts.envelope.header);
    } else if (transfer->slot == NULL ||
               !smipc_endpoint_try_send(&peer->endpoint, &rts.envelope.header, NULL, 0, 0)) {
        smipc_peer_send(peer, &rts.envelope.header, request);
    }
    return may_be_copying;
}

/* Gives the transfer to the first direct protocol after `declined` that applies. False if none. */
static bool choose_direct(smipc_transfer_t *transfer, const smipc_protocol_t *declined)
{
    smipc_transfer_adopt(transfer,
                         transfer->length != 0
                             ? smipc_protocol_next(transfer, SMIPC_PROTOCOL_DIRECT, declined)
                             : NULL);
    return transfer->protocol != NULL;
}

static bool is_able_after_rts(smipc_transfer_t *transfer, bool is_in_progress)
{
    while (choose_direct(transfer, transfer->protocol)) {
        if (transfer->protocol->take_rts == NULL ||
            transfer->protocol->take_rts(transfer, is_in_progress) != SMIPC_STEP_DECLINED) {
            return true;
        }
    }
    return false;
}

static void send_cts(smipc_transfer_t *transfer, bool is_able)
{
    smipc_cts_t cts;

    cts.sender_transfer = transfer->theirs.transfer;
    cts.header = (smipc_header_t){
        cts_type, 0,
        (uint16_t)(offsetof(smipc_cts_t, descriptor) + describe(transfer, &cts.descriptor))};

    const unsigned unable = ((transfer->flags & SMIPC_GRANTS_ACCESS) != 0 ? 0 : SMIPC_SENDER) |
                            (is_able ? 0 : SMIPC_RECEIVER);

    if (transfer->slot != NULL && transfer->stage < SMIPC_TRANSFER_COPYING && unable != 0) {
        atomic_fetch_or(&transfer->slot->unable, unable);
    }
    smipc_peer_send(transfer->peer, &cts.header, NULL);
}

void smipc_rendezvous_send_owed(void)
{
    for (size_t i = 0; i < owed_count;) {
        smipc_peer_t *peer = owed[i].peer;
        uint32_t count = 0;
        smipc_fin_t fin;

        while (i < owed_count && owed[i].peer == peer && count < SMIPC_FIN_TRANSFERS) {
            fin.sender_transfers[count++] = owed[i++].sender_transfer;
        }
        fin.count = count;
        fin.header = (smipc_header_t){
            fin_type, 0,
            (uint16_t)(offsetof(smipc_fin_t, sender_transfers) + count * sizeof(uint64_t))};
        smipc_peer_send(peer, &fin.header, NULL);
        smipc_counters.ipc_fins += smipc_peer_is_self(peer) ? 0 : 1;
    }
    owed_count = 0;
}

static void owe_fin(smipc_peer_t *peer, uint64_t sender_transfer)
{
    owed[owed_count++] = (owed_fin_t){peer, sender_transfer};
    if (owed_count == OWED_LIMIT) {
        smipc_rendezvous_send_owed();
    }
}

static SMIPC_NOINLINE void accept_with_transfer(smipc_request_t *request,
                                                const smipc_arrival_t *arrival, bool is_in_progress)
{
    const smipc_rts_t *rts = (const smipc_rts_t *)arrival->header;
    smipc_transfer_t *transfer = smipc_transfer_create(
        request, smipc_peer_of(arrival), SMIPC_RECEIVER, request != NULL ? request->received : 0);

    memcpy(&transfer->theirs, &rts->descriptor, smipc_rndv_descriptor_size(&rts->descriptor));
    transfer->rndv_data = arrival->rndv_data;
    if (request != NULL && (transfer->theirs.flags & SMIPC_HAS_REGION) != 0) {
        smipc_buffer_return_to_gpu(&request->buffer); /* which needs nothing more of the sender */
    }
    if (rts->slot != 0) {
        transfer->slot = smipc_segment_at(rts->slot);
        transfer->slot->accepted = transfer->length;
        ucs_list_add_tail(&watched, &transfer->link);
    }
    smipc_transfer_reference(transfer);

    const bool is_able = is_able_after_rts(transfer, is_in_progress);

    if (is_in_progress && transfer->stage == SMIPC_TRANSFER_COPYING &&
        transfer->request->buffer.on_device) {
        owe_fin(transfer->peer, transfer->theirs.transfer);
    } else if (arrival->rndv_data == NULL ||
               (transfer->length != 0 && transfer->stage != SMIPC_TRANSFER_FINISHED)) {
        /* Data that came with the RTS is fetched, or dropped at the transfer's end. Either tells
         * the sender that no CTS is still on its way. */
        send_cts(transfer, is_able);
    }
    if (transfer->slot == NULL && transfer->length == 0) {
        smipc_transfer_finish(transfer, SMIPC_OK);
    }
    smipc_transfer_unreference(transfer);
}

void smipc_rendezvous_accept(smipc_request_t *request, const smipc_arrival_t *arrival,
                             bool is_in_progress)
{
    const smipc_rts_t *rts = (const smipc_rts_t *)arrival->header;
    smipc_peer_t *peer = smipc_peer_of(arrival);

    if (rts->slot != 0) {
        smipc_prefetch_for_write(smipc_segment_at(rts->next_slot));
        if (is_in_progress && request->received != 0 && request->buffer.on_device &&
            smipc_take_at_once != NULL &&
            smipc_take_at_once(request, peer, smipc_segment_at(rts->slot), &rts->descriptor)) {
            owe_fin(peer, rts->descriptor.transfer);
            return;
        }
    }
    accept_with_transfer(request, arrival, is_in_progress);
}

static void watch_after_cts(smipc_transfer_t *transfer)
{
    const bool is_granted = (transfer->theirs.flags & SMIPC_GRANTS_ACCESS) != 0;
    const bool is_open = transfer->stage == SMIPC_TRANSFER_OPEN;

    /* A receiver that grants no access has marked this end as unable, or is copying already. */
    if (is_granted && !(is_open && choose_direct(transfer, NULL))) {
        atomic_fetch_or(&transfer->slot->unable, SMIPC_SENDER);
    } else if (!is_granted && is_open) {
        smipc_transfer_adopt(transfer, NULL);
    }
    __builtin_prefetch(transfer->slot);
    smipc_list_move_to_tail(&watched, &transfer->link);
}

static void on_cts(const smipc_arrival_t *arrival)
{
    const smipc_cts_t *cts = (const smipc_cts_t *)arrival->header;
    smipc_transfer_t *transfer = (smipc_transfer_t *)(uintptr_t)cts->sender_transfer;

    SMIPC_ASSERT(transfer->end == SMIPC_SENDER && !transfer->has_cts);
    SMIPC_ASSERT(cts->descriptor.length <= transfer->length);
    transfer->has_cts = true;
    if ((transfer->flags & SMIPC_ON_DEVICE) != 0 && cts->descriptor.length != 0) {
        transfer->peer->wants_eager_data = (cts->descriptor.flags & SMIPC_ON_DEVICE) == 0;
    }
    if (transfer->stage != SMIPC_TRANSFER_FINISHED) {
        memcpy(&transfer->theirs, &cts->descriptor, smipc_rndv_descriptor_size(&cts->descriptor));
        transfer->length = cts->descriptor.length;
        if (transfer->slot != NULL) {
            watch_after_cts(transfer);
        } else {
            smipc_pipeline_add(transfer);
        }
    }
    smipc_transfer_unreference(transfer);
}

static void on_fin(const smipc_arrival_t *arrival)
{
    const smipc_fin_t *fin = (const smipc_fin_t *)arrival->header;

    smipc_peer_of(arrival)->wants_eager_data = false;
    for (uint32_t i = 0; i < fin->count; i++) {
        smipc_transfer_t *transfer = (smipc_transfer_t *)(uintptr_t)fin->sender_transfers[i];

        SMIPC_ASSERT(transfer->end == SMIPC_SENDER && !transfer->has_cts);
        transfer->has_cts = true;
        if (transfer->stage != SMIPC_TRANSFER_FINISHED) {
            smipc_transfer_adopt(transfer, NULL);
            smipc_prefetch_for_write(transfer->slot); /* the receiver is done with it */
            smipc_list_move_to_tail(&watched, &transfer->link);
        }
        smipc_transfer_unreference(transfer);
    }
}

static size_t step_directly(smipc_transfer_t *transfer)
{
    const smipc_protocol_t *protocol = transfer->protocol;

    SMIPC_ASSERT(protocol != NULL && protocol->kind == SMIPC_PROTOCOL_DIRECT);

    const ssize_t work = protocol->step(transfer);

    if (work != SMIPC_STEP_DECLINED) {
        return (size_t)work;
    }
    if (!choose_direct(transfer, protocol)) {
        atomic_fetch_or(&transfer->slot->unable, transfer->end);
    }
    return SMIPC_STEP_TAKEN;
}

/* At the sender, once neither end can reach the other's buffer. */
static size_t fall_back(smipc_transfer_t *transfer)
{
    for (const smipc_protocol_t *protocol = NULL;
         (protocol = smipc_protocol_next(transfer, SMIPC_PROTOCOL_BUFFERED, protocol)) != NULL;) {
        smipc_transfer_adopt(transfer, protocol);

        const ssize_t work = protocol->step(transfer);

        if (work != SMIPC_STEP_DECLINED) {
            return (size_t)work;
        }
    }
    if (smipc_slot_leave_open(transfer->slot, SMIPC_SLOT_PIPELINED, SMIPC_PATH_PIPELINE)) {
        smipc_pipeline_add(transfer);
    }
    return SMIPC_STEP_TAKEN;
}

/* Takes this end's next step on an open slot. */
static SMIPC_NOINLINE size_t advance_open(smipc_transfer_t *transfer)
{
    const uint32_t unable = atomic_load(&transfer->slot->unable);

    if (transfer->length == 0) {
        return smipc_slot_leave_open(transfer->slot, SMIPC_SLOT_DONE, SMIPC_PATH_EAGER);
    }
    if ((unable & transfer->end) == 0) {
        return step_directly(transfer);
    }
    return transfer->end == SMIPC_SENDER && unable == SMIPC_BOTH_ENDS ? fall_back(transfer) : 0;
}

static SMIPC_NOINLINE void take_eager_data(smipc_transfer_t *transfer)
{
    smipc_slot_t *slot = transfer->slot;

    if (transfer->length != 0) {
        smipc_deliver_bytes(transfer->request, 0, transfer->length,
                            smipc_segment_at(slot->eager_data));
    }
    smipc_slot_advance(slot, SMIPC_SLOT_DONE, smipc_slot_path(slot));
    smipc_credit_return(transfer->peer, transfer->theirs.length);
}

static inline bool has_landed(const smipc_slot_t *slot)
{
    return slot->flag == 0 ||
           atomic_load_explicit((const _Atomic uint64_t *)smipc_segment_at(slot->flag),
                                memory_order_acquire) >= slot->sequence;
}

/* Acts on a slot that has left the open state. False while there is nothing to do. */
static SMIPC_ALWAYS_INLINE bool conclude(smipc_transfer_t *transfer, smipc_slot_state_t state)
{
    const smipc_slot_t *slot = transfer->slot;

    switch (state) {
    case SMIPC_SLOT_OPEN:
    case SMIPC_SLOT_CLAIMED:
        return false;
    case SMIPC_SLOT_PIPELINED:
        SMIPC_ASSERT(transfer->end == SMIPC_RECEIVER);
        smipc_list_remove(&transfer->link);
        return true;
    case SMIPC_SLOT_LAUNCHED:
        if (!has_landed(slot)) {
            return false;
        }
        break;
    case SMIPC_SLOT_EAGER:
        if (transfer->end == SMIPC_RECEIVER ? !has_landed(slot) : !transfer->has_cts) {
            return false;
        }
        if (transfer->end == SMIPC_RECEIVER) {
            take_eager_data(transfer);
        }
        break;
    case SMIPC_SLOT_DONE:
    case SMIPC_SLOT_FAILED:
        break;
    }
    transfer->path = smipc_slot_path(slot);
    transfer->length = state == SMIPC_SLOT_FAILED ? transfer->length : slot->accepted;
    smipc_transfer_finish(transfer, state == SMIPC_SLOT_FAILED ? SMIPC_PEER_FAILED : SMIPC_OK);
    return true;
}

/* A CTS that found the ring full stays with the receiver until that calls MPI again. */
static size_t check_one_without_cts(void)
{
    static unsigned calls;

    if (!smipc_list_has_items(&awaiting_cts) || ++calls % CALLS_PER_CHECK != 0) {
        return 0;
    }

    smipc_transfer_t *transfer = ucs_list_head(&awaiting_cts, smipc_transfer_t, link);

    smipc_list_move_to_tail(&awaiting_cts, &transfer->link);
    return transfer->stage != SMIPC_TRANSFER_COPYING &&
           conclude(transfer, smipc_slot_state(transfer->slot));
}

static SMIPC_NOINLINE int check_slots(void)
{
    smipc_transfer_t *transfer = NULL;
    smipc_transfer_t *next = NULL;
    size_t work = check_one_without_cts();

    ucs_list_for_each_safe(transfer, next, &watched, link)
    {
        if (transfer->stage != SMIPC_TRANSFER_COPYING) {
            const smipc_slot_state_t state = smipc_slot_state(transfer->slot);

            work += state == SMIPC_SLOT_OPEN ? advance_open(transfer) : conclude(transfer, state);
        }
        if (work >= smipc_tuning.copy_budget) {
            break;
        }
    }
    return work != 0;
}

int smipc_rendezvous_progress(void)
{
    return smipc_list_has_items(&awaiting_cts) || smipc_list_has_items(&watched) ? check_slots()
                                                                                 : 0;
}

void smipc_rendezvous_start(void)
{
    cts_type = smipc_am_register(on_cts);
    fin_type = smipc_am_register(on_fin);
}

void smipc_rendezvous_stop(void)
{
    smipc_transfers_discard(&awaiting_cts);
    smipc_transfers_discard(&watched);
}
