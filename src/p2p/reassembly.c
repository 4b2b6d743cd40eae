#include "config.h"

#include "p2p/reassembly.h"

#include "p2p/delivery.h"
#include "shm/segment.h"

uint8_t smipc_data_type;

void smipc_reassemble(const smipc_arrival_t *arrival, smipc_path_t path, smipc_deliver_fn_t deliver)
{
    const smipc_fragment_header_t *fragment = (const smipc_fragment_header_t *)arrival->header;
    smipc_transfer_t *transfer = (smipc_transfer_t *)(uintptr_t)fragment->transfer;

    SMIPC_ASSERT(transfer->end == SMIPC_RECEIVER && transfer->stage == SMIPC_TRANSFER_OPEN);
    SMIPC_ASSERT(fragment->position + fragment->length <= transfer->length);
    smipc_list_remove(&transfer->link);
    if ((fragment->header.flags & SMIPC_FAILED) != 0) {
        transfer->request->status = SMIPC_PEER_FAILED;
    } else if (!deliver(transfer->request, fragment, arrival)) {
        return;
    }
    if (transfer->offset == 0) {
        transfer->path = path;
    }
    transfer->offset += fragment->length;
    SMIPC_ASSERT(transfer->offset <= transfer->length);
    if (transfer->offset == transfer->length) {
        smipc_transfer_finish(transfer, SMIPC_OK);
    }
}

static void fetched(void *user_data, smipc_status_t status)
{
    smipc_delivery_t *delivery = user_data;

    if (status == SMIPC_OK && delivery->chunk != NULL) {
        smipc_delivery_from_segment(delivery, delivery->chunk->address);
    } else {
        smipc_delivery_end(delivery, status);
    }
}

static void fetch(smipc_request_t *request, const smipc_fragment_header_t *fragment,
                  const smipc_arrival_t *arrival)
{
    smipc_delivery_t *delivery =
        smipc_delivery_begin(request, fragment->position, fragment->length);
    void *target = (void *)(request->buffer.origin + fragment->position);

    if (request->buffer.on_device || request->buffer.layout != NULL) {
        delivery->chunk = smipc_segment_get_chunk(fragment->length);
        target = smipc_segment_at(delivery->chunk->address);
    }

    const smipc_buffer_t buffer = smipc_host_buffer(target, fragment->length);

    arrival->endpoint->lane->fetch(
        arrival->endpoint, arrival->rndv_data,
        &(smipc_payload_t){&buffer, 0, buffer.length, .done = fetched, .user_data = delivery});
}

static bool deliver_data(smipc_request_t *request, const smipc_fragment_header_t *fragment,
                         const smipc_arrival_t *arrival)
{
    if (arrival->rndv_data != NULL) {
        fetch(request, fragment, arrival);
    } else {
        smipc_deliver_bytes(request, fragment->position, fragment->length, arrival->data);
    }
    return true;
}

static void on_data(const smipc_arrival_t *arrival)
{
    /* Between nodes the sender has staged it. */
    smipc_reassemble(
        arrival, arrival->endpoint->lane->is_intra_node ? SMIPC_PATH_PIPELINE : SMIPC_PATH_STAGED,
        deliver_data);
}

void smipc_reassembly_start(void)
{
    smipc_data_type = smipc_am_register(on_data);
}
