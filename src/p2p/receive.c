/* Brings messages and receives together. */
#include "config.h"

#include "p2p/receive.h"

#include "p2p/comm.h"
#include "p2p/delivery.h"
#include "p2p/revoke.h"
#include "p2p/transfer.h"

/* An arrival that no receive was posted for, with its own copy of header and data. */
struct smipc_message {
    smipc_unexpected_t match;
    smipc_arrival_t arrival;
    uint64_t storage[];
};

/* A larger copy takes the GPU longer than a launch of its own takes the CPU. */
enum {
    WORTH_BATCHING = SMIPC_MIB
};

static size_t unexpected_bytes;

static bool is_eager(const smipc_arrival_t *arrival)
{
    return arrival->header->type == SMIPC_EAGER;
}

static size_t message_length(const smipc_arrival_t *arrival)
{
    return is_eager(arrival) ? arrival->length
                             : ((const smipc_offer_t *)arrival->header)->terms.length;
}

/* With no request, the message is discarded. */
static void accept(smipc_request_t *request, const smipc_arrival_t *arrival)
{
    const smipc_envelope_t *envelope = (const smipc_envelope_t *)arrival->header;
    const size_t length = message_length(arrival);

    if (request != NULL) {
        request->match.source = envelope->source;
        request->match.tag = envelope->tag;
        if (request->status == SMIPC_OK && (envelope->header.flags & SMIPC_FAILED) != 0) {
            request->status = SMIPC_PEER_FAILED;
        } else if (request->status == SMIPC_OK) {
            request->received = smipc_min(length, request->buffer.length);
            request->status = request->received < length ? SMIPC_TRUNCATED : SMIPC_OK;
        }
    }
    if (!is_eager(arrival)) {
        smipc_transfer_accept(request, arrival);
    } else if (request != NULL) {
        smipc_deliver_bytes(request, 0, request->received, arrival->data);
        smipc_peer_count(arrival->peer, false, SMIPC_PATH_EAGER, request->received);
    }
    if ((envelope->header.flags & SMIPC_CHARGED) != 0) {
        smipc_peer_return_credit(arrival->peer, length);
    }
}

static void keep(smipc_comm_t *comm, const smipc_arrival_t *arrival)
{
    const smipc_envelope_t *envelope = (const smipc_envelope_t *)arrival->header;
    const size_t data_size = is_eager(arrival) ? arrival->length : 0;
    smipc_message_t *message = smipc_allocate(sizeof(*message) + envelope->header.size + data_size);
    char *data = (char *)message->storage + envelope->header.size;

    message->match.source = envelope->source;
    message->match.tag = envelope->tag;
    message->arrival = *arrival;
    message->arrival.was_kept = true;
    message->arrival.header = memcpy(message->storage, envelope, envelope->header.size);
    message->arrival.data = data_size == 0 ? NULL : memcpy(data, arrival->data, data_size);
    smipc_match_keep(&comm->matcher, &message->match);
    if (is_eager(arrival)) {
        unexpected_bytes += smipc_credit_cost(data_size);
        smipc_counters.unexpected_bytes_peak =
            smipc_max(smipc_counters.unexpected_bytes_peak, unexpected_bytes);
    }
}

static void accept_kept(smipc_request_t *request, smipc_message_t *message)
{
    if (is_eager(&message->arrival)) {
        unexpected_bytes -= smipc_credit_cost(message->arrival.length);
    }
    accept(request, &message->arrival);
    free(message);
}

static void match(const smipc_arrival_t *arrival)
{
    const smipc_envelope_t *envelope = (const smipc_envelope_t *)arrival->header;
    smipc_comm_t *comm = smipc_comm_numbered(envelope->context);
    smipc_request_t *request =
        (smipc_request_t *)smipc_match_take_posted(&comm->matcher, envelope->source, envelope->tag);

    if (request == NULL) {
        keep(comm, arrival);
        return;
    }
    request->posted_on = NULL;
    arrival->peer->is_expected = request->buffer.on_device &&
                                 request->buffer.length <= WORTH_BATCHING &&
                                 smipc_match_has_posted(&comm->matcher);
    accept(request, arrival);
    smipc_request_release(request, SMIPC_OK);
}

void smipc_dispatch(const smipc_arrival_t *arrival)
{
    const smipc_notice_t *notice = (const smipc_notice_t *)arrival->header;

    switch ((smipc_message_type_t)arrival->header->type) {
    case SMIPC_EAGER:
    case SMIPC_OFFER:
        match(arrival);
        break;
    case SMIPC_ANSWER:
        smipc_transfer_answered((const smipc_answer_t *)arrival->header);
        break;
    case SMIPC_INLINE:
    case SMIPC_STAGED:
    case SMIPC_BOUNCED:
    case SMIPC_LENT:
    case SMIPC_WRITTEN:
        smipc_transfer_take_fragment(arrival);
        break;
    case SMIPC_RELEASE:
        smipc_stream_released(notice);
        break;
    case SMIPC_CREDIT:
        arrival->peer->credit += notice->value;
        break;
    case SMIPC_REVOKE:
    case SMIPC_FENCE:
    case SMIPC_FENCED:
        smipc_revoke_take_notice(arrival->peer, notice);
        break;
    case SMIPC_FAREWELL: /* concerns only the UCX lane */
        break;
    }
}

void smipc_receive(smipc_request_t *request, smipc_comm_t *comm)
{
    smipc_begin_request(request);

    smipc_unexpected_t *kept =
        smipc_match_peek(&comm->matcher, request->match.source, request->match.tag);

    if (kept != NULL) {
        smipc_match_remove(&comm->matcher, kept);
        accept_kept(request, (smipc_message_t *)kept);
    } else {
        request->posted_on = comm;
        smipc_request_hold(request);
        smipc_match_post(&comm->matcher, &request->match);
    }
    smipc_end_request(request);
}

void smipc_receive_probed(smipc_request_t *request, smipc_message_t *message)
{
    smipc_begin_request(request);
    accept_kept(request, message);
    smipc_end_request(request);
}

void smipc_cancel(smipc_request_t *request)
{
    smipc_lock();
    if (request->posted_on != NULL) {
        smipc_match_withdraw(&request->posted_on->matcher, &request->match);
        request->posted_on = NULL;
        request->is_cancelled = true;
        smipc_request_release(request, SMIPC_OK);
    }
    smipc_unlock();
}

bool smipc_probe(smipc_comm_t *comm, smipc_probe_t *probe, bool take)
{
    smipc_lock();

    smipc_unexpected_t *kept = smipc_match_peek(&comm->matcher, probe->source, probe->tag);

    if (kept != NULL) {
        smipc_message_t *message = (smipc_message_t *)kept;

        *probe =
            (smipc_probe_t){kept->source, kept->tag, message_length(&message->arrival), message};
        if (take) {
            smipc_match_remove(&comm->matcher, kept);
        }
    }
    smipc_unlock();
    return kept != NULL;
}

void smipc_discard_unexpected(smipc_comm_t *comm)
{
    smipc_unexpected_t *kept = NULL;
    smipc_unexpected_t *next = NULL;

    ucs_list_for_each_safe(kept, next, &comm->matcher.arrivals, by_arrival)
    {
        smipc_match_remove(&comm->matcher, kept);
        accept_kept(NULL, (smipc_message_t *)kept);
    }
}
