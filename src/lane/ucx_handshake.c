#include "config.h"

#include "lane/ucx_handshake.h"

#include "lane/ucx_receive.h"
#include "lane/ucx_send.h"
#include "ucx/module.h"

#include <string.h>

typedef smipc_ucx_connection_t connection_t;

/* The steps of one end. All but the test message are told to the other. */
enum {
    OFFERED = 1,
    CONNECTED = 2,
    TESTED = 4,
    HEARD = 8, /* the other's test message */
    FAILED = 16
};

typedef struct step {
    smipc_header_t header;
    uint32_t step;
} step_t;

/* It stays until the connection ends, since UCX may read `own` after the send. */
typedef struct smipc_ucx_handshake {
    smipc_uct_address_t own;
    smipc_uct_address_t theirs;
    smipc_buffer_t offer;
    unsigned own_steps;
    unsigned their_steps;
} handshake_t;

smipc_uct_transport_t *smipc_ucx_transport;

static const smipc_uct_module_t *uct;
static uint8_t step_type;
static bool has_tried_to_open;
static size_t offers;

static handshake_t *handshake_of(connection_t *connection)
{
    if (connection->direct.handshake == NULL) {
        connection->direct.handshake = smipc_allocate_zeroed(sizeof(handshake_t));
    }
    return connection->direct.handshake;
}

static void note_their_step(connection_t *connection, unsigned step)
{
    handshake_of(connection)->their_steps |= step;
    smipc_list_add_once(&smipc_ucx_handshaking, &connection->direct.link);
}

static void on_step(const smipc_arrival_t *arrival)
{
    connection_t *connection = smipc_ucx_connection_to(arrival->endpoint);
    const uint32_t step = ((const step_t *)arrival->header)->step;

    if (step == OFFERED) {
        SMIPC_ASSERT(arrival->length == sizeof(smipc_uct_address_t));
        memcpy(&handshake_of(connection)->theirs, arrival->data, sizeof(smipc_uct_address_t));
    }
    note_their_step(connection, step);
}

static ucs_status_t on_test_message(void *unused, void *data, size_t length, unsigned flags)
{
    (void)unused;
    (void)length;
    (void)flags;
    note_their_step(smipc_ucx_direct_sender(data), TESTED);
    return UCS_OK;
}

/* Messages are lost only if the connection has been in use. */
static ucs_status_t on_error(void *unused, uct_ep_h ep, ucs_status_t status)
{
    size_t cursor = 0;

    (void)unused;
    for (connection_t *each; (each = smipc_ucx_connection_next(&cursor)) != NULL;) {
        if (each->direct.ep == ep) {
            each->direct.handshake->own_steps |= FAILED;
            if (each->direct.limit != 0) {
                smipc_ucx_connection_break(each, smipc_ucp->error_text(status));
            }
            smipc_ucx_direct_shut(each);
        }
    }
    return UCS_OK;
}

void smipc_ucx_handshakes_register(void)
{
    step_type = smipc_am_register(on_step);
}

static bool can_serve(const smipc_uct_transport_t *transport)
{
    const uint64_t needed =
        UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY | UCT_IFACE_FLAG_CB_SYNC;

    return (transport->attributes.cap.flags & needed) == needed;
}

/* False unless it is the one that UCP uses for this peer too. */
static bool open_transport(const connection_t *connection)
{
    static const uct_am_callback_t handlers[] = {
        [SMIPC_UCX_FOLLOWING] = smipc_ucx_receive_following,
        [SMIPC_UCX_NUMBERED] = smipc_ucx_receive_numbered,
        [SMIPC_UCX_TEST] = on_test_message,
    };
    static const smipc_uct_options_t options = {NULL, handlers,
                                                sizeof(handlers) / sizeof(handlers[0]), on_error};
    smipc_uct_name_t name = {0};

    if (!smipc_ucx_is_fast(connection, &name)) {
        return false;
    }
    if (!has_tried_to_open) {
        has_tried_to_open = true;
        uct = smipc_ucx_module_load("smipc_uct_module", true);
        smipc_ucx_transport = uct != NULL ? uct->open(&name, &options) : NULL;
    }
    return smipc_ucx_transport != NULL && can_serve(smipc_ucx_transport) &&
           memcmp(&smipc_ucx_transport->name, &name, sizeof(name)) == 0;
}

static void take_step(connection_t *connection, uint32_t step, const smipc_buffer_t *data)
{
    const step_t message = {{step_type, 0, sizeof(message)}, step};

    connection->direct.handshake->own_steps |= step;
    smipc_ucx_send(connection->endpoint, &message.header,
                   &(smipc_payload_t){.buffer = data, .length = data != NULL ? data->length : 0});
}

/* A watched peer may leave at any time, which only UCP's endpoint is prepared for. */
static bool offer(connection_t *connection, handshake_t *handshake)
{
    if (connection->is_watched || offers >= smipc_tuning.ucx_direct_peers ||
        !open_transport(connection) ||
        !uct->prepare(smipc_ucx_transport, &connection->direct.ep, &handshake->own)) {
        return false;
    }
    offers++;
    handshake->offer = smipc_host_buffer(&handshake->own, sizeof(handshake->own));
    take_step(connection, OFFERED, &handshake->offer);
    return true;
}

static bool is_due(const handshake_t *handshake, unsigned step, unsigned their_step)
{
    return (handshake->own_steps & step) == 0 && (handshake->their_steps & their_step) != 0;
}

/* Takes the steps that are due. UCS_ERR_NO_RESOURCE if one has to be tried again. */
static ucs_status_t advance(connection_t *connection, handshake_t *handshake)
{
    if (!smipc_ucx_connection_open(connection)) {
        return UCS_ERR_NO_RESOURCE;
    }
    if ((handshake->own_steps & OFFERED) == 0 && !offer(connection, handshake)) {
        return UCS_ERR_UNREACHABLE;
    }
    if (is_due(handshake, CONNECTED, OFFERED)) {
        if (!uct->connect(smipc_ucx_transport, &connection->direct.ep, &handshake->theirs)) {
            return UCS_ERR_UNREACHABLE;
        }
        take_step(connection, CONNECTED, NULL);
    }
    if (is_due(handshake, HEARD, TESTED)) {
        take_step(connection, HEARD, NULL);
    }
    if (is_due(handshake, TESTED, CONNECTED)) {
        const smipc_ucx_direct_header_t header = {{(uint32_t)smipc_runtime.self, 0}};
        const ucs_status_t status =
            uct_ep_am_short(connection->direct.ep, SMIPC_UCX_TEST, header.bits, &header, 0);

        handshake->own_steps |= status == UCS_OK ? TESTED : 0;
        return status;
    }
    if ((handshake->their_steps & HEARD) != 0) {
        smipc_ucx_direct_open(connection, &smipc_ucx_transport->attributes);
    }
    return UCS_OK;
}

void smipc_ucx_handshakes_progress(void)
{
    ucs_list_link_t due;

    smipc_list_take_all(&due, &smipc_ucx_handshaking);
    while (smipc_list_has_items(&due)) {
        connection_t *connection = ucs_list_head(&due, connection_t, direct.link);
        handshake_t *handshake = handshake_of(connection);

        smipc_list_remove(&connection->direct.link);
        if (smipc_ucx_connections_are_closed() || (handshake->own_steps & FAILED) != 0) {
            continue;
        }

        const ucs_status_t status = advance(connection, handshake);

        if (status == UCS_ERR_NO_RESOURCE) {
            smipc_list_add_once(&smipc_ucx_handshaking, &connection->direct.link);
        } else if (status != UCS_OK) {
            handshake->own_steps |= FAILED;
        }
    }
}

bool smipc_ucx_directs_are_sending(void)
{
    size_t cursor = 0;
    bool are_sending = false;

    for (const connection_t *each; (each = smipc_ucx_connection_next(&cursor)) != NULL;) {
        handshake_t *handshake = each->direct.handshake;

        if (handshake != NULL && (handshake->their_steps & HEARD) != 0 &&
            (handshake->own_steps & FAILED) == 0) {
            const ucs_status_t status = uct_ep_flush(each->direct.ep, 0, NULL);

            are_sending |= status == UCS_INPROGRESS || status == UCS_ERR_NO_RESOURCE;
        }
    }
    return are_sending;
}

void smipc_ucx_directs_stop(void)
{
    size_t cursor = 0;

    for (const connection_t *each; (each = smipc_ucx_connection_next(&cursor)) != NULL;) {
        if (each->direct.ep != NULL) {
            uct->disconnect(each->direct.ep);
        }
    }
    if (smipc_ucx_transport != NULL) {
        uct->close(smipc_ucx_transport);
    }
    smipc_ucx_transport = NULL;
    has_tried_to_open = false;
    offers = 0;
    ucs_list_head_init(&smipc_ucx_handshaking);
}
