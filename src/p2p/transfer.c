#include "config.h"

#include "p2p/transfer.h"

#include "p2p/delivery.h"
#include "lane/ucx.h"

#include <stdio.h>

/* Host bytes copied in one call, after which the rings are served again. */
enum {
    COPY_BUDGET = SMIPC_MIB
};

/* Transfers are too large for malloc's fast bins. */
enum {
    SPARE_LIMIT = 512
};
static smipc_transfer_t *spares[SPARE_LIMIT];
static size_t spare_count;

static UCS_LIST_HEAD(unanswered);
static UCS_LIST_HEAD(watched);
static UCS_LIST_HEAD(retired); /* finished sends whose slot the receiver may still look at */

static smipc_transfer_t *create(smipc_request_t *request, smipc_peer_t *peer, unsigned end,
                                size_t length)
{
    smipc_transfer_t *transfer = NULL;

    if (spare_count > 0) {
        transfer = spares[--spare_count];
    } else {
        transfer = smipc_allocate(sizeof(*transfer));
    }

    memset(transfer, 0, offsetof(smipc_transfer_t, theirs.region));
    ucs_list_head_init(&transfer->link);
    ucs_list_head_init(&transfer->park_link);
    transfer->peer = peer;
    transfer->request = request;
    transfer->end = end;
    transfer->references = 1;
    transfer->length = length;
    if (request != NULL) {
        smipc_request_hold(request);
        transfer->is_on_device = request->buffer.on_device;
        transfer->path = transfer->is_on_device ? SMIPC_PATH_IPC : SMIPC_PATH_SINGLE_COPY;
    }
    if (smipc_settings.nvtx) {
        char text[64];

        snprintf(text, sizeof(text), "smipc: %zu bytes %s rank %u", length,
                 end == SMIPC_SENDER ? "to" : "from", (unsigned)peer->name);
        transfer->nvtx_range = smipc_gpu_start_range(text);
    }
    return transfer;
}

static void destroy(smipc_transfer_t *transfer)
{
    smipc_pool_put(transfer->slot_chunk);
    smipc_pool_put(transfer->parked);
    if (spare_count < SPARE_LIMIT) {
        spares[spare_count++] = transfer;
    } else {
        free(transfer);
    }
}

void smipc_transfer_unreference(smipc_transfer_t *transfer)
{
    if (--transfer->references != 0) {
        return;
    }
    if (transfer->slot_chunk != NULL) {
        ucs_list_add_tail(&retired, &transfer->link);
        return;
    }
    if (transfer->slot != NULL) {
        atomic_store_explicit(&transfer->slot->released, 1, memory_order_release);
    }
    destroy(transfer);
}

/* Two for every new send, so the list cannot outgrow the sends that were ever in flight at once. */
static void reap_retired(void)
{
    for (int i = 0; i < 2 && smipc_list_has_items(&retired); i++) {
        smipc_transfer_t *transfer = ucs_list_extract_head(&retired, smipc_transfer_t, link);

        if (atomic_load_explicit(&transfer->slot->released, memory_order_acquire) != 0) {
            destroy(transfer); /* NOLINT(clang-analyzer-unix.Malloc): it is off the list */
        } else {
            ucs_list_add_tail(&retired, &transfer->link);
        }
    }
    /* The next send will look at these, and the receiver wrote them last. */
    const ucs_list_link_t *link = retired.next;

    for (int i = 0; i < 2 && link != &retired; i++, link = link->next) {
        smipc_prefetch_for_write(ucs_container_of(link, smipc_transfer_t, link)->slot);
    }
}

void smipc_transfer_finish(smipc_transfer_t *transfer, smipc_status_t status)
{
    transfer->is_finished = true;
    smipc_list_remove(&transfer->link);
    smipc_park_cancel(transfer);
    if (transfer->attachment != NULL) {
        smipc_ucx_drop(transfer->attachment);
    }
    if (smipc_settings.nvtx) {
        smipc_gpu_end_range(transfer->nvtx_range);
    }
    if (transfer->request != NULL) {
        smipc_peer_count(transfer->peer, transfer->end == SMIPC_SENDER,
                         transfer->length == 0 ? SMIPC_PATH_EAGER : transfer->path,
                         transfer->length);
        smipc_request_release(transfer->request, status);
    }
    smipc_transfer_unreference(transfer);
}

static void describe(smipc_transfer_t *transfer, smipc_rndv_descriptor_t *terms)
{
    memset(terms, 0, offsetof(smipc_rndv_descriptor_t, region));
    terms->transfer = (uintptr_t)transfer;
    terms->length = transfer->length;
    if (transfer->slot == NULL || transfer->length == 0) {
        return;
    }

    const smipc_buffer_t *buffer = &transfer->request->buffer;

    terms->on_device = buffer->on_device;
    if (buffer->on_device) {
        smipc_direct_device_describe(transfer, terms);
    } else if (buffer->layout == NULL) {
        terms->host_address = buffer->origin;
    }
}

static bool can_copy_directly(smipc_transfer_t *transfer)
{
    return transfer->length != 0 &&
           (transfer->request->buffer.on_device ? smipc_direct_device_is_possible(transfer)
                                                : smipc_direct_host_is_possible(transfer));
}

/* The receiver has fetched the data and will not answer, or has answered and then dropped it. */
static void attachment_sent(void *owner, smipc_status_t status)
{
    smipc_transfer_t *transfer = owner;

    if (!transfer->is_answered) {
        transfer->references -= 2; /* this call's and the answer's */
        smipc_transfer_finish(transfer, status);
    } else {
        smipc_transfer_unreference(transfer);
    }
}

static void offer_with_attachment(smipc_transfer_t *transfer, smipc_offer_t *offer)
{
    const smipc_buffer_t *buffer = &transfer->request->buffer;
    const smipc_ucx_data_t data = {buffer->origin,
                                   buffer->length,
                                   buffer->on_device ? &buffer->memory : NULL,
                                   .request = transfer->request,
                                   .done = attachment_sent,
                                   .owner = transfer};

    transfer->references++;
    smipc_ucx_send(transfer->peer, &offer->envelope.header, &data, SMIPC_UCX_RENDEZVOUS);
}

void smipc_transfer_offer(smipc_request_t *request, smipc_peer_t *peer,
                          const smipc_envelope_t *envelope, bool is_synchronous)
{
    smipc_transfer_t *transfer = create(request, peer, SMIPC_SENDER, request->buffer.length);
    smipc_offer_t offer;

    offer.envelope = *envelope;
    offer.slot = 0;
    transfer->is_synchronous = is_synchronous;
    transfer->references++; /* the answer will name it */
    if (peer->local_rank >= 0) {
        reap_retired();
        transfer->slot_chunk = smipc_segment_get_chunk(sizeof(smipc_slot_t));
        offer.slot = transfer->slot_chunk->address;
        transfer->slot = memset(smipc_segment_at(offer.slot), 0, sizeof(smipc_slot_t));
        ucs_list_add_tail(&unanswered, &transfer->link);
    }
    describe(transfer, &offer.terms);
    if (offer.terms.on_device) {
        smipc_park_schedule(transfer, &offer.terms);
    }
    offer.envelope.header = (smipc_header_t){
        SMIPC_OFFER, 0,
        (uint16_t)(offsetof(smipc_offer_t, terms) + smipc_terms_size(&offer.terms))};
    if (peer->local_rank < 0 && smipc_ucx_can_reach(&request->buffer)) {
        offer_with_attachment(transfer, &offer);
    } else {
        smipc_peer_send(peer, &offer.envelope.header, request);
    }
}

static bool offers_access(const smipc_rndv_descriptor_t *terms)
{
    return terms->has_region || terms->host_address != 0;
}

static void answer(smipc_transfer_t *transfer, bool is_in_progress)
{
    smipc_slot_t *slot = transfer->slot;
    const bool is_able = slot != NULL && can_copy_directly(transfer);
    smipc_answer_t answer;

    if (slot != NULL) {
        slot->accepted = transfer->length;
        ucs_list_add_tail(&watched, &transfer->link);
    }
    /* Claiming before the sender starts to watch the slot saves passing it to and fro. Only
     * progress launches copies, and a claim must not leave MPI unlaunched. */
    if (is_able && is_in_progress && transfer->theirs.on_device) {
        smipc_direct_device_step(transfer);
    }
    answer.offered_transfer = transfer->theirs.transfer;
    describe(transfer, &answer.terms);
    answer.header = (smipc_header_t){
        SMIPC_ANSWER, 0,
        (uint16_t)(offsetof(smipc_answer_t, terms) + smipc_terms_size(&answer.terms))};
    if (slot != NULL && !transfer->is_copying && !(is_able && offers_access(&answer.terms))) {
        atomic_fetch_or(&slot->unable, (offers_access(&answer.terms) ? 0 : SMIPC_SENDER) |
                                           (is_able ? 0 : SMIPC_RECEIVER));
    }
    smipc_peer_send(transfer->peer, &answer.header, NULL);
}

void smipc_transfer_accept(smipc_request_t *request, const smipc_arrival_t *arrival)
{
    const smipc_offer_t *offer = (const smipc_offer_t *)arrival->header;
    smipc_transfer_t *transfer =
        create(request, arrival->peer, SMIPC_RECEIVER, request != NULL ? request->received : 0);

    memcpy(&transfer->theirs, &offer->terms, smipc_terms_size(&offer->terms));
    transfer->slot = offer->slot != 0 ? smipc_segment_at(offer->slot) : NULL;
    if (arrival->attachment != NULL && request != NULL && transfer->length == offer->terms.length &&
        smipc_ucx_can_reach(&request->buffer)) {
        const smipc_buffer_t *buffer = &request->buffer;

        smipc_ucx_fetch(arrival->peer, arrival->attachment,
                        &(smipc_ucx_data_t){buffer->origin, transfer->length,
                                            buffer->on_device ? &buffer->memory : NULL,
                                            .request = request});
        smipc_transfer_finish(transfer, SMIPC_OK);
        return;
    }
    /* An attachment is kept until the stream has ended. Dropping it tells the sender that no answer
     * is still on its way. */
    transfer->attachment = arrival->attachment;
    if (transfer->attachment == NULL || transfer->length != 0) {
        answer(transfer, !arrival->was_kept);
    }
    if (transfer->slot == NULL && transfer->length == 0) {
        smipc_transfer_finish(transfer, SMIPC_OK);
    }
}

void smipc_transfer_answered(const smipc_answer_t *answer)
{
    smipc_transfer_t *transfer = (smipc_transfer_t *)(uintptr_t)answer->offered_transfer;

    transfer->is_answered = true;
    if (transfer->is_on_device && answer->terms.length != 0) {
        transfer->peer->receives_on_host = !answer->terms.on_device;
    }
    if (!transfer->is_finished) {
        memcpy(&transfer->theirs, &answer->terms, smipc_terms_size(&answer->terms));
        transfer->length = answer->terms.length;
        transfer->since = 0;
        if (transfer->slot == NULL) {
            transfer->references--;
            smipc_stream_start(transfer);
            return;
        }
        if (!transfer->has_park_credit) {
            smipc_park_cancel(transfer);
        }
        if (offers_access(&answer->terms) &&
            (transfer->has_park_credit || !can_copy_directly(transfer))) {
            atomic_fetch_or(&transfer->slot->unable, SMIPC_SENDER);
        }
        smipc_list_move_to_tail(&watched, &transfer->link);
    }
    smipc_transfer_unreference(transfer);
}

void smipc_transfer_take_fragment(const smipc_arrival_t *arrival)
{
    const smipc_fragment_t *fragment = (const smipc_fragment_t *)arrival->header;
    smipc_transfer_t *transfer = (smipc_transfer_t *)(uintptr_t)fragment->transfer;

    smipc_list_remove(&transfer->link);
    if ((fragment->header.flags & SMIPC_FAILED) != 0) {
        transfer->request->status = SMIPC_PEER_FAILED;
    } else if (!smipc_deliver_fragment(transfer->request, arrival)) {
        return;
    }
    if (transfer->streamed == 0) {
        transfer->path = fragment->header.type == SMIPC_INLINE    ? SMIPC_PATH_PIPELINE
                         : fragment->header.type == SMIPC_BOUNCED ? SMIPC_PATH_BOUNCE
                                                                  : SMIPC_PATH_STAGED;
    }
    transfer->streamed += fragment->length;
    if (transfer->streamed == transfer->length) {
        smipc_transfer_finish(transfer, SMIPC_OK);
    }
}

static void unpark(smipc_transfer_t *transfer)
{
    if (transfer->length != 0) {
        smipc_deliver_bytes(transfer->request, 0, transfer->length,
                            smipc_segment_at(transfer->slot->parked_at));
    }
    transfer->path = SMIPC_PATH_EAGER;
    atomic_store_explicit(&transfer->slot->state, SMIPC_SLOT_DONE, memory_order_release);
    smipc_peer_return_credit(transfer->peer, transfer->theirs.length);
}

/* Takes this end's next step on an open slot. Returns the host bytes copied, or 1 for any other. */
static size_t advance_open(smipc_transfer_t *transfer)
{
    const uint32_t unable = atomic_load(&transfer->slot->unable);

    if (transfer->length == 0) {
        return smipc_slot_leave_open(transfer->slot, SMIPC_SLOT_DONE);
    }
    if ((unable & transfer->end) == 0) {
        return transfer->request->buffer.on_device ? smipc_direct_device_step(transfer)
                                                   : smipc_direct_host_step(transfer);
    }
    if (transfer->end == SMIPC_RECEIVER || unable != SMIPC_BOTH_ENDS) {
        return 0;
    }
    if (!smipc_park_now(transfer) && smipc_slot_leave_open(transfer->slot, SMIPC_SLOT_STREAMING)) {
        smipc_stream_start(transfer);
    }
    return 1;
}

/* Acts on a slot that has left the open state. False while there is nothing to do. */
static bool conclude(smipc_transfer_t *transfer, smipc_slot_state_t state)
{
    const smipc_slot_t *slot = transfer->slot;

    switch (state) {
    case SMIPC_SLOT_OPEN:
    case SMIPC_SLOT_CLAIMED:
        return false;
    case SMIPC_SLOT_STREAMING:
        smipc_list_remove(&transfer->link);
        return true;
    case SMIPC_SLOT_LAUNCHED:
        if (atomic_load_explicit((const _Atomic uint64_t *)smipc_segment_at(slot->flag),
                                 memory_order_acquire) < slot->sequence) {
            return false;
        }
        break;
    case SMIPC_SLOT_PARKED:
        if (transfer->end == SMIPC_RECEIVER) {
            unpark(transfer);
        } else if (!transfer->is_answered) {
            return false;
        }
        break;
    case SMIPC_SLOT_DONE:
    case SMIPC_SLOT_FAILED:
        break;
    }
    transfer->length = state == SMIPC_SLOT_FAILED ? transfer->length : slot->accepted;
    smipc_transfer_finish(transfer, state == SMIPC_SLOT_FAILED ? SMIPC_PEER_FAILED : SMIPC_OK);
    return true;
}

static smipc_slot_state_t state_of(const smipc_transfer_t *transfer)
{
    return (smipc_slot_state_t)atomic_load_explicit(&transfer->slot->state, memory_order_acquire);
}

/* An answer that found the ring full stays with the receiver until that calls MPI again. */
static int check_one_unanswered(void)
{
    if (!smipc_list_has_items(&unanswered)) {
        return 0;
    }

    smipc_transfer_t *transfer = ucs_list_head(&unanswered, smipc_transfer_t, link);

    smipc_list_move_to_tail(&unanswered, &transfer->link);
    return !transfer->is_copying && conclude(transfer, state_of(transfer));
}

int smipc_transfers_progress(void)
{
    smipc_transfer_t *transfer = NULL;
    smipc_transfer_t *next = NULL;
    size_t work = (size_t)check_one_unanswered();

    ucs_list_for_each_safe(transfer, next, &watched, link)
    {
        if (!transfer->is_copying) {
            const smipc_slot_state_t state = state_of(transfer);

            work += state == SMIPC_SLOT_OPEN ? advance_open(transfer) : conclude(transfer, state);
        }
        if (work >= COPY_BUDGET) {
            break;
        }
    }
    return work != 0;
}

void smipc_transfers_stop(void)
{
    smipc_transfer_t *transfer = NULL;
    smipc_transfer_t *next = NULL;

    smipc_park_stop();
    ucs_list_splice_tail(&retired, &unanswered);
    ucs_list_splice_tail(&retired, &watched);
    ucs_list_for_each_safe(transfer, next, &retired, link)
    {
        destroy(transfer);
    }
    while (spare_count > 0) {
        free(spares[--spare_count]);
    }
    ucs_list_head_init(&unanswered);
    ucs_list_head_init(&watched);
    ucs_list_head_init(&retired);
}
