/* The lane's own rendezvous: the RTS names the sender's buffer, and the receiver's lane fetches
 * it. A receiver that cannot do so sends a CTS, and the message is pipelined. */
#include "config.h"

#include "p2p/transfer.h"

extern const smipc_protocol_t smipc_protocol_zcopy;

static bool lane_can_fetch(const smipc_transfer_t *transfer)
{
    const smipc_lane_t *lane = transfer->peer->endpoint.lane;

    return lane->can_fetch != NULL &&
           lane->can_fetch(&transfer->peer->endpoint, transfer->rndv_data,
                           &transfer->request->buffer);
}

static void describe(smipc_transfer_t *transfer, smipc_rndv_descriptor_t *descriptor)
{
    (void)descriptor;
    if (transfer->end == SMIPC_SENDER && transfer->slot == NULL && lane_can_fetch(transfer)) {
        smipc_transfer_adopt(transfer, &smipc_protocol_zcopy);
    }
}

/* The receiver has fetched the data and sends no CTS, or has sent one and then dropped the data. */
static void sent(void *user_data, smipc_status_t status)
{
    smipc_transfer_t *transfer = user_data;
    smipc_request_t *request = transfer->request;

    if (!transfer->has_cts) {
        smipc_transfer_unreference(transfer); /* for the CTS */
        smipc_transfer_finish(transfer, status);
    }
    smipc_transfer_unreference(transfer);
    smipc_request_release(request, status);
}

static void send_rts(smipc_transfer_t *transfer, const smipc_header_t *rts)
{
    const smipc_payload_t payload = {
        &transfer->request->buffer, 0, transfer->length, SMIPC_SEND_RNDV, sent, transfer};

    smipc_transfer_reference(transfer);
    smipc_request_hold(transfer->request);
    smipc_endpoint_send(&transfer->peer->endpoint, rts, &payload);
}

/* A lane fetches all or nothing, so a truncated message is pipelined. */
static bool applies(const smipc_transfer_t *transfer)
{
    return transfer->rndv_data != NULL && transfer->length == transfer->theirs.length &&
           lane_can_fetch(transfer);
}

static ssize_t take_rts(smipc_transfer_t *transfer, bool is_in_progress)
{
    smipc_endpoint_t *endpoint = &transfer->peer->endpoint;
    smipc_request_t *request = transfer->request;
    const smipc_payload_t payload = {&request->buffer, 0, transfer->length,
                                     .done = smipc_request_payload_done, .user_data = request};

    (void)is_in_progress;
    smipc_request_hold(request);
    endpoint->lane->fetch(endpoint, transfer->rndv_data, &payload);
    transfer->rndv_data = NULL;
    smipc_transfer_finish(transfer, SMIPC_OK);
    return SMIPC_STEP_TAKEN;
}

const smipc_protocol_t smipc_protocol_zcopy = {
    .name = "zcopy",
    .kind = SMIPC_PROTOCOL_DIRECT,
    .path = SMIPC_PATH_SINGLE_COPY,
    .applies = applies,
    .describe = describe,
    .send_rts = send_rts,
    .take_rts = take_rts,
};
