#include "config.h"

#include "lane/ucx_send.h"

#include "gpu/copy.h"
#include "gpu/gpu.h"
#include "gpu/move.h"
#include "shm/segment.h"
#include "util/free_list.h"

#include <string.h>

typedef smipc_ucx_connection_t connection_t;

enum {
    SURELY_SHORT = 64 /* bytes that any transport takes at once, if it has room */
};

typedef struct operation {
    ucs_list_link_t link;        /* among its connection's waiting */
    ucs_list_link_t device_link; /* among the unpacked or the entrusted; else a ring of one */
    connection_t *connection;
    smipc_payload_t payload;
    smipc_gpu_context_t *context; /* while it is entrusted */
    smipc_chunk_t *packed;        /* eager data that UCX cannot read where it is */
    smipc_status_t pack_status;
    bool is_packing;
    size_t wire_size;
    smipc_ucx_wire_t wire;
    smipc_gpu_copy_t copy;
} operation_t;

static UCS_LIST_HEAD(unpacked);  /* their copies wait for a progress call, to share a launch */
static UCS_LIST_HEAD(entrusted); /* UCX is moving their device memory */
static size_t packing_count;
static smipc_map_t known_allocations; /* a set of buffer ids */
static smipc_free_list_t operations = {.object_size = sizeof(operation_t)};

static operation_t *begin(connection_t *connection, const smipc_payload_t *payload)
{
    operation_t *operation = smipc_free_list_get(&operations);

    ucs_list_head_init(&operation->device_link);
    operation->connection = connection;
    operation->payload = *payload;
    operation->packed = NULL;
    operation->pack_status = SMIPC_OK;
    operation->is_packing = false;
    return operation;
}

static void conclude(operation_t *operation, smipc_status_t status)
{
    ucs_list_del(&operation->device_link);
    if (operation->packed != NULL) {
        smipc_pool_put(operation->packed);
        status = operation->pack_status != SMIPC_OK ? operation->pack_status : status;
    }
    smipc_payload_done(&operation->payload, status);
    smipc_free_list_put(&operations, operation);
}

void smipc_ucx_operation_done(void *operation, const char *error)
{
    connection_t *connection = ((operation_t *)operation)->connection;

    if (error != NULL) {
        connection->is_needed = true;
        smipc_ucx_connection_note_error(connection, error);
    }
    conclude(operation, error == NULL ? SMIPC_OK : SMIPC_PEER_FAILED);
}

/* UCX caches registrations by address, and learns of a free only through hooks that a static CUDA
 * runtime, or a driver too new for it, evades. It would go on sending the freed memory's bytes. So
 * every allocation starts with a clean range. Returns whether the context was pushed. */
static bool entrust(operation_t *operation, const smipc_gpu_memory_t *memory)
{
    if (smipc_map_find(&known_allocations, memory->id) == NULL) {
        if (kh_size(&known_allocations) >= smipc_tuning.ucx_known_allocations) {
            smipc_map_clear(&known_allocations, NULL);
        }
        *smipc_map_insert(&known_allocations, memory->id) = &known_allocations;
        smipc_ucp->forget_device((void *)(uintptr_t)memory->base, memory->size);
    }
    operation->context = memory->context;
    ucs_list_add_tail(&entrusted, &operation->device_link);
    smipc_gpu_begin_foreign_calls();
    return smipc_gpu_push_context(memory->context);
}

/* After the call for which an operation was entrusted. */
static void leave_context(bool has_context)
{
    if (has_context) {
        smipc_gpu_pop_context();
    }
    smipc_gpu_end_foreign_calls();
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
static size_t compose_whole(smipc_ucx_wire_t *wire, const connection_t *connection,
                            const smipc_header_t *header)
{
    wire->prefix = (smipc_ucx_prefix_t){smipc_runtime.self, connection->next_to_send};
    smipc_header_copy(wire->header, header, header->size);
    return sizeof(wire->prefix) + header->size;
}

static inline bool has_last_prefix(const connection_t *connection, const smipc_header_t *header)
{
    return header->size == SMIPC_SHORT_HEADER &&
           memcmp(header, connection->last_sent.prefix, sizeof(connection->last_sent.prefix)) == 0;
}

static inline smipc_ucx_abridged_t abridge(const connection_t *connection,
                                           const smipc_header_t *header)
{
    smipc_ucx_abridged_t abridged = {(uint32_t)smipc_runtime.self, connection->next_to_send, 0};

    memcpy(&abridged.last_word, (const char *)header + offsetof(smipc_ucx_short_t, last_word),
           sizeof(abridged.last_word));
    return abridged;
}

static inline size_t compose(smipc_ucx_wire_t *wire, const connection_t *connection,
                             const smipc_header_t *header)
{
    if (!has_last_prefix(connection, header)) {
        return compose_whole(wire, connection, header);
    }
    wire->abridged = abridge(connection, header);
    return sizeof(wire->abridged);
}

/* The message that was composed last has its place in the sequence. */
static void commit(connection_t *connection, const smipc_header_t *header)
{
    connection->next_to_send++;
    if (header->size == SMIPC_SHORT_HEADER && connection->is_in_own_job) {
        memcpy(&connection->last_sent, header, SMIPC_SHORT_HEADER);
    }
}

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
    const smipc_ucx_abridged_t abridged = abridge(connection, header);

    memcpy(joined, &abridged, sizeof(abridged));
    copy_tiny(joined + sizeof(abridged), data, length);
    if (!smipc_ucp->try_send(connection->ep, NULL, 0, joined, sizeof(abridged) + length)) {
        return false;
    }
    connection->next_to_send++;
    return true;
}

static SMIPC_NOINLINE bool try_send_apart(connection_t *connection, const smipc_header_t *header,
                                          const void *data, size_t length)
{
    smipc_ucx_wire_t wire;

    if (!smipc_ucp->try_send(connection->ep, &wire, compose(&wire, connection, header), data,
                             length)) {
        connection->refused_length = length;
        return false;
    }
    commit(connection, header);
    return true;
}

bool smipc_ucx_try_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                        const smipc_buffer_t *buffer, size_t position, size_t length)
{
    connection_t *connection = endpoint->state;

    if (connection == NULL || connection->ep == NULL || connection->error != NULL ||
        smipc_list_has_items(&connection->waiting) || !is_plain(buffer)) {
        return false;
    }
    return length <= SMIPC_UCX_JOINED_MAX && has_last_prefix(connection, header)
               ? try_send_joined(connection, header, address_of(buffer, position), length)
               : try_send_apart(connection, header, address_of(buffer, position), length);
}

/* UCX does not say how much it can send at once. But if it has refused a message and then sent it
 * the long way without delay, it was not for lack of room. */
static void learn_limit(connection_t *connection, size_t length, bool was_sent_at_once)
{
    if (was_sent_at_once && length == connection->refused_length && length > SURELY_SHORT) {
        connection->endpoint->immediate_limit =
            smipc_min(connection->endpoint->immediate_limit, length - 1);
    }
    connection->refused_length = 0;
}

/* Returns whether it is over. */
static bool post(operation_t *operation)
{
    static const smipc_ucp_protocol_t protocols[] = {
        [SMIPC_SEND_EAGER] = SMIPC_UCP_EAGER,
        [SMIPC_SEND_ANY] = SMIPC_UCP_EITHER,
        [SMIPC_SEND_RNDV] = SMIPC_UCP_RENDEZVOUS,
    };
    const connection_t *connection = operation->connection;
    const smipc_payload_t *payload = &operation->payload;
    const smipc_buffer_t *buffer = payload->buffer;

    if (connection->ep == NULL || connection->error != NULL) {
        conclude(operation, SMIPC_PEER_FAILED);
        return true;
    }

    const bool is_packed = operation->packed != NULL;
    const bool on_device = !is_packed && buffer != NULL && buffer->on_device;
    const bool has_context = on_device && entrust(operation, &buffer->memory);
    void *ep = payload->mode == SMIPC_SEND_RNDV && connection->gpu_ep != NULL ? connection->gpu_ep
                                                                              : connection->ep;
    const bool is_over =
        smipc_ucp->send(ep, &operation->wire, operation->wire_size,
                        is_packed ? smipc_segment_at(operation->packed->address)
                                  : address_of(buffer, payload->position),
                        payload->length, on_device, protocols[payload->mode], operation);

    if (on_device) {
        leave_context(has_context);
    }
    return is_over;
}

/* None overtakes another. Its request could complete, and its owner leave MPI, while the receiver
 * cannot take it for want of the earlier one. */
void smipc_ucx_send_waiting(connection_t *connection)
{
    while (smipc_list_has_items(&connection->waiting) && smipc_ucx_connection_open(connection) &&
           !ucs_list_head(&connection->waiting, operation_t, link)->is_packing) {
        post(ucs_list_extract_head(&connection->waiting, operation_t, link));
    }
}

/* After a failure the data goes all the same, since the receiver accounts for its length. */
static void packed(smipc_gpu_copy_t *copy)
{
    operation_t *operation = copy->user_data;

    packing_count--;
    operation->is_packing = false;
    operation->pack_status = copy->status;
    if (copy->status != SMIPC_OK) {
        operation->wire.header[offsetof(smipc_header_t, flags)] |= SMIPC_FAILED;
    }
    smipc_ucx_send_waiting(operation->connection);
}

static SMIPC_NOINLINE void pack(operation_t *operation)
{
    const smipc_payload_t *payload = &operation->payload;

    operation->packed = smipc_segment_get_chunk(payload->length);
    if (payload->buffer->on_device) {
        packing_count++;
        operation->is_packing = true;
        ucs_list_add_tail(&unpacked, &operation->device_link);
    } else {
        smipc_buffer_read(payload->buffer, payload->position, payload->length,
                          smipc_segment_at(operation->packed->address));
    }
}

static SMIPC_NOINLINE void submit_copies(void)
{
    while (smipc_list_has_items(&unpacked)) {
        operation_t *operation = ucs_list_head(&unpacked, operation_t, device_link);
        const smipc_payload_t *payload = &operation->payload;

        smipc_list_remove(&operation->device_link);
        operation->copy.length = payload->length;
        operation->copy.done = packed;
        operation->copy.user_data = operation;
        smipc_move_half(&operation->copy, payload->buffer, payload->position,
                        operation->packed->address, SMIPC_TO_SEGMENT);
    }
}

void smipc_ucx_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                    const smipc_payload_t *payload)
{
    connection_t *connection = smipc_ucx_connection_to(endpoint);
    operation_t *operation = begin(connection, payload);

    if (payload->mode == SMIPC_SEND_EAGER && !is_plain(payload->buffer)) {
        pack(operation);
    }
    if (operation->is_packing) {
        /* Its flags are not final, so it can neither borrow a prefix nor lend one. */
        operation->wire_size = compose_whole(&operation->wire, connection, header);
        connection->next_to_send++;
        connection->last_sent = (smipc_ucx_short_t){0};
    } else {
        operation->wire_size = compose(&operation->wire, connection, header);
        commit(connection, header);
    }
    if (connection->ep != NULL && !operation->is_packing &&
        !smipc_list_has_items(&connection->waiting)) {
        learn_limit(connection, payload->length, post(operation));
    } else {
        ucs_list_add_tail(&connection->waiting, &operation->link);
        smipc_ucx_send_waiting(connection);
    }
}

void smipc_ucx_fetch(smipc_endpoint_t *endpoint, void *rndv_data, const smipc_payload_t *payload)
{
    const smipc_buffer_t *buffer = payload->buffer;
    operation_t *operation = begin(endpoint->state, payload);
    const bool on_device = buffer->on_device;
    const bool has_context = on_device && entrust(operation, &buffer->memory);

    smipc_ucp->fetch(rndv_data, address_of(buffer, payload->position), payload->length, on_device,
                     operation);
    if (on_device) {
        leave_context(has_context);
    }
}

/* UCX copies and registers device memory in later steps too, on whichever thread drives it, and
 * before 1.19 in whichever context is current there. */
static SMIPC_NOINLINE int progress_in_context(void)
{
    const bool has_context =
        smipc_gpu_push_context(ucs_list_head(&entrusted, operation_t, device_link)->context);
    const int events = (int)smipc_ucp->progress();

    if (has_context) {
        smipc_gpu_pop_context();
    }
    return events;
}

int smipc_ucx_operations_progress(void)
{
    if (smipc_list_has_items(&unpacked)) {
        submit_copies();
    }
    return smipc_list_has_items(&entrusted) ? progress_in_context() : (int)smipc_ucp->progress();
}

void smipc_ucx_await_packing(void)
{
    submit_copies();
    while (packing_count != 0) {
        smipc_gpu_progress(smipc_now());
    }
}

void smipc_ucx_operations_stop(void)
{
    ucs_list_head_init(&entrusted);
    smipc_map_clear(&known_allocations, NULL);
    smipc_free_list_clear(&operations);
}
