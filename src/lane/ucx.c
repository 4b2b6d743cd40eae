#include "config.h"

#include "lane/ucx.h"

#include "util/build.h"
#include "p2p/comm.h"
#include "p2p/receive.h"

#include <dlfcn.h>
#include <stdio.h>

enum {
    FAREWELL_GRACE = SMIPC_SECOND, /* a farewell can be noticed after the connection's end */
    CLOSE_PATIENCE_SECONDS = 10,
    KNOWN_ALLOCATIONS_LIMIT = 4096,
};

/* UCP promises no order, so every message is numbered. */
typedef struct __attribute__((packed)) prefix {
    smipc_name_t sender;
    uint32_t sequence;
} prefix_t;

typedef struct smipc_ucx_link {
    smipc_peer_t *peer;
    void *endpoint;
    void *closing;
    uint32_t next_to_send;
    uint32_t next_to_dispatch;
    smipc_map_t held; /* arrivals by sequence number */
    ucs_list_link_t holding_link;
    bool is_watched; /* no launcher ends this job when that process dies */
    bool is_needed;  /* it knows of this process, so it would say farewell */
    bool has_left;
    const char *error;
    uint64_t error_time;
} link_t;

typedef struct held {
    smipc_arrival_t arrival;
    uint64_t storage[];
} held_t;

typedef struct operation {
    struct operation *next_spare;
    link_t *link;
    smipc_ucx_data_t data;
    char header[sizeof(prefix_t) + sizeof(smipc_any_header_t)];
} operation_t;

static const smipc_ucx_transport_t *transport;
static smipc_ucx_worker_info_t worker;
static bool serves_whole_job;
static bool is_disconnected;
static bool has_suspects;
static smipc_map_t links;
static smipc_map_t known_allocations; /* a set of buffer ids */
static UCS_LIST_HEAD(holding);
static operation_t *spare_operations;

static link_t *link_to(smipc_peer_t *peer)
{
    if (peer->ucx == NULL) {
        peer->ucx = smipc_allocate_zeroed(sizeof(*peer->ucx));
        peer->ucx->peer = peer;
        peer->ucx->is_watched = !serves_whole_job || (peer->name ^ smipc_runtime.self) >> 32 != 0;
        ucs_list_head_init(&peer->ucx->holding_link);
        *smipc_map_insert(&links, peer->name) = peer->ucx;
    }
    return peer->ucx;
}

static void lost(void *owner, const char *error)
{
    link_t *link = owner;

    if (link->error == NULL) {
        link->error = error;
        link->error_time = smipc_now();
        has_suspects = true;
    }
}

static void connect_link(link_t *link)
{
    if (link->endpoint != NULL || is_disconnected) {
        return;
    }

    smipc_build_t *address = smipc_runtime.find_ucx_address(link->peer->name);

    smipc_check_build(address, link->peer->name);

    const char *error =
        transport->connect(address + 1, link->is_watched ? link : NULL, &link->endpoint);

    free(address);
    if (error != NULL) {
        smipc_fatal("ucx-unreachable", (unsigned)link->peer->name, error);
    }
}

static void dispatch(link_t *link, const smipc_arrival_t *arrival)
{
    link->next_to_dispatch++;
    link->has_left |= arrival->header->type == SMIPC_FAREWELL;
    smipc_dispatch(arrival);
}

static void hold(link_t *link, uint32_t sequence, const smipc_arrival_t *arrival)
{
    const size_t header_size = arrival->header->size;
    const size_t data_size = arrival->data == NULL ? 0 : arrival->length;
    held_t *held = smipc_allocate(sizeof(*held) + header_size + data_size);

    held->arrival = *arrival;
    held->arrival.header = memcpy(held->storage, arrival->header, header_size);
    if (data_size != 0) {
        held->arrival.data = memcpy((char *)held->storage + header_size, arrival->data, data_size);
    }
    *smipc_map_insert(&link->held, sequence) = held;
    smipc_list_move_to_tail(&holding, &link->holding_link);
}

static void arrived(const void *bytes, size_t size, void *data, size_t length, bool is_attachment)
{
    smipc_any_header_t header;
    prefix_t prefix;

    memcpy(&prefix, bytes, sizeof(prefix));
    memcpy(&header, (const char *)bytes + sizeof(prefix), size - sizeof(prefix));

    link_t *link = link_to(smipc_peer_named(prefix.sender));
    const smipc_arrival_t arrival = {link->peer,
                                     &header.header,
                                     is_attachment ? NULL : data,
                                     length,
                                     is_attachment ? data : NULL,
                                     false};

    /* An attachment waits until UCX's callback has returned, since only then can it be dropped.
     * So does a watched peer's first message, for which a connection has to be made. */
    if (prefix.sequence == link->next_to_dispatch && !is_attachment &&
        (link->is_needed || !link->is_watched)) {
        dispatch(link, &arrival);
    } else {
        hold(link, prefix.sequence, &arrival);
    }
}

static void dispatch_held(link_t *link)
{
    if (link->is_watched && !link->is_needed) {
        link->is_needed = true;
        connect_link(link);
    }
    for (held_t *held; (held = smipc_map_take(&link->held, link->next_to_dispatch)) != NULL;) {
        dispatch(link, &held->arrival);
        free(held);
    }
    if (kh_size(&link->held) == 0) {
        smipc_list_remove(&link->holding_link);
    }
}

static void conclude(operation_t *operation, smipc_status_t status)
{
    const smipc_ucx_data_t data = operation->data;

    operation->next_spare = spare_operations;
    spare_operations = operation;
    smipc_pool_put(data.chunk);
    if (data.done != NULL) {
        data.done(data.owner, status);
    }
    if (data.request != NULL) {
        smipc_request_release(data.request, status);
    }
}

static void done(void *argument, const char *error)
{
    operation_t *operation = argument;

    if (error != NULL) {
        operation->link->is_needed = true;
        lost(operation->link, error);
    }
    conclude(operation, error == NULL ? SMIPC_OK : SMIPC_PEER_FAILED);
}

static operation_t *begin(link_t *link, const smipc_ucx_data_t *data)
{
    operation_t *operation = spare_operations;

    if (operation == NULL) {
        operation = smipc_allocate(sizeof(*operation));
    } else {
        spare_operations = operation->next_spare;
    }
    operation->link = link;
    operation->data = *data;
    if (data->request != NULL) {
        smipc_request_hold(data->request);
    }
    return operation;
}

/* UCX caches registrations by address, and learns of a free only through hooks that a static CUDA
 * runtime, or a driver too new for it, evades. It would go on sending the freed memory's bytes. So
 * every allocation starts with a clean range. Returns whether the context was pushed. */
static bool enter_device(const smipc_gpu_memory_t *memory)
{
    if (smipc_map_find(&known_allocations, memory->id) == NULL) {
        if (kh_size(&known_allocations) >= KNOWN_ALLOCATIONS_LIMIT) {
            smipc_map_clear(&known_allocations, NULL);
        }
        *smipc_map_insert(&known_allocations, memory->id) = &known_allocations;
        transport->forget((void *)(uintptr_t)memory->base, memory->size);
    }
    return smipc_gpu_push_context(memory->context);
}

bool smipc_ucx_try_send(smipc_peer_t *peer, const smipc_envelope_t *envelope,
                        const smipc_buffer_t *buffer)
{
    link_t *link = peer->ucx;

    if (link == NULL || link->endpoint == NULL || link->error != NULL || buffer->on_device ||
        buffer->layout != NULL) {
        return false;
    }

    const struct __attribute__((packed)) {
        prefix_t prefix;
        smipc_envelope_t envelope;
    } header = {{smipc_runtime.self, link->next_to_send}, *envelope};
    const bool is_sent = transport->try_send(link->endpoint, &header, sizeof(header),
                                             (const void *)buffer->origin, buffer->length);

    link->next_to_send += is_sent ? 1 : 0;
    return is_sent;
}

void smipc_ucx_send(smipc_peer_t *peer, const smipc_header_t *header, const smipc_ucx_data_t *data,
                    smipc_ucx_protocol_t protocol)
{
    link_t *link = link_to(peer);
    operation_t *operation = begin(link, data);
    const prefix_t prefix = {smipc_runtime.self, link->next_to_send++};

    connect_link(link);
    if (is_disconnected || link->error != NULL) {
        conclude(operation, SMIPC_PEER_FAILED);
        return;
    }
    memcpy(operation->header, &prefix, sizeof(prefix));
    memcpy(operation->header + sizeof(prefix), header, header->size);

    const bool has_context = data->device != NULL && enter_device(data->device);

    transport->send(link->endpoint, operation->header, sizeof(prefix) + header->size,
                    (const void *)data->address, data->length, data->device != NULL, protocol,
                    operation);
    if (has_context) {
        smipc_gpu_pop_context();
    }
}

void smipc_ucx_fetch(smipc_peer_t *peer, void *attachment, const smipc_ucx_data_t *data)
{
    const bool has_context = data->device != NULL && enter_device(data->device);

    transport->fetch(attachment, (void *)data->address, data->length, data->device != NULL,
                     begin(peer->ucx, data));
    if (has_context) {
        smipc_gpu_pop_context();
    }
}

void smipc_ucx_drop(void *attachment)
{
    transport->drop(attachment);
}

/* UCX mistakes a VMM range for its first chunk, so only cudaMalloc memory is entrusted to it. */
bool smipc_ucx_can_reach(const smipc_buffer_t *buffer)
{
    return buffer->length != 0 && buffer->layout == NULL &&
           (!buffer->on_device || (worker.supports_cuda && buffer->memory.has_handle));
}

static void judge_suspects(void)
{
    const uint64_t now = smipc_now();
    size_t cursor = 0;

    has_suspects = false;
    for (link_t *link; (link = smipc_map_next(&links, &cursor)) != NULL;) {
        if (link->error == NULL || link->has_left || !link->is_needed) {
            continue;
        }
        if (now < link->error_time + FAREWELL_GRACE) {
            has_suspects = true;
        } else if (smipc_any_comm_includes(link->peer->name)) {
            smipc_fatal("peer-lost", (unsigned)link->peer->name, link->error);
        } else {
            link->has_left = true;
        }
    }
}

int smipc_ucx_progress(void)
{
    link_t *link = NULL;
    link_t *next = NULL;

    if (transport == NULL) {
        return 0;
    }

    const int events = (int)transport->progress();

    ucs_list_for_each_safe(link, next, &holding, holding_link)
    {
        dispatch_held(link);
    }
    if (has_suspects && !is_disconnected) {
        judge_suspects();
    }
    return events;
}

/* By its full path: where a sanitizer wraps dlopen, this library's run path is not searched. */
static void *open_module(void)
{
    Dl_info self;
    char path[PATH_MAX];

    smipc_require(dladdr(&smipc_build, &self) != 0, "dladdr");

    const char *slash = strrchr(self.dli_fname, '/');

    snprintf(path, sizeof(path), "%.*ssmipc_ucx.so",
             slash != NULL ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname);
    return dlopen(path, RTLD_LAZY | RTLD_NODELETE);
}

void *smipc_start_ucx(bool whole_job, size_t *address_size)
{
    static const smipc_ucx_callbacks_t callbacks = {arrived, done, lost};
    void *module = open_module();
    const smipc_ucx_transport_t *loaded =
        module != NULL ? dlsym(module, "smipc_ucx_transport") : NULL;
    const char *error =
        loaded != NULL ? loaded->start(&callbacks, smipc_runtime.is_threaded, &worker) : dlerror();

    if (error != NULL || loaded == NULL) {
        smipc_fatal("ucx-start", error);
    }
    smipc_lock();
    transport = loaded;
    serves_whole_job = whole_job;
    is_disconnected = false;
    smipc_unlock();

    smipc_build_t *address = smipc_allocate(sizeof(*address) + worker.address_size);

    *address = smipc_build;
    memcpy(address + 1, worker.address, worker.address_size);
    *address_size = sizeof(*address) + worker.address_size;
    return address;
}

static bool is_any_closing(void)
{
    size_t cursor = 0;

    for (const link_t *link; (link = smipc_map_next(&links, &cursor)) != NULL;) {
        if (link->closing != NULL && transport->is_pending(link->closing)) {
            return true;
        }
    }
    return false;
}

void smipc_ucx_disconnect(void)
{
    const uint64_t deadline = smipc_now() + (uint64_t)CLOSE_PATIENCE_SECONDS * SMIPC_SECOND;
    size_t cursor = 0;
    link_t *link = NULL;

    while ((link = smipc_map_next(&links, &cursor)) != NULL) {
        if (link->endpoint != NULL && link->is_watched && !link->has_left) {
            smipc_peer_notify(link->peer, SMIPC_FAREWELL, 0, 0);
        }
    }
    is_disconnected = true;
    for (cursor = 0; (link = smipc_map_next(&links, &cursor)) != NULL;) {
        if (link->endpoint != NULL) {
            link->closing = transport->close(
                link->endpoint, link->is_watched && (link->has_left || link->error != NULL));
            link->endpoint = NULL;
        }
    }
    /* A process of another job may be computing, and need not confirm anything. */
    while (is_any_closing() && smipc_now() < deadline) {
        if (smipc_ucx_progress() == 0) {
            sched_yield();
        }
    }
    for (cursor = 0; (link = smipc_map_next(&links, &cursor)) != NULL;) {
        if (link->closing != NULL) {
            transport->release(link->closing);
            link->closing = NULL;
        }
    }
}

static void destroy_held(void *value)
{
    held_t *held = value;

    if (held->arrival.attachment != NULL) {
        transport->drop(held->arrival.attachment);
    }
    free(held);
}

void smipc_ucx_stop(void)
{
    size_t cursor = 0;

    if (transport == NULL) {
        return;
    }
    for (link_t *link; (link = smipc_map_next(&links, &cursor)) != NULL;) {
        smipc_map_clear(&link->held, destroy_held);
    }
    transport->stop();
    transport = NULL;
    smipc_map_clear(&links, free);
    smipc_map_clear(&known_allocations, NULL);
    ucs_list_head_init(&holding);
    while (spare_operations != NULL) {
        operation_t *operation = spare_operations;

        spare_operations = operation->next_spare;
        free(operation);
    }
}
