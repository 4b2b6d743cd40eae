#include "config.h"

#include "lane/ucx_receive.h"

#include <stdlib.h>
#include <string.h>

typedef smipc_ucx_connection_t connection_t;

enum {
    PREFETCHED_MAX = 1024
};

typedef struct deferred {
    smipc_arrival_t arrival;
    bool is_abridged; /* of its header, only the size and the last word are known yet */
    uint64_t storage[];
} deferred_t;

UCS_LIST_HEAD(smipc_ucx_deferring);

static smipc_lane_callbacks_t upper;
/* By rank in this job: the connections whose messages can be handed on from UCX's callback. */
static connection_t **ready;

void smipc_ucx_receive_start(const smipc_lane_callbacks_t *callbacks, size_t job_size)
{
    upper = *callbacks;
    ready = smipc_allocate_zeroed(job_size * sizeof(*ready));
}

static void dispatch(connection_t *connection, const smipc_arrival_t *arrival)
{
    if (arrival->header->size == SMIPC_SHORT_HEADER) {
        memcpy(&connection->last_dispatched, arrival->header, SMIPC_SHORT_HEADER);
    }
    connection->next_to_dispatch++;
    upper.arrived(arrival);
}

static void defer(connection_t *connection, uint32_t sequence, const smipc_arrival_t *arrival,
                  bool is_abridged)
{
    deferred_t *deferred = smipc_allocate(sizeof(*deferred) + smipc_arrival_size(arrival));

    smipc_arrival_save(arrival, &deferred->arrival, deferred->storage);
    deferred->is_abridged = is_abridged;
    *smipc_map_insert(&connection->deferred, sequence) = deferred;
    smipc_list_move_to_tail(&smipc_ucx_deferring, &connection->deferring_link);
}

static void dispatch_in_turn(connection_t *connection)
{
    if (connection->is_watched && !connection->is_needed) {
        connection->is_needed = true;
        (void)smipc_ucx_connection_open(connection);
    }
    if (connection->is_in_own_job) {
        ready[(uint32_t)connection->endpoint->name] = connection;
    }
    for (deferred_t *next;
         (next = smipc_map_take(&connection->deferred, connection->next_to_dispatch)) != NULL;) {
        if (next->is_abridged) {
            memcpy(next->storage, connection->last_dispatched.prefix,
                   sizeof(connection->last_dispatched.prefix));
        }
        dispatch(connection, &next->arrival);
        free(next);
    }
    if (kh_size(&connection->deferred) == 0) {
        smipc_list_remove(&connection->deferring_link);
    }
}

void smipc_ucx_dispatch_deferred(void)
{
    connection_t *connection = NULL;
    connection_t *next = NULL;

    ucs_list_for_each_safe(connection, next, &smipc_ucx_deferring, deferring_link)
    {
        dispatch_in_turn(connection);
    }
}

static SMIPC_NOINLINE void defer_abridged(const smipc_ucx_abridged_t *wire, void *data,
                                          size_t length, bool is_rndv)
{
    const smipc_name_t sender = smipc_runtime.self >> 32 << 32 | wire->sender_rank;
    connection_t *connection = smipc_ucx_connection_to(upper.endpoint_of(sender));
    smipc_ucx_short_t header = {.header.size = SMIPC_SHORT_HEADER};

    header.last_word = wire->last_word;
    defer(connection, wire->sequence,
          &(smipc_arrival_t){connection->endpoint, &header.header, is_rndv ? NULL : data, length,
                             is_rndv ? data : NULL},
          true);
}

static SMIPC_NOINLINE void receive_whole(const void *wire, size_t wire_size, void *data,
                                         size_t length, bool is_rndv)
{
    _Alignas(uint64_t) char header[SMIPC_LARGEST_HEADER];
    smipc_ucx_prefix_t prefix;

    SMIPC_ASSERT(wire_size > sizeof(prefix) && wire_size <= sizeof(smipc_ucx_wire_t));
    memcpy(&prefix, wire, sizeof(prefix));
    smipc_header_copy(header, (const char *)wire + sizeof(prefix), wire_size - sizeof(prefix));

    connection_t *connection = smipc_ucx_connection_to(upper.endpoint_of(prefix.sender));
    const smipc_arrival_t arrival = {connection->endpoint, (const smipc_header_t *)header,
                                     is_rndv ? NULL : data, length, is_rndv ? data : NULL};
    /* A rendezvous waits until UCX's callback has returned, since only then can it be dropped. So
     * does a watched peer's first message, for which a connection has to be made. */
    const bool is_ready = connection->is_needed || !connection->is_watched;

    if (is_ready && connection->is_in_own_job) {
        ready[(uint32_t)prefix.sender] = connection;
    }
    if (is_ready && !is_rndv && prefix.sequence == connection->next_to_dispatch) {
        dispatch(connection, &arrival);
    } else {
        defer(connection, prefix.sequence, &arrival, false);
    }
}

/* UCP puts the header behind the data, and another core or a NIC has written both. So the data's
 * cache misses would start only after the header's. */
static void prefetch(const char *data, size_t length)
{
    const size_t end = smipc_min(length, PREFETCHED_MAX);

    for (size_t at = SMIPC_CACHE_LINE; at < end; at += SMIPC_CACHE_LINE) {
        __builtin_prefetch(data + at);
    }
}

static inline void dispatch_abridged(connection_t *connection, uint32_t last_word, void *data,
                                     size_t length)
{
    connection->next_to_dispatch++;
    connection->last_dispatched.last_word = last_word;
    upper.arrived(&(smipc_arrival_t){connection->endpoint, &connection->last_dispatched.header,
                                     data, length, NULL});
}

void smipc_ucx_receive(const void *wire, size_t wire_size, void *data, size_t length, bool is_rndv)
{
    smipc_ucx_abridged_t abridged;

    if (wire_size != 0 && !is_rndv) {
        prefetch(data, length);
    }
    if (wire_size == 0) {
        SMIPC_ASSERT(!is_rndv && length >= sizeof(abridged));
        wire = data;
        data = (char *)data + sizeof(abridged);
        length -= sizeof(abridged);
    } else if (wire_size != sizeof(abridged)) {
        receive_whole(wire, wire_size, data, length, is_rndv);
        return;
    }
    memcpy(&abridged, wire, sizeof(abridged));

    connection_t *connection = ready[abridged.sender_rank];

    if (connection == NULL || is_rndv || abridged.sequence != connection->next_to_dispatch) {
        defer_abridged(&abridged, data, length, is_rndv);
        return;
    }
    dispatch_abridged(connection, abridged.last_word, data, length);
}

static smipc_ucx_direct_header_t header_of(const void *message)
{
    smipc_ucx_direct_header_t header;

    memcpy(&header, message, sizeof(header));
    return header;
}

/* It is ready, since the sender's offer of the connection has come by UCP. */
connection_t *smipc_ucx_direct_sender(const void *message)
{
    return ready[header_of(message).sender_rank];
}

ucs_status_t smipc_ucx_receive_following(void *unused, void *message, size_t size, unsigned flags)
{
    const smipc_ucx_direct_header_t header = header_of(message);
    connection_t *connection = ready[header.sender_rank];
    const uint32_t sequence = connection->direct.next_to_arrive++;
    char *data = (char *)message + sizeof(header);

    (void)unused;
    (void)flags;
    if (sequence == connection->next_to_dispatch) {
        dispatch_abridged(connection, header.word, data, size - sizeof(header));
    } else {
        defer_abridged(&(smipc_ucx_abridged_t){header.sender_rank, sequence, header.word}, data,
                       size - sizeof(header), false);
    }
    return UCS_OK;
}

ucs_status_t smipc_ucx_receive_numbered(void *unused, void *message, size_t size, unsigned flags)
{
    const smipc_ucx_direct_header_t header = header_of(message);
    char *wire = (char *)message + sizeof(header);

    (void)unused;
    (void)flags;
    ready[header.sender_rank]->direct.next_to_arrive = smipc_ucx_sequence_of(wire, header.word) + 1;
    smipc_ucx_receive(wire, header.word, wire + header.word, size - sizeof(header) - header.word,
                      false);
    return UCS_OK;
}

static void destroy_deferred(void *value)
{
    deferred_t *deferred = value;

    if (deferred->arrival.rndv_data != NULL) {
        smipc_ucp->drop(deferred->arrival.rndv_data);
    }
    free(deferred);
}

void smipc_ucx_receive_stop(void)
{
    size_t cursor = 0;

    for (connection_t *each; (each = smipc_ucx_connection_next(&cursor)) != NULL;) {
        smipc_map_clear(&each->deferred, destroy_deferred);
    }
    ucs_list_head_init(&smipc_ucx_deferring);
    free(ready);
    ready = NULL;
}
