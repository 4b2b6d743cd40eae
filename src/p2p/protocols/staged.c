#include "config.h"

#include "p2p/protocols/staged.h"

#include "gpu/move.h"
#include "p2p/delivery.h"
#include "p2p/reassembly.h"
#include "shm/segment.h"
#include "shm/single_copy.h"
#include "util/tuning.h"

static uint8_t staged_type;  /* the data is in the segment */
static uint8_t read_type;    /* it is for the receiver to read from the sender's host buffer */
static uint8_t written_type; /* the sender has written it to the receiver's host buffer */

/* What is left of a refused fragment. */
typedef struct resend {
    ucs_list_link_t link;
    smipc_peer_t *peer;
    smipc_request_t *request; /* held */
    smipc_fragment_header_t rest;
} resend_t;

static UCS_LIST_HEAD(resends);

static void send_filled(smipc_fragment_t *fragment, smipc_status_t status)
{
    smipc_endpoint_t *endpoint = &fragment->peer->endpoint;
    smipc_header_t *header = &fragment->header.header;
    const smipc_buffer_t *staged = &fragment->staged;

    if (status != SMIPC_OK) {
        smipc_fragment_send_last(fragment, status);
    } else if (header->type == smipc_data_type) {
        smipc_endpoint_send(endpoint, header,
                            &(smipc_payload_t){staged, 0, staged->length, SMIPC_SEND_ANY,
                                               smipc_fragment_retire, fragment});
    } else if (fragment->write_to != 0 &&
               smipc_single_copy(endpoint->local_rank, true, staged->origin, fragment->write_to,
                                 staged->length)) {
        header->type = written_type;
        smipc_fragment_send_last(fragment, SMIPC_OK);
    } else {
        smipc_peer_send(fragment->peer, header, fragment->request);
        smipc_fragment_detach(fragment);
    }
}

static void filled(smipc_gpu_copy_t *copy)
{
    send_filled(copy->user_data, copy->status);
}

static void stage(smipc_peer_t *peer, smipc_request_t *request,
                  const smipc_fragment_header_t *header, uintptr_t write_to)
{
    smipc_chunk_t *chunk = smipc_segment_get_chunk(header->length);
    smipc_fragment_t *fragment =
        smipc_fragment_create(peer, request, header, chunk, &peer->staged_bytes);

    fragment->staged = smipc_host_buffer(smipc_segment_at(chunk->address), header->length);
    fragment->write_to = write_to;
    if (smipc_peer_is_intra_node(peer)) {
        fragment->header.header =
            (smipc_header_t){staged_type, 0, offsetof(smipc_fragment_header_t, region)};
        fragment->header.address = chunk->address;
    }
    fragment->copy.done = filled;
    if (smipc_move_half(&fragment->copy, &request->buffer, header->position, chunk->address,
                        SMIPC_TO_SEGMENT)) {
        send_filled(fragment, SMIPC_OK);
    }
}

void smipc_staged_resend(const smipc_fragment_t *refused)
{
    resend_t *resend = smipc_allocate(sizeof(*resend));

    *resend =
        (resend_t){.peer = refused->peer, .request = refused->request, .rest = refused->header};
    smipc_request_hold(resend->request);
    ucs_list_add_tail(&resends, &resend->link);
}

static size_t largest_fragment(void)
{
    return smipc_min(smipc_tuning.staged_fragment_max, smipc_settings.staging_size);
}

static bool has_room(const smipc_peer_t *peer, size_t length)
{
    return peer->staged_bytes + length <= smipc_settings.staging_size;
}

static SMIPC_NOINLINE int resend_what_fits(void)
{
    resend_t *resend = NULL;
    resend_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(resend, next, &resends, link)
    {
        smipc_fragment_header_t piece = resend->rest;

        piece.length = smipc_min(largest_fragment(), piece.length);
        if (has_room(resend->peer, piece.length)) {
            stage(resend->peer, resend->request, &piece, 0);
            resend->rest.position += piece.length;
            resend->rest.length -= piece.length;
            events++;
        }
        if (resend->rest.length == 0) {
            smipc_request_release(resend->request, SMIPC_OK);
            ucs_list_del(&resend->link);
            free(resend);
        }
    }
    return events;
}

int smipc_staged_progress(void)
{
    return smipc_list_has_items(&resends) ? resend_what_fits() : 0;
}

static void read_refused(const smipc_fragment_t *fragment, bool is_transient)
{
    (void)is_transient;
    fragment->peer->refuses_reads = true;
    smipc_staged_resend(fragment);
}

static void ask_to_read(smipc_transfer_t *transfer, const smipc_fragment_header_t *header)
{
    smipc_peer_t *peer = transfer->peer;
    smipc_fragment_t *fragment =
        smipc_fragment_create(peer, transfer->request, header, NULL, &peer->staged_bytes);

    fragment->refused = read_refused;
    fragment->header.header =
        (smipc_header_t){read_type, 0, offsetof(smipc_fragment_header_t, region)};
    fragment->header.address = transfer->request->buffer.origin + header->position;
    smipc_peer_send(peer, &fragment->header.header, NULL);
}

/* Between host and device the limit is the CPU copy into or out of pinned memory, while the device
 * end's CPU has nothing to do. So that takes on two fragments in five, by the slower
 * single copy. */
static void stage_with_both_cpus(smipc_transfer_t *transfer, const smipc_fragment_header_t *header)
{
    smipc_peer_t *peer = transfer->peer;
    const smipc_buffer_t *buffer = &transfer->request->buffer;
    const size_t one_of_five = header->position / smipc_tuning.staged_fragment_max % 5;
    const bool is_shared = header->length == smipc_tuning.staged_fragment_max &&
                           (one_of_five == 0 || one_of_five == 2) &&
                           smipc_peer_is_intra_node(peer) && !smipc_peer_is_self(peer) &&
                           smipc_settings.single_copy;

    if (is_shared && !buffer->on_device && buffer->layout == NULL && !peer->refuses_reads) {
        ask_to_read(transfer, header);
    } else if (is_shared && buffer->on_device && transfer->theirs.host_address != 0 &&
               smipc_peer_allows_single_copy(peer, true)) {
        stage(peer, transfer->request, header, transfer->theirs.host_address + header->position);
    } else {
        stage(peer, transfer->request, header, 0);
    }
}

static bool applies(const smipc_transfer_t *transfer)
{
    (void)transfer;
    return true;
}

/* A quarter of the message, so that even a short one's copies overlap. */
static size_t fragment_size(const smipc_transfer_t *transfer)
{
    const size_t least = smipc_tuning.staged_fragment_min;
    const size_t size = smipc_min(smipc_max(smipc_round_up(transfer->length / 4, least), least),
                                  largest_fragment());

    return smipc_peer_is_intra_node(transfer->peer)
               ? size
               : smipc_min(size, transfer->peer->endpoint.fragment_limit);
}

static ssize_t step(smipc_transfer_t *transfer)
{
    const smipc_fragment_header_t header =
        smipc_next_fragment(transfer, smipc_data_type, fragment_size(transfer));

    if (!has_room(transfer->peer, header.length)) {
        return SMIPC_STEP_WAITING;
    }
    stage_with_both_cpus(transfer, &header);
    transfer->offset += header.length;
    return (ssize_t)header.length;
}

static bool deliver_staged(smipc_request_t *request, const smipc_fragment_header_t *fragment,
                           const smipc_arrival_t *arrival)
{
    smipc_delivery_t *delivery =
        smipc_delivery_begin(request, fragment->position, fragment->length);

    delivery->sender = smipc_peer_of(arrival);
    delivery->cookie = fragment->cookie;
    smipc_delivery_from_segment(delivery, fragment->address);
    return true;
}

static bool deliver_by_reading(smipc_request_t *request, const smipc_fragment_header_t *fragment,
                               const smipc_arrival_t *arrival)
{
    smipc_peer_t *sender = smipc_peer_of(arrival);
    smipc_chunk_t *chunk = smipc_segment_get_chunk(fragment->length);
    const bool is_read = smipc_peer_allows_single_copy(sender, false) &&
                         smipc_single_copy(sender->endpoint.local_rank, false,
                                           (uintptr_t)smipc_segment_at(chunk->address),
                                           fragment->address, fragment->length);

    smipc_fragment_release(sender, fragment->cookie, is_read ? 0 : SMIPC_FAILED);
    if (!is_read) {
        smipc_pool_put(chunk);
        return false;
    }

    smipc_delivery_t *delivery =
        smipc_delivery_begin(request, fragment->position, fragment->length);

    delivery->chunk = chunk;
    smipc_delivery_from_segment(delivery, chunk->address);
    return true;
}

static bool deliver(smipc_request_t *request, const smipc_fragment_header_t *fragment,
                    const smipc_arrival_t *arrival)
{
    return fragment->header.type == written_type ||
           (fragment->header.type == read_type ? deliver_by_reading
                                               : deliver_staged)(request, fragment, arrival);
}

static void on_fragment(const smipc_arrival_t *arrival)
{
    smipc_reassemble(arrival, SMIPC_PATH_STAGED, deliver);
}

static void start(void)
{
    staged_type = smipc_am_register(on_fragment);
    read_type = smipc_am_register(on_fragment);
    written_type = smipc_am_register(on_fragment);
}

static void stop(void)
{
    resend_t *resend = NULL;
    resend_t *next = NULL;

    ucs_list_for_each_safe(resend, next, &resends, link)
    {
        free(resend);
    }
    ucs_list_head_init(&resends);
}

const smipc_protocol_t smipc_protocol_staged = {
    .name = "staged",
    .kind = SMIPC_PROTOCOL_PIPELINED,
    .path = SMIPC_PATH_STAGED,
    .applies = applies,
    .step = step,
    .start = start,
    .stop = stop,
};
