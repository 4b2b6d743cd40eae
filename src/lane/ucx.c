/* The UCX lane: connections, the order of messages, and the death of peers. */
#include "config.h"

#include "lane/ucx.h"

#include "device/context.h"
#include "device/pack.h"
#include "lane/lane.h"
#include "lane/ucp_module.h"
#include "shm/segment.h"
#include "util/build.h"
#include "util/free_list.h"
#include "util/library.h"
#include "util/settings.h"

#include <sched.h>

/* UCP promises no order, so every message is numbered. */
typedef struct __attribute__((packed)) prefix {
    smipc_name_t sender;
    uint32_t sequence;
} prefix_t;

typedef struct __attribute__((packed)) wire_header {
    prefix_t prefix;
    char header[SMIPC_LARGEST_HEADER];
} wire_header_t;

typedef struct connection {
    smipc_endpoint_t *endpoint;
    void *ep;      /* UCP's */
    void *closing; /* UCP's request */
    uint32_t next_to_send;
    uint32_t next_to_dispatch;
    smipc_map_t deferred; /* arrivals by sequence number */
    ucs_list_link_t deferring_link;
    bool is_watched; /* no launcher ends this job when that process dies */
    bool is_needed;  /* it knows of this process, so it would announce its disconnection */
    bool has_left;
    const char *error;
    uint64_t error_time;
} connection_t;

typedef struct deferred {
    smipc_arrival_t arrival;
    uint64_t storage[];
} deferred_t;

typedef struct operation {
    connection_t *connection;
    smipc_payload_t payload;
    smipc_chunk_t *packed; /* eager data that UCX cannot read where it is */
    smipc_status_t pack_status;
    wire_header_t wire;
} operation_t;

static smipc_lane_callbacks_t upper;
static uint8_t disconnect_type;
static const smipc_ucp_module_t *opened;
static const smipc_ucp_module_t *ucp; /* NULL until the lane is enabled */
static smipc_ucp_worker_info_t worker;
static bool serves_whole_job;
static bool is_disconnected;
static bool has_errors;
static smipc_map_t connections;       /* by name */
static smipc_map_t known_allocations; /* a set of buffer ids */
static UCS_LIST_HEAD(deferring);
static smipc_free_list_t operations = {.object_size = sizeof(operation_t)};

static bool connect_endpoint(smipc_endpoint_t *endpoint)
{
    endpoint->eager_limit = smipc_settings.ucx_eager_limit;
    endpoint->device_eager_limit = smipc_settings.eager_limit;
    endpoint->fragment_limit = SIZE_MAX;
    return true;
}

static connection_t *connection_to(smipc_endpoint_t *endpoint)
{
    if (endpoint->state == NULL) {
        connection_t *connection = smipc_allocate_zeroed(sizeof(*connection));

        connection->endpoint = endpoint;
        connection->is_watched = !serves_whole_job || !smipc_is_in_own_job(endpoint->name);
        ucs_list_head_init(&connection->deferring_link);
        *smipc_map_insert(&connections, endpoint->name) = endpoint->state = connection;
    }
    return endpoint->state;
}

static void note_error(void *owner, const char *error)
{
    connection_t *connection = owner;

    if (connection->error == NULL) {
        connection->error = error;
        connection->error_time = smipc_now();
        has_errors = true;
    }
}

static void create_ep(connection_t *connection)
{
    const smipc_name_t name = connection->endpoint->name;

    if (connection->ep != NULL || is_disconnected) {
        return;
    }

    smipc_build_t *address = smipc_runtime.find_ucx_address(name);

    smipc_check_build(address, name);

    const char *error =
        ucp->connect(address + 1, connection->is_watched ? connection : NULL, &connection->ep);

    free(address);
    if (error != NULL) {
        smipc_fatal("ucx-unreachable", (unsigned)name, error);
    }
}

static void on_disconnect(const smipc_arrival_t *arrival)
{
    connection_to(arrival->endpoint)->has_left = true;
}

static void dispatch(connection_t *connection, const smipc_arrival_t *arrival)
{
    connection->next_to_dispatch++;
    upper.arrived(arrival);
}

static void defer(connection_t *connection, uint32_t sequence, const smipc_arrival_t *arrival)
{
    deferred_t *deferred = smipc_allocate(sizeof(*deferred) + smipc_arrival_size(arrival));

    smipc_arrival_save(arrival, &deferred->arrival, deferred->storage);
    *smipc_map_insert(&connection->deferred, sequence) = deferred;
    smipc_list_move_to_tail(&deferring, &connection->deferring_link);
}

static void on_message(const void *bytes, size_t size, void *data, size_t length, bool is_rndv)
{
    _Alignas(uint64_t) char header[SMIPC_LARGEST_HEADER];
    prefix_t prefix;

    SMIPC_ASSERT(size > sizeof(prefix) && size <= sizeof(wire_header_t));
    memcpy(&prefix, bytes, sizeof(prefix));
    memcpy(header, (const char *)bytes + sizeof(prefix), size - sizeof(prefix));

    connection_t *connection = connection_to(upper.endpoint_of(prefix.sender));
    const smipc_arrival_t arrival = {connection->endpoint, (const smipc_header_t *)header,
                                     is_rndv ? NULL : data, length, is_rndv ? data : NULL};

    /* A rendezvous waits until UCX's callback has returned, since only then can it be dropped. So
     * does a watched peer's first message, for which a connection has to be made. */
    if (prefix.sequence == connection->next_to_dispatch && !is_rndv &&
        (connection->is_needed || !connection->is_watched)) {
        dispatch(connection, &arrival);
    } else {
        defer(connection, prefix.sequence, &arrival);
    }
}

static void dispatch_deferred(connection_t *connection)
{
    if (connection->is_watched && !connection->is_needed) {
        connection->is_needed = true;
        create_ep(connection);
    }
    for (deferred_t *next;
         (next = smipc_map_take(&connection->deferred, connection->next_to_dispatch)) != NULL;) {
        dispatch(connection, &next->arrival);
        free(next);
    }
    if (kh_size(&connection->deferred) == 0) {
        smipc_list_remove(&connection->deferring_link);
    }
}

static operation_t *begin(connection_t *connection, const smipc_payload_t *payload)
{
    operation_t *operation = smipc_free_list_get(&operations);

    operation->connection = connection;
    operation->payload = *payload;
    operation->packed = NULL;
    operation->pack_status = SMIPC_OK;
    return operation;
}

static void conclude(operation_t *operation, smipc_status_t status)
{
    smipc_pool_put(operation->packed);
    smipc_payload_done(&operation->payload,
                       operation->pack_status != SMIPC_OK ? operation->pack_status : status);
    smipc_free_list_put(&operations, operation);
}

static void on_done(void *argument, const char *error)
{
    operation_t *operation = argument;

    if (error != NULL) {
        operation->connection->is_needed = true;
        note_error(operation->connection, error);
    }
    conclude(operation, error == NULL ? SMIPC_OK : SMIPC_PEER_FAILED);
}

/* UCX caches registrations by address, and learns of a free only through hooks that a static CUDA
 * runtime, or a driver too new for it, evades. It would go on sending the freed memory's bytes. So
 * every allocation starts with a clean range. Returns whether the context was pushed. */
static bool enter_device(const smipc_gpu_memory_t *memory)
{
    if (smipc_map_find(&known_allocations, memory->id) == NULL) {
        if (kh_size(&known_allocations) >= smipc_tuning.ucx_known_allocations) {
            smipc_map_clear(&known_allocations, NULL);
        }
        *smipc_map_insert(&known_allocations, memory->id) = &known_allocations;
        ucp->forget((void *)(uintptr_t)memory->base, memory->size);
    }
    return smipc_gpu_push_context(memory->context);
}

static bool is_plain(const smipc_buffer_t *buffer)
{
    return buffer == NULL || (!buffer->on_device && buffer->layout == NULL);
}

static void *address_of(const smipc_buffer_t *buffer, size_t position)
{
    return buffer != NULL ? (void *)(buffer->origin + position) : NULL;
}

/* Returns the size on the wire. */
static size_t compose(wire_header_t *wire, const connection_t *connection,
                      const smipc_header_t *header)
{
    wire->prefix = (prefix_t){smipc_runtime.self, connection->next_to_send};
    if (header->size == SMIPC_SHORT_HEADER) {
        memcpy(wire->header, header, SMIPC_SHORT_HEADER); /* without a call */
    } else {
        memcpy(wire->header, header, header->size);
    }
    return sizeof(wire->prefix) + header->size;
}

static bool try_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                     const smipc_buffer_t *buffer, size_t position, size_t length)
{
    connection_t *connection = endpoint->state;
    wire_header_t wire;

    if (connection == NULL || connection->ep == NULL || connection->error != NULL ||
        !is_plain(buffer)) {
        return false;
    }

    const bool is_sent = ucp->try_send(connection->ep, &wire, compose(&wire, connection, header),
                                       address_of(buffer, position), length);

    connection->next_to_send += is_sent ? 1 : 0;
    return is_sent;
}

/* After a failure the data goes all the same, since the receiver accounts for its length. */
static void *pack(operation_t *operation)
{
    const smipc_buffer_t *buffer = operation->payload.buffer;

    SMIPC_ASSERT(operation->payload.length == buffer->length);
    operation->packed = smipc_segment_get_chunk(buffer->length);

    void *packed = smipc_segment_at(operation->packed->address);

    operation->pack_status = smipc_buffer_read_all(buffer, packed);
    return packed;
}

static void send_message(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                         const smipc_payload_t *payload)
{
    static const smipc_ucp_protocol_t protocols[] = {
        [SMIPC_SEND_EAGER] = SMIPC_UCP_EAGER,
        [SMIPC_SEND_ANY] = SMIPC_UCP_EITHER,
        [SMIPC_SEND_RNDV] = SMIPC_UCP_RENDEZVOUS,
    };
    const smipc_buffer_t *buffer = payload->buffer;
    const bool is_packed = payload->mode == SMIPC_SEND_EAGER && !is_plain(buffer);
    const bool on_device = !is_packed && buffer != NULL && buffer->on_device;
    connection_t *connection = connection_to(endpoint);
    operation_t *operation = begin(connection, payload);
    /* Packing completes other copies, whose messages must be numbered before this one. */
    const void *data = is_packed ? pack(operation) : address_of(buffer, payload->position);
    const size_t size = compose(&operation->wire, connection, header);

    connection->next_to_send++;
    if (operation->pack_status != SMIPC_OK) {
        operation->wire.header[offsetof(smipc_header_t, flags)] |= SMIPC_FAILED;
    }
    create_ep(connection);
    if (is_disconnected || connection->error != NULL) {
        conclude(operation, SMIPC_PEER_FAILED);
        return;
    }

    const bool has_context = on_device && enter_device(&buffer->memory);

    ucp->send(connection->ep, &operation->wire, size, data, payload->length, on_device,
              protocols[payload->mode], operation);
    if (has_context) {
        smipc_gpu_pop_context();
    }
}

/* UCX mistakes a VMM range for its first chunk, so only cudaMalloc memory is entrusted to it. */
static bool can_fetch(const smipc_buffer_t *buffer)
{
    return buffer->layout == NULL && !buffer->is_managed &&
           (!buffer->on_device ||
            (worker.supports_cuda && buffer->memory.sharing == SMIPC_SHARED_BY_HANDLE));
}

static void fetch(smipc_endpoint_t *endpoint, void *rndv_data, const smipc_payload_t *payload)
{
    const smipc_buffer_t *buffer = payload->buffer;
    const bool has_context = buffer->on_device && enter_device(&buffer->memory);

    ucp->fetch(rndv_data, address_of(buffer, payload->position), payload->length, buffer->on_device,
               begin(endpoint->state, payload));
    if (has_context) {
        smipc_gpu_pop_context();
    }
}

static void drop(void *rndv_data)
{
    ucp->drop(rndv_data);
}

static void report_lost_peers(void)
{
    const uint64_t now = smipc_now();
    size_t cursor = 0;

    has_errors = false;
    for (connection_t *each; (each = smipc_map_next(&connections, &cursor)) != NULL;) {
        if (each->error == NULL || each->has_left || !each->is_needed) {
            continue;
        }
        if (now < each->error_time + smipc_tuning.ucx_disconnect_grace) {
            has_errors = true;
        } else {
            upper.lost(each->endpoint, each->error);
            each->has_left = true;
        }
    }
}

static int progress(void)
{
    connection_t *connection = NULL;
    connection_t *next = NULL;

    if (ucp == NULL) {
        return 0;
    }

    const int events = (int)ucp->progress();

    ucs_list_for_each_safe(connection, next, &deferring, deferring_link)
    {
        dispatch_deferred(connection);
    }
    if (has_errors && !is_disconnected) {
        report_lost_peers();
    }
    return events;
}

static void start(const smipc_lane_callbacks_t *callbacks)
{
    upper = *callbacks;
    disconnect_type = smipc_am_register(on_disconnect);
}

void *smipc_ucx_open(size_t *address_size)
{
    static const smipc_ucp_callbacks_t callbacks = {on_message, on_done, note_error};
    char path[PATH_MAX];
    /* By its full path: where a sanitizer wraps dlopen, this library's run path is not searched. */
    void *module =
        dlopen(smipc_path_beside(&smipc_build, "smipc_ucx.so", path), RTLD_LAZY | RTLD_NODELETE);

    opened = module != NULL ? dlsym(module, "smipc_ucp_module") : NULL;

    const char *error =
        opened != NULL ? opened->start(&callbacks, smipc_runtime.is_threaded, &worker) : dlerror();

    if (error != NULL || opened == NULL) {
        smipc_fatal("ucx-start", error);
    }

    smipc_build_t *address = smipc_allocate(sizeof(*address) + worker.address_size);

    *address = smipc_build;
    memcpy(address + 1, worker.address, worker.address_size);
    *address_size = sizeof(*address) + worker.address_size;
    return address;
}

void smipc_ucx_enable(bool whole_job)
{
    ucp = opened;
    serves_whole_job = whole_job;
    is_disconnected = false;
}

static bool is_any_closing(void)
{
    size_t cursor = 0;

    for (const connection_t *each; (each = smipc_map_next(&connections, &cursor)) != NULL;) {
        if (each->closing != NULL && ucp->is_pending(each->closing)) {
            return true;
        }
    }
    return false;
}

static void disconnect(void)
{
    const smipc_header_t notice = {disconnect_type, 0, sizeof(notice)};
    const uint64_t deadline = smipc_now() + smipc_tuning.ucx_close_timeout;
    size_t cursor = 0;
    connection_t *each = NULL;

    while ((each = smipc_map_next(&connections, &cursor)) != NULL) {
        if (each->ep != NULL && each->is_watched && !each->has_left) {
            send_message(each->endpoint, &notice, &(smipc_payload_t){0});
        }
    }
    is_disconnected = true;
    for (cursor = 0; (each = smipc_map_next(&connections, &cursor)) != NULL;) {
        if (each->ep != NULL) {
            each->closing =
                ucp->close(each->ep, each->is_watched && (each->has_left || each->error != NULL));
            each->ep = NULL;
        }
    }
    /* A process of another job may be computing, and need not confirm anything. */
    while (is_any_closing() && smipc_now() < deadline) {
        if (progress() == 0) {
            sched_yield();
        }
    }
    for (cursor = 0; (each = smipc_map_next(&connections, &cursor)) != NULL;) {
        if (each->closing != NULL) {
            ucp->release(each->closing);
            each->closing = NULL;
        }
    }
}

static void destroy_deferred(void *value)
{
    deferred_t *deferred = value;

    if (deferred->arrival.rndv_data != NULL) {
        ucp->drop(deferred->arrival.rndv_data);
    }
    free(deferred);
}

static void stop(void)
{
    size_t cursor = 0;

    if (ucp == NULL) {
        return;
    }
    for (connection_t *each; (each = smipc_map_next(&connections, &cursor)) != NULL;) {
        smipc_map_clear(&each->deferred, destroy_deferred);
    }
    ucp->stop();
    ucp = NULL;
    smipc_map_clear(&connections, free);
    smipc_map_clear(&known_allocations, NULL);
    ucs_list_head_init(&deferring);
    smipc_free_list_clear(&operations);
}

const smipc_lane_t smipc_lane_ucx = {
    .name = "ucx",
    .path = SMIPC_PATH_UCX,
    .connect = connect_endpoint,
    .try_send = try_send,
    .send = send_message,
    .start = start,
    .progress = progress,
    .disconnect = disconnect,
    .stop = stop,
    .can_fetch = can_fetch,
    .fetch = fetch,
    .drop = drop,
};
