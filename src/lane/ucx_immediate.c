#include "config.h"

#include "lane/ucx_immediate.h"

#include "lane/ucx_compose.h"
#include "lane/ucx_direct.h"

typedef smipc_ucx_connection_t connection_t;

/* Without a call. */
static void copy_tiny(char *to, const char *from, size_t length)
{
    if (length >= 8) {
        memcpy(to, from, 8);
        memcpy(to + length - 8, from + length - 8, 8);
    } else if (length >= 4) {
        memcpy(to, from, 4);
        memcpy(to + length - 4, from + length - 4, 4);
    } else if (length != 0) {
        to[0] = from[0];
        to[length / 2] = from[length / 2];
        to[length - 1] = from[length - 1];
    }
}

static bool try_send_joined(connection_t *connection, const smipc_header_t *header,
                            const void *data, size_t length)
{
    char joined[sizeof(smipc_ucx_abridged_t) + SMIPC_UCX_JOINED_MAX];
    const smipc_ucx_abridged_t abridged = smipc_ucx_abridge(connection, header);

    memcpy(joined, &abridged, sizeof(abridged));
    copy_tiny(joined + sizeof(abridged), data, length);
    if (!smipc_ucp->try_send(connection->ep, NULL, 0, joined, sizeof(abridged) + length)) {
        return false;
    }
    smipc_ucx_take_number(connection);
    smipc_ucx_direct_note_send(connection);
    return true;
}

static SMIPC_NOINLINE bool try_send_apart(connection_t *connection, const smipc_header_t *header,
                                          const void *data, size_t length)
{
    smipc_ucx_wire_t wire;

    if (!smipc_ucp->try_send(connection->ep, &wire, smipc_ucx_compose(&wire, connection, header),
                             data, length)) {
        connection->refused_length = length;
        return false;
    }
    smipc_ucx_commit(connection, header);
    smipc_ucx_direct_note_send(connection);
    return true;
}

static bool try_send_directly(connection_t *connection, const smipc_header_t *header,
                              const void *data, size_t length)
{
    smipc_ucx_wire_t wire;

    if (smipc_ucx_direct_send(connection, &wire, smipc_ucx_compose(&wire, connection, header), data,
                              length) != UCS_OK) {
        return false;
    }
    smipc_ucx_commit(connection, header);
    connection->direct.follow_limit = connection->direct.short_limit;
    return true;
}

static SMIPC_NOINLINE bool try_send_numbered(connection_t *connection, const smipc_header_t *header,
                                             const void *data, size_t length)
{
    if (connection->ep == NULL || connection->error != NULL || !smipc_ucx_is_clear(connection)) {
        return false;
    }
    if (smipc_ucx_direct_takes(connection, length)) {
        return try_send_directly(connection, header, data, length);
    }
    return length <= SMIPC_UCX_JOINED_MAX && smipc_ucx_has_last_prefix(connection, header)
               ? try_send_joined(connection, header, data, length)
               : try_send_apart(connection, header, data, length);
}

bool smipc_ucx_try_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                        const smipc_buffer_t *buffer, size_t position, size_t length)
{
    connection_t *connection = endpoint->state;

    if (connection == NULL || !smipc_ucx_is_plain(buffer)) {
        return false;
    }
    if (length >= connection->direct.follow_limit ||
        !smipc_ucx_has_last_prefix(connection, header)) {
        return try_send_numbered(connection, header, smipc_ucx_address_of(buffer, position),
                                 length);
    }

    const smipc_ucx_abridged_t abridged = smipc_ucx_abridge(connection, header);
    const smipc_ucx_direct_header_t first = {{abridged.sender_rank, abridged.last_word}};

    if (uct_ep_am_short(connection->direct.ep, SMIPC_UCX_FOLLOWING, first.bits,
                        smipc_ucx_address_of(buffer, position), (unsigned)length) != UCS_OK) {
        return false;
    }
    connection->next_to_send++;
    smipc_counters.uct_sends++;
    return true;
}
