#include "config.h"

#include "lane/ucx_gpu.h"

#include "gpu/gdrcopy.h"
#include "gpu/gpu.h"
#include "gpu/rdma.h"
#include "lane/ucx_address.h"
#include "lane/ucx_send.h"
#include "util/background.h"
#include "util/settings.h"
#include "util/tuning.h"

#include <stdlib.h>
#include <string.h>

typedef smipc_ucx_connection_t connection_t;

enum {
    LONE_SENDS_FOR_A_WORKER = 64
};

UCS_LIST_HEAD(smipc_ucx_gpu_pending);

static uint8_t offer_type;
static smipc_ucp_worker_info_t worker; /* the one that has CUDA transports, if any has */
static bool is_first_enough;
static smipc_buffer_t own_address; /* of that worker; empty until it is first offered */

static void on_offer(const smipc_arrival_t *arrival)
{
    connection_t *connection = smipc_ucx_connection_to(arrival->endpoint);

    SMIPC_ASSERT(connection->gpu_address == NULL);
    connection->gpu_address =
        memcpy(smipc_allocate(arrival->length), arrival->data, arrival->length);
    smipc_list_add_once(&smipc_ucx_gpu_pending, &connection->gpu_link);
}

void smipc_ucx_gpu_register(void)
{
    offer_type = smipc_am_register(on_offer);
}

void smipc_ucx_gpu_start(const smipc_ucp_worker_info_t *first)
{
    worker = *first;
    is_first_enough = first->supports_cuda;
}

void smipc_ucx_gpu_stop(void)
{
    free((void *)own_address.origin);
    own_address = (smipc_buffer_t){0};
    ucs_list_head_init(&smipc_ucx_gpu_pending);
}

bool smipc_ucx_gpu_is_possible(void)
{
    return worker.supports_cuda || worker.awaits_cuda;
}

/* A watched peer may leave at any time, which only its first endpoint is prepared for. */
static void ask_for_worker(connection_t *connection)
{
    if ((!connection->has_offered_gpu || connection->gpu_address != NULL) &&
        !connection->is_watched) {
        smipc_list_add_once(&smipc_ucx_gpu_pending, &connection->gpu_link);
    }
}

static bool is_connected(connection_t *connection, const void *rndv_data)
{
    if (is_first_enough) {
        return true;
    }
    ask_for_worker(connection);
    return rndv_data != NULL ? smipc_ucp->is_at_second_worker(rndv_data)
                             : connection->gpu_ep != NULL;
}

/* UCX registers only the first of several VMM mappings, and takes a pool for managed memory. */
static bool suits_ucx(const smipc_buffer_t *buffer)
{
    return buffer->memory.sharing == SMIPC_SHARED_BY_HANDLE ||
           (worker.supports_vmm && smipc_rdma_is_one_mapping(buffer));
}

bool smipc_ucx_gpu_can_move(connection_t *connection, const void *rndv_data,
                            const smipc_buffer_t *buffer)
{
    return smipc_ucx_gpu_is_possible() && suits_ucx(buffer) &&
           (rndv_data == NULL || smipc_rdma_can_flush(buffer->memory.context)) &&
           is_connected(connection, rndv_data);
}

/* Without the hooks, UCX's look at a buffer would wait for the program's kernels. */
bool smipc_ucx_gpu_takes_lone(connection_t *connection, const smipc_payload_t *payload)
{
    const smipc_buffer_t *buffer = payload->buffer;

    if (!smipc_ucx_gpu_is_possible() || !smipc_settings.hooks || smipc_is_in_background ||
        payload->length == 0 || payload->length > smipc_tuning.ucx_device_eager_max ||
        buffer->layout != NULL || smipc_gdrcopy_is_quickest(buffer) || !suits_ucx(buffer)) {
        return false;
    }
    if (is_first_enough) {
        return true;
    }
    /* By another endpoint it could overtake a send that has yet to leave. */
    if (connection->gpu_ep != NULL) {
        return connection->operations_in_ucp == 0 && !smipc_list_has_items(&connection->waiting);
    }

    /* Each request for a second worker looks for an idle context, which outlasts such a message. */
    const size_t sends = ++connection->lone_device_sends;

    if (sends >= LONE_SENDS_FOR_A_WORKER && (sends & (sends - 1)) == 0) {
        ask_for_worker(connection);
    }
    return false;
}

static void offer(connection_t *connection)
{
    const smipc_header_t header = {offer_type, 0, sizeof(header)};

    if (own_address.length == 0) {
        size_t size = 0;
        void *address =
            smipc_ucx_address_create(&worker, (smipc_settings.lanes & SMIPC_ALLOW_SHM) == 0, &size);

        own_address = smipc_host_buffer(address, size);
    }
    connection->has_offered_gpu = true;
    smipc_ucx_send(
        connection->endpoint, &header,
        &(smipc_payload_t){&own_address, 0, own_address.length, SMIPC_SEND_EAGER, NULL, NULL});
}

void smipc_ucx_gpu_progress(void)
{
    while (smipc_list_has_items(&smipc_ucx_gpu_pending)) {
        connection_t *connection = ucs_list_head(&smipc_ucx_gpu_pending, connection_t, gpu_link);

        smipc_list_remove(&connection->gpu_link);
        /* Setting UCX up for CUDA waits for the program's kernels. A later message asks again. */
        if (smipc_ucx_connections_are_closed() || (!is_first_enough && !smipc_gpu_may_block())) {
            continue;
        }
        if (worker.awaits_cuda) {
            smipc_ucp->start_second(&worker);
        }
        if (worker.supports_cuda && !connection->has_offered_gpu) {
            offer(connection);
        }
        if (worker.supports_cuda && connection->gpu_address != NULL) {
            /* If that fails, the first endpoint goes on serving. */
            connection->gpu_ep = smipc_ucp->connect_for_gpu(
                smipc_ucx_address_choose(connection->gpu_address, connection->endpoint->name));
            free(connection->gpu_address);
            connection->gpu_address = NULL;
        }
    }
}
