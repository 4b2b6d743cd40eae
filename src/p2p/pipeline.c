/* The sender's side of a rendezvous in fragments. A peer's streams take turns, and each peer has a
 * window of its own, so that a receiver outside MPI holds up nobody else. */
#include "config.h"

#include "p2p/transfer.h"
#include "shm/single_copy.h"
#include "lane/ucx.h"

enum {
    LARGEST_INLINE = 32 * SMIPC_KIB,
    SMALLEST_STAGED = 64 * SMIPC_KIB,
    LARGEST_STAGED = 512 * SMIPC_KIB,
    /* Staged bytes issued in one call. A batch of GPU copies ends as one, so more would keep the
     * receiver from starting on the first. */
    ISSUE_BUDGET = 256 * SMIPC_KIB,
};

/* A fragment in memory of the sender's. It holds the request until `request` is NULL. */
typedef struct parcel {
    smipc_peer_t *peer;
    smipc_request_t *request;
    smipc_chunk_t *chunk;
    smipc_fragment_t fragment;
    uintptr_t write_to; /* where in the receiver this rank is to put it; or 0 */
    smipc_gpu_copy_t copy;
} parcel_t;

static smipc_fragment_t next_fragment(const smipc_transfer_t *transfer, size_t largest)
{
    return (smipc_fragment_t){
        .header = {SMIPC_INLINE, 0, offsetof(smipc_fragment_t, cookie)},
        .transfer = transfer->theirs.transfer,
        .position = transfer->streamed,
        .length = smipc_min(largest, transfer->length - transfer->streamed),
    };
}

static void let_go_of_request(parcel_t *parcel, smipc_status_t status)
{
    if (parcel->request != NULL) {
        smipc_request_release(parcel->request, status);
        parcel->request = NULL;
    }
}

static void give_back_chunk(parcel_t *parcel)
{
    if (parcel->fragment.header.type == SMIPC_BOUNCED) {
        parcel->peer->bounced_fragments--;
    } else {
        parcel->peer->staged_bytes -= parcel->fragment.length;
    }
    smipc_pool_put(parcel->chunk);
}

static void retire(void *owner, smipc_status_t status)
{
    give_back_chunk(owner);
    let_go_of_request(owner, status);
    free(owner);
}

static void send_filled(parcel_t *parcel, smipc_status_t status)
{
    smipc_header_t *header = &parcel->fragment.header;

    if (status != SMIPC_OK) {
        /* The receiver still has to account for these bytes. */
        header->flags = SMIPC_FAILED;
        smipc_peer_send(parcel->peer, header, parcel->request);
        retire(parcel, status);
    } else if (parcel->peer->local_rank < 0) {
        smipc_ucx_send(parcel->peer, header,
                       &(smipc_ucx_data_t){(uintptr_t)smipc_segment_at(parcel->chunk->address),
                                           parcel->fragment.length, .done = retire,
                                           .owner = parcel},
                       SMIPC_UCX_EITHER);
    } else if (parcel->write_to != 0 &&
               smipc_single_copy(parcel->peer->local_rank, true,
                                 (uintptr_t)smipc_segment_at(parcel->chunk->address),
                                 parcel->write_to, parcel->fragment.length)) {
        header->type = SMIPC_WRITTEN;
        smipc_peer_send(parcel->peer, header, parcel->request);
        retire(parcel, SMIPC_OK);
    } else {
        smipc_peer_send(parcel->peer, header, parcel->request);
        /* Bounced data may be refused, and dies with the context. */
        if (header->type == SMIPC_STAGED) {
            let_go_of_request(parcel, SMIPC_OK);
        }
    }
}

static void filled(smipc_gpu_copy_t *copy)
{
    send_filled(copy->owner, copy->status);
}

static parcel_t *create_parcel(smipc_peer_t *peer, smipc_request_t *request,
                               const smipc_fragment_t *fragment, smipc_chunk_t *chunk)
{
    parcel_t *parcel = smipc_allocate(sizeof(*parcel));

    *parcel = (parcel_t){peer, request, chunk, *fragment,
                         .copy = {.length = fragment->length, .done = filled, .owner = parcel}};
    parcel->fragment.cookie = (uintptr_t)parcel;
    smipc_request_hold(request);
    return parcel;
}

static void stage(smipc_peer_t *peer, smipc_request_t *request, const smipc_fragment_t *fragment,
                  uintptr_t write_to)
{
    smipc_chunk_t *chunk = smipc_segment_get_chunk(fragment->length);
    parcel_t *parcel = create_parcel(peer, request, fragment, chunk);

    parcel->write_to = write_to;
    peer->staged_bytes += fragment->length;
    if (peer->local_rank >= 0) {
        parcel->fragment.header =
            (smipc_header_t){SMIPC_STAGED, 0, offsetof(smipc_fragment_t, region)};
        parcel->fragment.offset = chunk->address;
    }
    if (request->buffer.on_device) {
        smipc_gpu_copy_to_host(&parcel->copy, &request->buffer, fragment->position, chunk->address);
    } else {
        smipc_buffer_read(&request->buffer, fragment->position, fragment->length,
                          smipc_segment_at(chunk->address));
        send_filled(parcel, SMIPC_OK);
    }
}

static void lend(smipc_transfer_t *transfer, smipc_fragment_t *fragment)
{
    fragment->header = (smipc_header_t){SMIPC_LENT, 0, offsetof(smipc_fragment_t, region)};
    fragment->offset = transfer->request->buffer.origin + fragment->position;
    transfer->peer->staged_bytes += fragment->length;
    smipc_peer_send(
        transfer->peer,
        &create_parcel(transfer->peer, transfer->request, fragment, NULL)->fragment.header, NULL);
}

/* Between host and device the limit is the CPU copy into or out of pinned memory, while the device
 * end's CPU has nothing to do. So that takes on two fragments in five, by the slower single copy.
 */
static void stage_with_both_cpus(smipc_transfer_t *transfer, smipc_fragment_t *fragment)
{
    smipc_peer_t *peer = transfer->peer;
    const smipc_buffer_t *buffer = &transfer->request->buffer;
    const size_t turn = fragment->position / LARGEST_STAGED % 5;
    const bool is_shared = fragment->length == LARGEST_STAGED && (turn == 0 || turn == 2) &&
                           peer->local_rank >= 0 && !smipc_peer_is_self(peer) &&
                           smipc_settings.single_copy;

    if (is_shared && !buffer->on_device && buffer->layout == NULL && !peer->refuses_loans) {
        lend(transfer, fragment);
    } else if (is_shared && buffer->on_device && transfer->theirs.host_address != 0 &&
               smipc_peer_allows_single_copy(peer, true)) {
        stage(peer, transfer->request, fragment,
              transfer->theirs.host_address + fragment->position);
    } else {
        stage(peer, transfer->request, fragment, 0);
    }
}

static bool bounce(smipc_transfer_t *transfer, smipc_fragment_t *fragment)
{
    const smipc_buffer_t *source = &transfer->request->buffer;
    smipc_buffer_t target;
    smipc_mapping_t mapping;
    smipc_chunk_t *chunk = smipc_gpu_get_bounce(source->memory.context, fragment->length, &target);

    if (chunk == NULL ||
        smipc_gpu_export(&target, transfer->peer->local_rank, &fragment->region) == 0 ||
        !smipc_gpu_map_own(source->memory.context, &target, &mapping)) {
        smipc_pool_put(chunk);
        return false;
    }
    fragment->header = (smipc_header_t){
        SMIPC_BOUNCED, 0,
        (uint16_t)(offsetof(smipc_fragment_t, region) + smipc_region_size(&fragment->region))};
    transfer->peer->bounced_fragments++;
    smipc_gpu_copy_mapped(&create_parcel(transfer->peer, transfer->request, fragment, chunk)->copy,
                          source, fragment->position, &mapping, true);
    return true;
}

void smipc_stream_released(const smipc_notice_t *notice)
{
    parcel_t *parcel = (parcel_t *)(uintptr_t)notice->value;

    if ((notice->header.flags & SMIPC_FAILED) != 0) {
        smipc_fragment_t piece = parcel->fragment;
        const size_t end = piece.position + piece.length;

        if (piece.header.type == SMIPC_LENT) {
            parcel->peer->refuses_loans = true;
        } else {
            parcel->peer->refuses_bounce |= (notice->header.flags & SMIPC_PASSING) == 0;
            smipc_counters.fallback_bounce++;
        }
        for (; piece.position < end; piece.position += piece.length) {
            piece.length = smipc_min(LARGEST_STAGED, end - piece.position);
            stage(parcel->peer, parcel->request, &piece, 0);
        }
    }
    retire(parcel, SMIPC_OK);
}

/* A sender that has a handle streams only because the receiver cannot open handles. */
static bool wants_bounce(const smipc_transfer_t *transfer)
{
    return transfer->request->buffer.on_device && transfer->theirs.on_device &&
           !transfer->has_offered_region && !transfer->peer->refuses_bounce &&
           !smipc_peer_is_self(transfer->peer) && (smipc_settings.lanes & SMIPC_LANE_IPC) != 0;
}

/* Issues the next fragment, and returns its length: 0 if there is no room for it now. */
static size_t issue(smipc_transfer_t *transfer, smipc_path_t *path)
{
    smipc_peer_t *peer = transfer->peer;
    const smipc_buffer_t *buffer = &transfer->request->buffer;
    smipc_fragment_t fragment;

    if (peer->local_rank >= 0 && !buffer->on_device && !transfer->theirs.on_device) {
        *path = SMIPC_PATH_PIPELINE;
        fragment = next_fragment(transfer, smipc_min(peer->out.capacity / 8, LARGEST_INLINE));
        return smipc_peer_try_write(peer, &fragment.header, buffer, fragment.position,
                                    fragment.length)
                   ? fragment.length
                   : 0;
    }
    if (wants_bounce(transfer)) {
        *path = SMIPC_PATH_BOUNCE;
        fragment = next_fragment(transfer, SMIPC_BOUNCE_FRAGMENT);
        if (bounce(transfer, &fragment)) {
            return fragment.length;
        }
        if (peer->bounced_fragments != 0) {
            return 0;
        }
    }
    *path = SMIPC_PATH_STAGED;
    fragment = next_fragment(
        transfer,
        smipc_min(smipc_max(smipc_round_up(transfer->length / 4, SMALLEST_STAGED), SMALLEST_STAGED),
                  smipc_min(LARGEST_STAGED, smipc_settings.staging_size)));
    if (peer->staged_bytes + fragment.length > smipc_settings.staging_size) {
        return 0;
    }
    smipc_counters.fallback_bounce += wants_bounce(transfer) ? 1 : 0;
    stage_with_both_cpus(transfer, &fragment);
    return fragment.length;
}

void smipc_stream_start(smipc_transfer_t *transfer)
{
    if (transfer->length == 0) {
        smipc_transfer_finish(transfer, SMIPC_OK);
    } else {
        smipc_list_move_to_tail(&transfer->peer->streams, &transfer->link);
        smipc_peer_mark_busy(transfer->peer);
    }
}

/* After a failure the rest of the message is written off in one fragment. */
static size_t abandon(smipc_transfer_t *transfer)
{
    smipc_fragment_t rest = next_fragment(transfer, SIZE_MAX);

    rest.header.flags = SMIPC_FAILED;
    smipc_peer_send(transfer->peer, &rest.header, transfer->request);
    return rest.length;
}

int smipc_stream_progress(smipc_peer_t *peer)
{
    int events = 0;

    for (size_t issued = 0; issued < ISSUE_BUDGET && smipc_list_has_items(&peer->streams);
         events++) {
        smipc_transfer_t *transfer = ucs_list_head(&peer->streams, smipc_transfer_t, link);
        smipc_path_t path = SMIPC_PATH_STAGED;
        const size_t length =
            transfer->request->status == SMIPC_OK ? issue(transfer, &path) : abandon(transfer);

        if (length == 0) {
            break;
        }
        if (transfer->streamed == 0) {
            transfer->path = path;
        }
        issued += path == SMIPC_PATH_BOUNCE ? 0 : length;
        transfer->streamed += length;
        if (transfer->streamed == transfer->length) {
            smipc_transfer_finish(transfer, SMIPC_OK);
        } else {
            smipc_list_move_to_tail(&peer->streams, &transfer->link);
        }
    }
    return events;
}
