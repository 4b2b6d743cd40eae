/* The UCX lane: its start and end. The ucx_*.c files beside it do the rest. */
#include "config.h"

#include "lane/ucx.h"

#include "gpu/gpu.h"
#include "lane/ucx_address.h"
#include "lane/ucx_connection.h"
#include "lane/ucx_gpu.h"
#include "lane/ucx_handshake.h"
#include "lane/ucx_immediate.h"
#include "lane/ucx_receive.h"
#include "lane/ucx_send.h"
#include "ucx/module.h"
#include "util/settings.h"
#include "util/streak.h"
#include "util/tuning.h"

#include <dlfcn.h>
#include <sched.h>

static smipc_lane_callbacks_t upper;
static uint8_t disconnect_type;
static const smipc_ucp_module_t *_Atomic loaded; /* and never unloaded */
static smipc_ucp_worker_info_t worker;
static smipc_streak_t device_sends;

static bool connect_endpoint(smipc_endpoint_t *endpoint)
{
    endpoint->eager_limit = smipc_settings.ucx_eager_limit;
    endpoint->device_eager_limit = smipc_settings.eager_limit;
    endpoint->fragment_limit = SIZE_MAX;
    return true;
}

static void on_disconnect(const smipc_arrival_t *arrival)
{
    smipc_ucx_connection_to(arrival->endpoint)->has_left = true;
}

static void send_message(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                         const smipc_payload_t *payload)
{
    const bool is_from_device =
        payload->buffer != NULL && payload->buffer->on_device && payload->mode == SMIPC_SEND_EAGER;

    /* UCX would copy the messages of a burst one by one, where smipc makes one batch of them. */
    if (is_from_device && smipc_streak_add(&device_sends) &&
        smipc_ucx_gpu_takes_lone(smipc_ucx_connection_to(endpoint), payload)) {
        smipc_ucx_send_from_device(endpoint, header, payload);
    } else {
        smipc_ucx_send(endpoint, header, payload);
    }
}

static bool can_fetch(smipc_endpoint_t *endpoint, const void *rndv_data,
                      const smipc_buffer_t *buffer)
{
    return buffer->layout == NULL && !buffer->is_managed &&
           (!buffer->on_device ||
            smipc_ucx_gpu_can_move(smipc_ucx_connection_to(endpoint), rndv_data, buffer));
}

static void drop(void *rndv_data)
{
    smipc_ucp->drop(rndv_data);
}

static int progress(void)
{
    if (smipc_ucp == NULL) {
        return 0;
    }

    const bool may_use_cuda = smipc_gpu_is_in_use() && smipc_ucx_gpu_is_possible();

    if (may_use_cuda) {
        smipc_gpu_begin_foreign_calls();
        smipc_streak_end(&device_sends);
    }
    smipc_ucx_progress_calls++;

    int events = smipc_ucx_transport != NULL ? (int)smipc_uct_progress(smipc_ucx_transport) : 0;

    events += smipc_ucx_operations_progress();
    if (smipc_list_has_items(&smipc_ucx_deferring)) {
        smipc_ucx_dispatch_deferred();
    }
    if (smipc_list_has_items(&smipc_ucx_gpu_pending)) {
        smipc_ucx_gpu_progress();
    }
    if (smipc_list_has_items(&smipc_ucx_handshaking)) {
        smipc_ucx_handshakes_progress();
    }
    if (may_use_cuda) {
        smipc_gpu_end_foreign_calls();
    }
    if (smipc_ucx_has_errors) {
        smipc_ucx_connections_judge(upper.lost);
    }
    return events;
}

static void start(const smipc_lane_callbacks_t *callbacks)
{
    upper = *callbacks;
    disconnect_type = smipc_am_register(on_disconnect);
    smipc_ucx_gpu_register();
    smipc_ucx_handshakes_register();
}

void smipc_ucx_open(const smipc_ucx_job_t *job)
{
    static const smipc_ucp_callbacks_t callbacks = {smipc_ucx_receive, smipc_ucx_operation_done,
                                                    smipc_ucx_connection_note_error};
    const smipc_ucp_options_t options = {job->size, job->ranks_on_node, job->is_told_of_unmapping,
                                         job->is_whole && smipc_settings.hooks};
    const smipc_ucp_module_t *module = smipc_ucx_module_load("smipc_ucp_module", true);

    if (module == NULL) {
        smipc_fatal("ucx-start", dlerror());
    }
    loaded = module;

    const char *error = module->start(&callbacks, &options, &worker);

    if (error != NULL) {
        smipc_fatal("ucx-start", error);
    }
}

void *smipc_ucx_address(bool serves_own_node, size_t *size)
{
    return smipc_ucx_address_create(&worker, serves_own_node, size);
}

void smipc_ucx_note_unmapped(void *base, size_t size)
{
    const smipc_ucp_module_t *module = loaded;

    if (module != NULL) {
        module->unmapped(base, size);
    }
}

void smipc_ucx_enable(const smipc_ucx_job_t *job)
{
    smipc_ucx_receive_start(&upper, job->size);
    smipc_ucx_gpu_start(&worker);
    smipc_ucx_connections_start(loaded, job->is_whole);
}

smipc_endpoint_t *smipc_ucx_take_sought(void)
{
    const smipc_ucx_connection_t *connection = smipc_ucx_connection_take_sought();

    return connection != NULL ? connection->endpoint : NULL;
}

void smipc_ucx_connect(smipc_endpoint_t *endpoint, void *address)
{
    smipc_ucx_connection_establish(endpoint->state, address);
    smipc_ucx_send_waiting(endpoint->state);
}

bool smipc_ucx_is_sending_to_job(void)
{
    size_t cursor = 0;

    for (const smipc_ucx_connection_t *each; (each = smipc_ucx_connection_next(&cursor)) != NULL;) {
        if (each->is_in_own_job && each->error == NULL &&
            (each->operations_in_ucp != 0 || smipc_list_has_items(&each->waiting))) {
            return true;
        }
    }
    return false;
}

static void disconnect(void)
{
    const smipc_header_t notice = {disconnect_type, 0, sizeof(notice)};
    size_t cursor = 0;

    smipc_ucx_send_all();
    for (const smipc_ucx_connection_t *each; (each = smipc_ucx_connection_next(&cursor)) != NULL;) {
        if (each->ep != NULL && each->is_watched && !each->has_left) {
            smipc_ucx_send(each->endpoint, &notice, &(smipc_payload_t){0});
        }
    }
    smipc_ucx_connections_close();

    /* A process of another job may be computing, and need not confirm anything. */
    const uint64_t deadline = smipc_now() + smipc_tuning.ucx_close_timeout;

    while ((smipc_ucx_connections_are_closing() || smipc_ucx_directs_are_sending()) &&
           smipc_now() < deadline) {
        if (progress() == 0) {
            sched_yield();
        }
    }
    smipc_ucx_connections_abandon();
}

static void stop(void)
{
    if (smipc_ucp != NULL) {
        smipc_ucx_receive_stop();
        smipc_ucx_directs_stop();
        smipc_ucp->stop();
        smipc_ucx_gpu_stop();
        smipc_ucx_connections_stop();
        smipc_ucx_operations_stop();
    }
}

const smipc_lane_t smipc_lane_ucx = {
    .name = "ucx",
    .path = SMIPC_PATH_UCX,
    .connect = connect_endpoint,
    .try_send = smipc_ucx_try_send,
    .send = send_message,
    .start = start,
    .progress = progress,
    .disconnect = disconnect,
    .stop = stop,
    .can_fetch = can_fetch,
    .fetch = smipc_ucx_fetch,
    .drop = drop,
};
