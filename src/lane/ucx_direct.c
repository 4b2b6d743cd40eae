#include "config.h"

#include "lane/ucx_direct.h"

#include <stdio.h>
#include <string.h>

typedef smipc_ucx_connection_t connection_t;

enum {
    JOINED_MAX = 512 /* what is put together on the stack, so that it can go as a short message */
};

typedef struct message {
    smipc_ucx_direct_header_t header;
    const smipc_ucx_wire_t *wire;
    const void *data;
    size_t length;
} message_t;

UCS_LIST_HEAD(smipc_ucx_handshaking);
uint32_t smipc_ucx_progress_calls;

bool smipc_ucx_is_fast(const connection_t *connection, smipc_uct_name_t *name)
{
    static const struct {
        const char *transport;
        const char *component;
        bool is_fast;
    } known[] = {
        {"rc_mlx5", "ib", true},  {"dc_mlx5", "ib", true}, {"rc_verbs", "ib", true},
        {"posix", "posix", true}, {"sysv", "sysv", true},  {"xpmem", "xpmem", true},
        {"tcp", "tcp", false},
    };

    if (smipc_tuning.ucx_direct == SMIPC_UCX_DIRECT_OFF ||
        !smipc_ucp->name_transport(connection->ep, name)) {
        return false;
    }
    for (size_t i = 0; i < sizeof(known) / sizeof(known[0]); i++) {
        if (strcmp(name->transport, known[i].transport) == 0) {
            const char *component = known[i].component;
            /* Each card is a domain, and each of its ports a device, as in mlx5_0:1. */
            const char *domain = strcmp(component, "ib") == 0 ? name->device : component;

            snprintf(name->component, sizeof(name->component), "%s", component);
            snprintf(name->domain, sizeof(name->domain), "%.*s", (int)strcspn(domain, ":"), domain);
            return known[i].is_fast || smipc_tuning.ucx_direct == SMIPC_UCX_DIRECT_ON_TCP;
        }
    }
    return false;
}

static size_t join(void *to, const message_t *message)
{
    memcpy(to, message->wire, message->header.word);
    if (message->length != 0) {
        memcpy((char *)to + message->header.word, message->data, message->length);
    }
    return message->header.word + message->length;
}

static size_t pack(void *to, void *argument)
{
    const message_t *message = argument;

    memcpy(to, &message->header, sizeof(message->header));
    return sizeof(message->header) + join((char *)to + sizeof(message->header), message);
}

ucs_status_t smipc_ucx_direct_send(connection_t *connection, const smipc_ucx_wire_t *wire,
                                   size_t wire_size, const void *data, size_t length)
{
    smipc_ucx_direct_t *direct = &connection->direct;
    message_t message = {{{(uint32_t)smipc_runtime.self, (uint32_t)wire_size}}, wire, data, length};
    ssize_t result = 0;

    if (wire_size + length < smipc_min(direct->short_limit, JOINED_MAX)) {
        char joined[JOINED_MAX];

        result = uct_ep_am_short(direct->ep, SMIPC_UCX_NUMBERED, message.header.bits, joined,
                                 (unsigned)join(joined, &message));
    } else {
        result = uct_ep_am_bcopy(direct->ep, SMIPC_UCX_NUMBERED, pack, &message, 0);
    }
    if (result < 0) {
        return (ucs_status_t)result;
    }
    smipc_counters.uct_sends++;
    return UCS_OK;
}

void smipc_ucx_direct_open(connection_t *connection, const uct_iface_attr_t *attributes)
{
    const size_t header = sizeof(smipc_ucx_direct_header_t);
    const size_t overhead = header + sizeof(smipc_ucx_wire_t);
    smipc_endpoint_t *endpoint = connection->endpoint;
    smipc_ucx_direct_t *direct = &connection->direct;

    if (attributes->cap.am.max_bcopy > overhead) {
        const size_t most =
            smipc_min(smipc_tuning.ucx_direct_max, attributes->cap.am.max_bcopy - overhead);

        direct->limit = most + 1;
        direct->short_limit = smipc_min(most, attributes->cap.am.max_short - header) + 1;
        endpoint->immediate_limit =
            smipc_max(endpoint->immediate_limit, smipc_min(most, endpoint->eager_limit));
    }
}

void smipc_ucx_direct_shut(connection_t *connection)
{
    connection->direct.limit = connection->direct.short_limit = connection->direct.follow_limit = 0;
}
