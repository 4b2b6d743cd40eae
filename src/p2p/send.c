#include "config.h"

#include "p2p/send.h"

#include "p2p/credit.h"
#include "p2p/pieces.h"
#include "p2p/stall.h"

bool smipc_p2p_try_send(const smipc_destination_t *destination, const smipc_buffer_t *buffer)
{
    const smipc_envelope_t envelope =
        smipc_envelope_for(destination, smipc_eager_type, SMIPC_CHARGED);
    smipc_peer_t *peer = smipc_comm_addressee(destination->comm, destination->rank);

    if (buffer->status != SMIPC_OK || buffer->on_device ||
        buffer->length > peer->endpoint.immediate_limit ||
        !smipc_credit_take(peer, buffer->length)) {
        return false;
    }
    if (!smipc_endpoint_try_send(&peer->endpoint, &envelope.header, buffer, 0, buffer->length)) {
        smipc_credit_refund(peer, buffer->length);
        return false;
    }
    smipc_peer_count(peer, true, SMIPC_PATH_EAGER, buffer->length);
    return true;
}

void smipc_p2p_send_eagerly(smipc_request_t *request, smipc_peer_t *peer,
                            const smipc_destination_t *destination)
{
    const smipc_buffer_t *buffer = &request->buffer;

    if (request->status != SMIPC_OK) {
        /* The matching receive gets an error too, instead of waiting for ever. */
        const smipc_envelope_t failure =
            smipc_envelope_for(destination, smipc_eager_type, SMIPC_FAILED);

        smipc_peer_send(peer, &failure.header, request);
    } else if (smipc_credit_take(peer, buffer->length)) {
        const smipc_envelope_t eager =
            smipc_envelope_for(destination, smipc_eager_type, SMIPC_CHARGED);

        smipc_peer_count(peer, true, SMIPC_PATH_EAGER, buffer->length);
        if (buffer->length > peer->endpoint.eager_piece && !buffer->on_device) {
            smipc_pieces_send(peer, &eager, request);
            return;
        }
        smipc_request_hold(request);
        smipc_endpoint_send(&peer->endpoint, &eager.header,
                            &(smipc_payload_t){buffer, 0, buffer->length, SMIPC_SEND_EAGER,
                                               smipc_request_payload_done, request});
    } else {
        smipc_rendezvous_send(request, peer,
                              smipc_envelope_for(destination, smipc_rts_type, SMIPC_BUFFERABLE),
                              false);
        smipc_stall_announce(peer);
    }
}

void smipc_p2p_send_internal(smipc_request_t *request, const smipc_destination_t *destination)
{
    SMIPC_ASSERT(request->done != NULL);
    smipc_request_init(request);
    smipc_p2p_send(request, destination, false);
    smipc_request_release(request, SMIPC_OK);
}
