/* The eager protocol for device memory: the sender copies a small message into the segment and is
 * done. That spares a fresh allocation the opening of its handle, and lets two ranks that both send
 * before they receive go on, as they would with host buffers. */
#include "config.h"

#include "p2p/transfer.h"

/* How long a message that could go by IPC waits for its receive. */
enum {
    PATIENCE = SMIPC_MS
};

static UCS_LIST_HEAD(due);
static UCS_LIST_HEAD(waiting);

static bool is_parkable(const smipc_transfer_t *transfer)
{
    const smipc_buffer_t *buffer = &transfer->request->buffer;

    return buffer->on_device && buffer->length <= smipc_settings.eager_limit;
}

static bool take_credit(smipc_transfer_t *transfer)
{
    transfer->has_park_credit =
        transfer->has_park_credit ||
        smipc_peer_take_credit(transfer->peer, transfer->request->buffer.length);
    return transfer->has_park_credit;
}

void smipc_park_schedule(smipc_transfer_t *transfer, smipc_rndv_descriptor_t *terms)
{
    if (!is_parkable(transfer)) {
        terms->will_park = false;
        return;
    }
    terms->will_park = !smipc_peer_is_self(transfer->peer) &&
                       (terms->will_park || !terms->has_region) && take_credit(transfer);
    if (terms->will_park) {
        ucs_list_add_tail(&due, &transfer->park_link);
    } else if (!transfer->is_synchronous) {
        ucs_list_add_tail(&waiting, &transfer->park_link);
    }
}

void smipc_park_cancel(smipc_transfer_t *transfer)
{
    smipc_list_remove(&transfer->park_link);
    if (transfer->has_park_credit) {
        transfer->has_park_credit = false;
        transfer->peer->credit += smipc_credit_cost(transfer->request->buffer.length);
    }
}

static void copied(smipc_gpu_copy_t *copy)
{
    smipc_transfer_t *transfer = copy->owner;
    const bool succeeded = copy->status == SMIPC_OK;

    transfer->is_copying = false;
    transfer->slot->parked_at = transfer->parked->address;
    if (!smipc_slot_leave_open(transfer->slot, succeeded ? SMIPC_SLOT_PARKED : SMIPC_SLOT_FAILED)) {
        return; /* the receiver has claimed it */
    }
    transfer->has_park_credit = !succeeded;
    transfer->path = SMIPC_PATH_EAGER;
    if (!succeeded || !transfer->is_synchronous) {
        smipc_transfer_finish(transfer, copy->status);
    }
}

bool smipc_park_now(smipc_transfer_t *transfer)
{
    const smipc_buffer_t *buffer = &transfer->request->buffer;

    smipc_list_remove(&transfer->park_link);
    if (!is_parkable(transfer) || atomic_load(&transfer->slot->state) != SMIPC_SLOT_OPEN ||
        !take_credit(transfer)) {
        return false;
    }
    transfer->is_copying = true;
    if (transfer->parked == NULL) {
        transfer->parked = smipc_segment_get_chunk(buffer->length);
    }
    transfer->copy.length = buffer->length;
    transfer->copy.done = copied;
    transfer->copy.owner = transfer;
    smipc_gpu_copy_to_host(&transfer->copy, buffer, 0, transfer->parked->address);
    return true;
}

int smipc_park_progress(uint64_t now)
{
    int events = 0;

    while (smipc_list_has_items(&due)) {
        events += smipc_park_now(ucs_list_head(&due, smipc_transfer_t, park_link));
    }
    if (!smipc_list_has_items(&waiting)) {
        return events;
    }
    /* The wait counts from the first call that could have seen an answer. */
    for (ucs_list_link_t *link = waiting.prev; link != &waiting; link = link->prev) {
        smipc_transfer_t *transfer = ucs_container_of(link, smipc_transfer_t, park_link);

        if (transfer->since != 0) {
            break;
        }
        transfer->since = now;
    }
    while (smipc_list_has_items(&waiting)) {
        smipc_transfer_t *oldest = ucs_list_head(&waiting, smipc_transfer_t, park_link);

        if (now < oldest->since + PATIENCE) {
            break;
        }
        events += smipc_park_now(oldest);
    }
    return events;
}

void smipc_park_stop(void)
{
    ucs_list_head_init(&due);
    ucs_list_head_init(&waiting);
}
