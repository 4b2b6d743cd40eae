#include "config.h"

#include "p2p/pieces.h"

#include "p2p/receive.h"

typedef struct first_piece {
    smipc_envelope_t envelope;
    uint64_t length; /* of the message */
} first_piece_t;

/* A message's pieces follow each other, so a peer has one such at most. */
typedef struct smipc_partial_message {
    smipc_envelope_t envelope;
    smipc_request_t *request; /* NULL unless it has been matched */
    size_t length;
    size_t position;
    bool is_in_place; /* in the request's buffer, and not in `data` */
    char data[];
} partial_t;

static uint8_t first_type;
static uint8_t next_type;

static void on_next(const smipc_arrival_t *arrival)
{
    smipc_peer_t *peer = smipc_peer_of(arrival);
    partial_t *partial = peer->partial_message;
    smipc_request_t *request = partial->request;

    if (!partial->is_in_place) {
        memcpy(partial->data + partial->position, arrival->data, arrival->length);
    } else if (partial->position < request->buffer.length) {
        smipc_buffer_write(&request->buffer, partial->position,
                           smipc_min(arrival->length, request->buffer.length - partial->position),
                           arrival->data);
    }
    partial->position += arrival->length;
    if (partial->position < partial->length) {
        return;
    }

    const smipc_arrival_t whole = {arrival->endpoint, &partial->envelope.header,
                                   partial->is_in_place ? NULL : partial->data, partial->length,
                                   NULL};

    peer->partial_message = NULL;
    if (request != NULL) {
        smipc_accept_matched(request, &whole);
    } else {
        smipc_am_dispatch(&whole);
    }
    free(partial);
}

static void on_first(const smipc_arrival_t *arrival)
{
    const first_piece_t *first = (const first_piece_t *)arrival->header;
    const smipc_envelope_t *envelope = &first->envelope;
    smipc_peer_t *peer = smipc_peer_of(arrival);
    smipc_request_t *request = (smipc_request_t *)smipc_match_take_posted(
        &smipc_comm_meant_by(peer, envelope->context)->matcher, envelope->source, envelope->tag);
    const bool is_in_place =
        request != NULL && request->status == SMIPC_OK && !request->buffer.on_device;
    partial_t *partial = smipc_allocate(sizeof(*partial) + (is_in_place ? 0 : first->length));

    SMIPC_ASSERT(peer->partial_message == NULL);
    *partial = (partial_t){*envelope, request, first->length, 0, is_in_place};
    partial->envelope.header.type = smipc_eager_type;
    partial->envelope.header.size = sizeof(partial->envelope);
    if (request != NULL) {
        request->posted_on = NULL;
    }
    peer->partial_message = partial;
    on_next(arrival);
}

void smipc_pieces_start(void)
{
    first_type = smipc_am_register(on_first);
    next_type = smipc_am_register(on_next);
}

void smipc_pieces_send(smipc_peer_t *peer, const smipc_envelope_t *envelope,
                       smipc_request_t *request)
{
    const smipc_buffer_t *buffer = &request->buffer;
    const size_t piece = peer->endpoint.eager_piece;
    const smipc_header_t next = {next_type, 0, sizeof(next)};
    first_piece_t first = {*envelope, buffer->length};

    first.envelope.header.type = first_type;
    first.envelope.header.size = sizeof(first);
    for (size_t position = 0; position < buffer->length; position += piece) {
        smipc_request_hold(request);
        smipc_endpoint_send(
            &peer->endpoint, position == 0 ? &first.envelope.header : &next,
            &(smipc_payload_t){buffer, position, smipc_min(piece, buffer->length - position),
                               SMIPC_SEND_EAGER, smipc_request_payload_done, request});
    }
}
