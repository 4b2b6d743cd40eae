#include "config.h"

#include "p2p/peer.h"

#include "engine/lock.h"
#include "shm/single_copy.h"
#include "lane/ucx.h"

#include <stdio.h>

typedef struct outbox_item {
    ucs_list_link_t link;
    smipc_request_t *request;
    smipc_header_t header[]; /* the start of the whole structure */
} outbox_item_t;

smipc_peer_t **smipc_local_peers;
UCS_LIST_HEAD(smipc_busy_peers);

static smipc_map_t by_name;

smipc_peer_t *smipc_peer_named(smipc_name_t name)
{
    void **place = smipc_map_insert(&by_name, name);

    if (*place == NULL) {
        smipc_peer_t *peer = smipc_allocate(sizeof(*peer));

        *peer = (smipc_peer_t){
            .name = name, .local_rank = -1, .credit = smipc_settings.unexpected_limit};
        ucs_list_head_init(&peer->outbox);
        ucs_list_head_init(&peer->busy_link);
        ucs_list_head_init(&peer->streams);
        *place = peer;
    }
    return *place;
}

void smipc_peers_start(const smipc_peer_info_t *infos, const bool *shares)
{
    smipc_local_peers =
        smipc_allocate_zeroed((size_t)smipc_segment.local_size * sizeof(*smipc_local_peers));
    for (int local_rank = 0; local_rank < smipc_segment.local_size; local_rank++) {
        if (shares[local_rank]) {
            smipc_peer_t *peer = smipc_peer_named(infos[local_rank].name);

            peer->local_rank = local_rank;
            peer->in = smipc_segment_ring(local_rank, smipc_segment.self);
            peer->out = smipc_segment_ring(smipc_segment.self, local_rank);
            smipc_local_peers[local_rank] = peer;
        }
    }
}

static void destroy(void *value)
{
    smipc_peer_t *peer = value;
    outbox_item_t *item = NULL;
    outbox_item_t *next = NULL;

    ucs_list_for_each_safe(item, next, &peer->outbox, link)
    {
        free(item);
    }
    free(peer);
}

void smipc_peers_stop(void)
{
    smipc_map_clear(&by_name, destroy);
    ucs_list_head_init(&smipc_busy_peers);
    free(smipc_local_peers);
    smipc_local_peers = NULL;
}

static inline bool write_record(smipc_peer_t *peer, const smipc_header_t *header,
                                const smipc_buffer_t *buffer, size_t position, size_t length)
{
    const uint32_t size = (uint32_t)(header->size + length);
    char *record = smipc_ring_reserve(&peer->out, size);

    if (record == NULL) {
        return false;
    }

    smipc_ring_head_t head = {0};
    const size_t header_size = header->size;
    const size_t early =
        header_size < sizeof(head) ? smipc_min(length, sizeof(head) - header_size) : 0;

    if (header_size == sizeof(smipc_envelope_t)) {
        memcpy(&head, header, sizeof(smipc_envelope_t));
    } else if (header_size <= sizeof(head)) {
        memcpy(&head, header, header_size);
    } else {
        memcpy(&head, header, sizeof(head));
        memcpy(record + sizeof(head), (const char *)header + sizeof(head),
               header_size - sizeof(head));
    }
    if (early != 0) {
        smipc_buffer_read(buffer, position, early, (char *)&head + header_size);
    }
    if (length > early) {
        smipc_buffer_read(buffer, position + early, length - early, record + header_size + early);
    }
    smipc_ring_commit(&peer->out, size, &head);
    return true;
}

bool smipc_peer_try_write(smipc_peer_t *peer, const smipc_header_t *header,
                          const smipc_buffer_t *buffer, size_t position, size_t length)
{
    return !smipc_list_has_items(&peer->outbox) &&
           write_record(peer, header, buffer, position, length);
}

static bool write_message(smipc_peer_t *peer, const smipc_header_t *header,
                          const smipc_request_t *request)
{
    if (request != NULL && header->type == SMIPC_EAGER && (header->flags & SMIPC_FAILED) == 0) {
        return write_record(peer, header, &request->buffer, 0, request->buffer.length);
    }
    return write_record(peer, header, NULL, 0, 0);
}

void smipc_peer_send(smipc_peer_t *peer, const smipc_header_t *header, smipc_request_t *request)
{
    if (peer->local_rank < 0) {
        smipc_ucx_send(peer, header, &(smipc_ucx_data_t){.request = request}, SMIPC_UCX_EAGER);
    } else if (smipc_list_has_items(&peer->outbox) || !write_message(peer, header, request)) {
        outbox_item_t *item = smipc_allocate(sizeof(*item) + header->size);

        item->request = request;
        memcpy(item->header, header, header->size);
        if (request != NULL) {
            smipc_request_hold(request);
        }
        ucs_list_add_tail(&peer->outbox, &item->link);
        smipc_peer_mark_busy(peer);
    }
}

void smipc_peer_notify(smipc_peer_t *peer, smipc_message_type_t type, uint8_t flags, uint64_t value)
{
    const smipc_notice_t notice = {{(uint8_t)type, flags, sizeof(notice)}, value};

    smipc_peer_send(peer, &notice.header, NULL);
}

int smipc_peer_flush(smipc_peer_t *peer)
{
    outbox_item_t *item = NULL;
    outbox_item_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(item, next, &peer->outbox, link)
    {
        if (!write_message(peer, item->header, item->request)) {
            break;
        }
        if (item->request != NULL) {
            smipc_request_release(item->request, SMIPC_OK);
        }
        ucs_list_del(&item->link);
        free(item);
        events++;
    }
    return events;
}

bool smipc_peer_allows_single_copy(smipc_peer_t *peer, bool write)
{
    if (smipc_settings.single_copy && peer->single_copy[write] == SMIPC_UNTRIED) {
        peer->single_copy[write] =
            smipc_single_copy_works(peer->local_rank, write) ? SMIPC_WORKS : SMIPC_DENIED;
    }
    return peer->single_copy[write] == SMIPC_WORKS;
}

void smipc_peer_trace(const smipc_peer_t *peer, bool is_send, smipc_path_t path, size_t length)
{
    fprintf(stderr, "smipc: rank %u: %s %zu bytes %s rank %u%s, path %s\n",
            (unsigned)smipc_runtime.self, is_send ? "sent" : "received", length,
            is_send ? "to" : "from", (unsigned)peer->name,
            (peer->name ^ smipc_runtime.self) >> 32 != 0 ? " of another job" : "",
            smipc_path_names[path]);
}
