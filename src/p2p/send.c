/* Chooses between sending a message eagerly and offering it for a rendezvous. */
#include "config.h"

#include "p2p/comm.h"
#include "p2p/transfer.h"
#include "lane/ucx.h"

static smipc_envelope_t envelope_for(const smipc_destination_t *destination, uint8_t flags)
{
    return (smipc_envelope_t){{SMIPC_EAGER, flags, sizeof(smipc_envelope_t)},
                              destination->comm->context,
                              destination->source,
                              destination->tag};
}

/* Within a node even a small device message starts as an offer, which may then be parked. */
static bool can_be_eager(const smipc_peer_t *peer, const smipc_buffer_t *buffer)
{
    const size_t limit = peer->local_rank < 0 && !buffer->on_device ? smipc_settings.ucx_eager_limit
                                                                    : smipc_settings.eager_limit;

    return buffer->length <= limit && peer->credit >= smipc_credit_cost(buffer->length) &&
           (!buffer->on_device || peer->local_rank < 0);
}

static void charge(smipc_peer_t *peer, size_t length)
{
    peer->credit -= smipc_credit_cost(length);
    smipc_peer_count(peer, true, SMIPC_PATH_EAGER, length);
}

bool smipc_try_send(const smipc_destination_t *destination, const smipc_buffer_t *buffer)
{
    const smipc_envelope_t envelope = envelope_for(destination, SMIPC_CHARGED);

    smipc_lock();

    smipc_peer_t *peer = smipc_comm_peer(destination->comm, destination->rank);
    const bool is_sent = buffer->status == SMIPC_OK && can_be_eager(peer, buffer) &&
                         (peer->local_rank >= 0 ? smipc_peer_try_write(peer, &envelope.header,
                                                                       buffer, 0, buffer->length)
                                                : smipc_ucx_try_send(peer, &envelope, buffer));

    if (is_sent) {
        charge(peer, buffer->length);
    }
    smipc_unlock();
    return is_sent;
}

static void send_eagerly_over_ucx(smipc_peer_t *peer, smipc_request_t *request,
                                  smipc_envelope_t *envelope)
{
    const smipc_buffer_t *buffer = &request->buffer;
    smipc_ucx_data_t data = {buffer->origin, buffer->length, .request = request};

    if (buffer->on_device || buffer->layout != NULL) {
        data.chunk = smipc_segment_get_chunk(buffer->length);
        data.address = (uintptr_t)smipc_segment_at(data.chunk->address);
        request->status = smipc_buffer_read_all(buffer, (void *)data.address);
        envelope->header.flags |= request->status == SMIPC_OK ? 0 : SMIPC_FAILED;
    }
    smipc_ucx_send(peer, &envelope->header, &data, SMIPC_UCX_EAGER);
}

void smipc_send(smipc_request_t *request, const smipc_destination_t *destination,
                bool is_synchronous)
{
    smipc_begin_request(request);

    smipc_peer_t *peer = smipc_comm_peer(destination->comm, destination->rank);
    smipc_envelope_t envelope = envelope_for(destination, 0);

    if (request->status != SMIPC_OK) {
        /* The matching receive gets an error too, instead of waiting for ever. */
        envelope.header.flags = SMIPC_FAILED;
        smipc_peer_send(peer, &envelope.header, request);
    } else if (is_synchronous || !can_be_eager(peer, &request->buffer)) {
        smipc_transfer_offer(request, peer, &envelope, is_synchronous);
    } else {
        envelope.header.flags = SMIPC_CHARGED;
        charge(peer, request->buffer.length);
        if (peer->local_rank >= 0) {
            smipc_peer_send(peer, &envelope.header, request);
        } else {
            send_eagerly_over_ucx(peer, request, &envelope);
        }
    }
    smipc_end_request(request);
}

smipc_status_t smipc_pack(smipc_buffer_t *buffer, void *packed)
{
    smipc_lock();
    if (buffer->on_device) {
        smipc_gpu_enter();
        smipc_gpu_bind(buffer);
    }

    const smipc_status_t status =
        buffer->status == SMIPC_OK ? smipc_buffer_read_all(buffer, packed) : buffer->status;

    smipc_unlock();
    return status;
}
