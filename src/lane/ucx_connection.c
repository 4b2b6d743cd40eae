#include "config.h"

#include "lane/ucx_connection.h"

#include "lane/ucx_address.h"
#include "util/tuning.h"

#include <stdlib.h>

typedef smipc_ucx_connection_t connection_t;

const smipc_ucp_module_t *smipc_ucp;
bool smipc_ucx_has_errors;

static bool serves_whole_job;
static bool is_closed;
static smipc_map_t connections; /* by name */
UCS_LIST_HEAD(smipc_ucx_sought);

void smipc_ucx_connections_start(const smipc_ucp_module_t *module, bool whole_job)
{
    smipc_ucp = module;
    serves_whole_job = whole_job;
    is_closed = false;
}

connection_t *smipc_ucx_connection_create(smipc_endpoint_t *endpoint)
{
    connection_t *connection = smipc_allocate_zeroed(sizeof(*connection));

    connection->endpoint = endpoint;
    connection->is_in_own_job = smipc_is_in_own_job(endpoint->name);
    connection->is_watched = !serves_whole_job || !connection->is_in_own_job;
    ucs_list_head_init(&connection->waiting);
    ucs_list_head_init(&connection->retry_link);
    ucs_list_head_init(&connection->direct.link);
    ucs_list_head_init(&connection->deferring_link);
    ucs_list_head_init(&connection->gpu_link);
    *smipc_map_insert(&connections, endpoint->name) = endpoint->state = connection;
    return connection;
}

connection_t *smipc_ucx_connection_next(size_t *cursor)
{
    return smipc_map_next(&connections, cursor);
}

void smipc_ucx_connection_establish(connection_t *connection, void *address)
{
    const smipc_name_t name = connection->endpoint->name;
    const char *error =
        smipc_ucp->connect(smipc_ucx_address_choose(address, name),
                           connection->is_watched ? connection : NULL, &connection->ep);

    free(address);
    if (error != NULL) {
        smipc_fatal("ucx-unreachable", (unsigned)name, error);
    }
}

bool smipc_ucx_connection_open(connection_t *connection)
{
    if (!connection->is_sought && !is_closed) {
        connection->is_sought = true;
        if (smipc_runtime.is_threaded) {
            ucs_list_add_tail(&smipc_ucx_sought, &connection->sought_link);
        } else {
            smipc_ucx_connection_establish(
                connection, smipc_runtime.find_ucx_address(connection->endpoint->name));
        }
    }
    return connection->ep != NULL || is_closed;
}

connection_t *smipc_ucx_connection_take_sought(void)
{
    return smipc_list_has_items(&smipc_ucx_sought)
               ? ucs_list_extract_head(&smipc_ucx_sought, connection_t, sought_link)
               : NULL;
}

void smipc_ucx_connection_note_error(void *connection, const char *error)
{
    connection_t *broken = connection;

    if (broken->error == NULL) {
        broken->error = error;
        broken->direct.follow_limit = 0;
        broken->error_time = smipc_now();
        smipc_ucx_has_errors = true;
    }
}

void smipc_ucx_connection_break(connection_t *connection, const char *error)
{
    connection->is_needed = true;
    smipc_ucx_connection_note_error(connection, error);
}

void smipc_ucx_connections_judge(void (*lost)(smipc_endpoint_t *endpoint, const char *error))
{
    const uint64_t now = smipc_now();
    size_t cursor = 0;

    smipc_ucx_has_errors = false;
    for (connection_t *each; !is_closed && (each = smipc_ucx_connection_next(&cursor)) != NULL;) {
        if (each->error == NULL || each->has_left || !each->is_needed) {
            continue;
        }
        if (now < each->error_time + smipc_tuning.ucx_disconnect_grace) {
            smipc_ucx_has_errors = true;
        } else {
            lost(each->endpoint, each->error);
            each->has_left = true;
        }
    }
}

void smipc_ucx_connections_close(void)
{
    size_t cursor = 0;

    is_closed = true;
    ucs_list_head_init(&smipc_ucx_sought);
    for (connection_t *each; (each = smipc_ucx_connection_next(&cursor)) != NULL;) {
        if (each->ep != NULL) {
            each->closing[0] = smipc_ucp->close(
                each->ep, each->is_watched && (each->has_left || each->error != NULL));
            each->ep = NULL;
        }
        if (each->gpu_ep != NULL) {
            each->closing[1] = smipc_ucp->close(each->gpu_ep, false);
            each->gpu_ep = NULL;
        }
    }
}

bool smipc_ucx_connections_are_closed(void)
{
    return is_closed;
}

static bool is_pending(void *request)
{
    return request != NULL && smipc_ucp->is_pending(request);
}

bool smipc_ucx_connections_are_closing(void)
{
    size_t cursor = 0;

    for (const connection_t *each; (each = smipc_ucx_connection_next(&cursor)) != NULL;) {
        if (is_pending(each->closing[0]) || is_pending(each->closing[1])) {
            return true;
        }
    }
    return false;
}

void smipc_ucx_connections_abandon(void)
{
    size_t cursor = 0;

    for (connection_t *each; (each = smipc_ucx_connection_next(&cursor)) != NULL;) {
        for (int i = 0; i < 2; i++) {
            if (each->closing[i] != NULL) {
                smipc_ucp->release(each->closing[i]);
                each->closing[i] = NULL;
            }
        }
    }
}

static void destroy(void *connection)
{
    free(((connection_t *)connection)->gpu_address);
    free(((connection_t *)connection)->direct.handshake);
    free(connection);
}

void smipc_ucx_connections_stop(void)
{
    smipc_ucp = NULL;
    ucs_list_head_init(&smipc_ucx_sought);
    smipc_map_clear(&connections, destroy);
}
