#include "config.h"

#include "p2p/receive.h"

#include "p2p/credit.h"
#include "p2p/delivery.h"
#include "p2p/rendezvous.h"
#include "p2p/slot.h"
#include "p2p/timing.h"
#include "shm/segment.h"
#include "util/tuning.h"

/* An arrival that no receive was posted for, with its own copy of header and data. */
struct smipc_message {
    smipc_unexpected_t match;
    smipc_arrival_t arrival;
    struct fetch *fetch; /* NULL unless it is an RTS that has been answered without a receive */
    uint64_t storage[];
};

/* A receive of smipc's own, which turns an unexpected RTS into an eager message. */
typedef struct fetch {
    ucs_list_link_t link; /* until that has happened */
    smipc_message_t *message;
    smipc_request_t request;
    bool is_taken;           /* meanwhile, the message has been matched ... */
    smipc_request_t *wanter; /* ... by this held request, or discarded */
    smipc_envelope_t envelope;
    char data[];
} fetch_t;

static UCS_LIST_HEAD(fetches);
static UCS_LIST_HEAD(probed); /* the messages that a matched probe has set aside */

uint8_t smipc_eager_type;
uint8_t smipc_rts_type;

static size_t unexpected_bytes;

static bool is_eager(const smipc_arrival_t *arrival)
{
    return arrival->header->type == smipc_eager_type;
}

static size_t message_length(const smipc_arrival_t *arrival)
{
    return is_eager(arrival) ? arrival->length
                             : ((const smipc_rts_t *)arrival->header)->descriptor.length;
}

/* With no request, the message is discarded. */
static SMIPC_ALWAYS_INLINE void accept(smipc_request_t *request, const smipc_arrival_t *arrival,
                                       bool is_in_progress)
{
    const smipc_envelope_t *envelope = (const smipc_envelope_t *)arrival->header;
    const size_t length = message_length(arrival);

    if (request != NULL) {
        smipc_peer_of(arrival)->stalled_for = 0;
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
        smipc_rendezvous_accept(request, arrival, is_in_progress);
    } else if (request != NULL) {
        if (arrival->data != NULL) {
            smipc_deliver_bytes(request, 0, request->received, arrival->data);
        }
        if ((envelope->header.flags & SMIPC_BUFFERABLE) == 0) { /* else its fetch has counted */
            smipc_peer_count(smipc_peer_of(arrival), false, SMIPC_PATH_EAGER, request->received);
        }
    }
    if ((envelope->header.flags & SMIPC_CHARGED) != 0) {
        smipc_credit_return(smipc_peer_of(arrival), length);
    }
}

static void count_unexpected(size_t length)
{
    unexpected_bytes += smipc_credit_cost(length);
    smipc_counters.unexpected_bytes_peak =
        smipc_max(smipc_counters.unexpected_bytes_peak, unexpected_bytes);
}

static SMIPC_NOINLINE void keep_unexpected(smipc_comm_t *comm, const smipc_arrival_t *arrival)
{
    const smipc_envelope_t *envelope = (const smipc_envelope_t *)arrival->header;
    smipc_message_t *message = smipc_allocate(sizeof(*message) + smipc_arrival_size(arrival));

    smipc_arrival_save(arrival, &message->arrival, message->storage);
    message->fetch = NULL;
    message->match.source = envelope->source;
    message->match.tag = envelope->tag;
    smipc_match_keep(&comm->matcher, &message->match);
    if (is_eager(arrival)) {
        count_unexpected(arrival->length);
    }
}

static SMIPC_NOINLINE void accept_unexpected(smipc_request_t *request, smipc_message_t *message)
{
    if (is_eager(&message->arrival)) {
        unexpected_bytes -= smipc_credit_cost(message->arrival.length);
    } else if (message->fetch != NULL) {
        message->fetch->is_taken = true;
        message->fetch->wanter = request;
        if (request != NULL) {
            smipc_request_hold(request);
        }
        return;
    }
    accept(request, &message->arrival, false);
    free(message->fetch);
    free(message);
}

/* A small device message has an RTS even if its data has followed. */
static bool is_starved(const smipc_message_t *message)
{
    const smipc_rts_t *rts = (const smipc_rts_t *)message->arrival.header;

    return message->fetch == NULL && (rts->envelope.header.flags & SMIPC_BUFFERABLE) != 0 &&
           (rts->slot == 0 || smipc_slot_state(smipc_segment_at(rts->slot)) == SMIPC_SLOT_OPEN);
}

static void start_fetch(smipc_message_t *message)
{
    const size_t length = message_length(&message->arrival);
    fetch_t *fetch = smipc_allocate(sizeof(*fetch) + length);

    *fetch = (fetch_t){.message = message,
                       .request.buffer = smipc_host_buffer(fetch->data, length),
                       .envelope = *(const smipc_envelope_t *)message->arrival.header};
    message->fetch = fetch;
    ucs_list_add_tail(&fetches, &fetch->link);
    smipc_request_init(&fetch->request); /* that hold stays, so it is never reported */
    accept(&fetch->request, &message->arrival, false);
}

static bool find_starved_among(const ucs_list_link_t *messages, const smipc_peer_t *peer,
                               bool should_fetch)
{
    smipc_unexpected_t *unexpected = NULL;
    bool is_found = false;

    ucs_list_for_each(unexpected, messages, by_arrival)
    {
        smipc_message_t *message = (smipc_message_t *)unexpected;

        if (message->arrival.endpoint == &peer->endpoint && is_starved(message)) {
            is_found = true;
            if (should_fetch) {
                start_fetch(message);
            }
        }
    }
    return is_found;
}

bool smipc_find_starved_sends(const smipc_peer_t *peer, bool should_fetch)
{
    size_t cursor = 0;
    bool is_found = find_starved_among(&probed, peer, should_fetch);

    for (smipc_comm_t *comm; (comm = smipc_comm_next(&cursor)) != NULL;) {
        is_found |= find_starved_among(&comm->matcher.arrivals, peer, should_fetch);
    }
    return is_found;
}

static void finish_fetch(fetch_t *fetch)
{
    smipc_message_t *message = fetch->message;
    smipc_request_t *wanter = fetch->wanter;
    const uint8_t failure = fetch->request.status != SMIPC_OK ? SMIPC_FAILED : 0;

    fetch->envelope.header =
        (smipc_header_t){smipc_eager_type, SMIPC_BUFFERABLE | failure, sizeof(fetch->envelope)};
    message->arrival = (smipc_arrival_t){message->arrival.endpoint, &fetch->envelope.header,
                                         fetch->data, fetch->request.buffer.length, NULL};
    count_unexpected(message->arrival.length);
    if (fetch->is_taken) {
        accept_unexpected(wanter, message);
    }
    if (wanter != NULL) {
        smipc_request_release(wanter, SMIPC_OK);
    }
}

bool smipc_finish_fetches(void)
{
    fetch_t *fetch = NULL;
    fetch_t *next = NULL;

    ucs_list_for_each_safe(fetch, next, &fetches, link)
    {
        if (fetch->request.holds == 1) {
            smipc_timing_end(&fetch->request);
            ucs_list_del(&fetch->link);
            finish_fetch(fetch);
        }
    }
    return smipc_list_has_items(&fetches);
}

void smipc_drop_fetches(void)
{
    fetch_t *fetch = NULL;
    fetch_t *next = NULL;

    ucs_list_for_each_safe(fetch, next, &fetches, link)
    {
        free(fetch->message);
        free(fetch);
    }
    ucs_list_head_init(&fetches);
    ucs_list_head_init(&probed);
}

void smipc_accept_matched(smipc_request_t *request, const smipc_arrival_t *arrival)
{
    accept(request, arrival, true);
    smipc_request_release(request, SMIPC_OK);
}

static void match(const smipc_arrival_t *arrival)
{
    const smipc_envelope_t *envelope = (const smipc_envelope_t *)arrival->header;
    smipc_comm_t *comm = smipc_comm_meant_by(smipc_peer_of(arrival), envelope->context);
    smipc_request_t *request =
        (smipc_request_t *)smipc_match_take_posted(&comm->matcher, envelope->source, envelope->tag);

    if (request == NULL) {
        keep_unexpected(comm, arrival);
        return;
    }
    request->posted_on = NULL;
    arrival->endpoint->expects_burst = request->buffer.on_device &&
                                       request->buffer.length <= smipc_tuning.burst_message_max &&
                                       smipc_match_has_posted(&comm->matcher);
    accept(request, arrival, true);
    smipc_request_release(request, SMIPC_OK);
}

void smipc_receive_start(void)
{
    smipc_eager_type = smipc_am_register(match);
    smipc_rts_type = smipc_am_register(match);
    smipc_aliases_start();
}

bool smipc_p2p_take_unexpected(smipc_request_t *request, smipc_comm_t *comm)
{
    smipc_unexpected_t *unexpected =
        smipc_match_peek(&comm->matcher, request->match.source, request->match.tag);

    if (unexpected != NULL) {
        smipc_match_remove(&comm->matcher, unexpected);
        accept_unexpected(request, (smipc_message_t *)unexpected);
    }
    return unexpected != NULL;
}

void smipc_p2p_receive_internal(smipc_request_t *request, smipc_comm_t *comm, int32_t source,
                                int32_t tag)
{
    SMIPC_ASSERT(request->done != NULL);
    request->match.source = source;
    request->match.tag = tag;
    smipc_request_init(request);
    smipc_p2p_receive(request, comm);
    smipc_request_release(request, SMIPC_OK);
}

void smipc_p2p_receive_probed(smipc_request_t *request, smipc_message_t *message)
{
    ucs_list_del(&message->match.by_arrival);
    accept_unexpected(request, message);
}

void smipc_p2p_cancel(smipc_request_t *request)
{
    if (request->posted_on != NULL) {
        smipc_match_withdraw(&request->posted_on->matcher, &request->match);
        request->posted_on = NULL;
        request->is_cancelled = true;
        smipc_request_release(request, SMIPC_OK);
    }
}

bool smipc_p2p_probe(smipc_comm_t *comm, smipc_probed_t *probe, bool take)
{
    smipc_unexpected_t *unexpected = smipc_match_peek(&comm->matcher, probe->source, probe->tag);

    if (unexpected != NULL) {
        smipc_message_t *message = (smipc_message_t *)unexpected;

        *probe = (smipc_probed_t){unexpected->source, unexpected->tag,
                                  message_length(&message->arrival), message};
        if (take) {
            smipc_match_remove(&comm->matcher, unexpected);
            ucs_list_add_tail(&probed, &unexpected->by_arrival);
        }
    }
    return unexpected != NULL;
}

void smipc_discard_unexpected(smipc_comm_t *comm)
{
    smipc_unexpected_t *unexpected = NULL;
    smipc_unexpected_t *next = NULL;

    ucs_list_for_each_safe(unexpected, next, &comm->matcher.arrivals, by_arrival)
    {
        smipc_match_remove(&comm->matcher, unexpected);
        accept_unexpected(NULL, (smipc_message_t *)unexpected);
    }
}
