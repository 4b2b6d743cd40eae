#include "config.h"

#include "lane/ucx_gpu.h"

#include "gpu/gpu.h"
#include "lane/ucx_address.h"
#include "lane/ucx_send.h"
#include "util/settings.h"

#include <stdlib.h>
#include <string.h>

typedef smipc_ucx_connection_t connection_t;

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

bool smipc_ucx_gpu_can_move(connection_t *connection, const void *rndv_data)
{
    if (is_first_enough || !smipc_ucx_gpu_is_possible()) {
        return is_first_enough;
    }
    /* A watched peer may leave at any time, which only its first endpoint is prepared for. */
    if ((!connection->has_offered_gpu || connection->gpu_address != NULL) &&
        !connection->is_watched) {
        smipc_list_add_once(&smipc_ucx_gpu_pending, &connection->gpu_link);
    }
    return rndv_data != NULL ? smipc_ucp->is_at_second_worker(rndv_data)
                             : connection->gpu_ep != NULL;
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
