/* What all the UCX lane's sends do: find their data, and take their place in the sequence. */
#ifndef SMIPC_LANE_UCX_COMPOSE_H
#define SMIPC_LANE_UCX_COMPOSE_H

#include "lane/ucx_connection.h"

#include <string.h>

/* Can UCX send it as it is, and as host memory? */
static inline bool smipc_ucx_is_plain(const smipc_buffer_t *buffer)
{
    return buffer == NULL || (!buffer->on_device && buffer->layout == NULL);
}

static inline void *smipc_ucx_address_of(const smipc_buffer_t *buffer, size_t position)
{
    return buffer != NULL ? (void *)(buffer->origin + position) : NULL;
}

/* May a new message go at once? */
static inline bool smipc_ucx_is_clear(const smipc_ucx_connection_t *connection)
{
    return !smipc_list_has_items(&connection->waiting) && !connection->is_held;
}

/* Returns the size on the wire. */
static inline size_t smipc_ucx_compose_whole(smipc_ucx_wire_t *wire,
                                             const smipc_ucx_connection_t *connection,
                                             const smipc_header_t *header)
{
    wire->prefix = (smipc_ucx_prefix_t){smipc_runtime.self, connection->next_to_send};
    smipc_header_copy(wire->header, header, header->size);
    return sizeof(wire->prefix) + header->size;
}

static inline bool smipc_ucx_has_last_prefix(const smipc_ucx_connection_t *connection,
                                             const smipc_header_t *header)
{
    return header->size == SMIPC_SHORT_HEADER &&
           memcmp(header, connection->last_sent.prefix, sizeof(connection->last_sent.prefix)) == 0;
}

static inline smipc_ucx_abridged_t smipc_ucx_abridge(const smipc_ucx_connection_t *connection,
                                                     const smipc_header_t *header)
{
    smipc_ucx_abridged_t abridged = {(uint32_t)smipc_runtime.self, connection->next_to_send, 0};

    memcpy(&abridged.last_word, (const char *)header + offsetof(smipc_ucx_short_t, last_word),
           sizeof(abridged.last_word));
    return abridged;
}

static inline size_t smipc_ucx_compose(smipc_ucx_wire_t *wire,
                                       const smipc_ucx_connection_t *connection,
                                       const smipc_header_t *header)
{
    if (!smipc_ucx_has_last_prefix(connection, header)) {
        return smipc_ucx_compose_whole(wire, connection, header);
    }
    wire->abridged = smipc_ucx_abridge(connection, header);
    return sizeof(wire->abridged);
}

static inline void smipc_ucx_take_number(smipc_ucx_connection_t *connection)
{
    connection->next_to_send++;
    connection->direct.follow_limit = 0;
}

/* The message that was composed last has its place in the sequence. */
static inline void smipc_ucx_commit(smipc_ucx_connection_t *connection,
                                    const smipc_header_t *header)
{
    smipc_ucx_take_number(connection);
    if (header->size == SMIPC_SHORT_HEADER && connection->is_in_own_job) {
        memcpy(&connection->last_sent, header, SMIPC_SHORT_HEADER);
    }
}

#endif
