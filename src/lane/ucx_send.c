#include "config.h"

#include "lane/ucx_send.h"

#include "gpu/copy.h"
#include "gpu/gpu.h"
#include "gpu/move.h"
#include "gpu/rdma.h"
#include "lane/ucx_compose.h"
#include "lane/ucx_direct.h"
#include "shm/segment.h"
#include "util/free_list.h"

typedef smipc_ucx_connection_t connection_t;

enum {
    SURELY_SHORT = 64 /* bytes that any transport takes at once, if it has room */
};

typedef struct operation {
    ucs_list_link_t link;        /* among its connection's waiting */
    ucs_list_link_t device_link; /* among the unpacked or the entrusted; else a ring of one */
    connection_t *connection;
    smipc_payload_t payload;
    smipc_gpu_context_t *context; /* NULL unless it is entrusted */
    smipc_chunk_t *packed;        /* eager data that UCX cannot read where it is */
    smipc_status_t pack_status;
    bool is_packing;
    bool is_fetch;
    size_t wire_size;
    smipc_ucx_wire_t wire;
    smipc_gpu_copy_t copy;
} operation_t;

static UCS_LIST_HEAD(unpacked);  /* their copies wait for a progress call, to share a launch */
static UCS_LIST_HEAD(entrusted); /* UCX is moving their device memory */
static UCS_LIST_HEAD(to_retry);  /* connections whose waiting operations may be able to go */
static size_t packing_count;
static smipc_map_t known_allocations; /* a set of buffer ids */
static smipc_free_list_t operations = {.object_size = sizeof(operation_t)};

static operation_t *begin(connection_t *connection, const smipc_payload_t *payload)
{
    operation_t *operation = smipc_free_list_get(&operations);

    ucs_list_head_init(&operation->device_link);
    operation->connection = connection;
    operation->payload = *payload;
    operation->context = NULL;
    operation->packed = NULL;
    operation->pack_status = SMIPC_OK;
    operation->is_packing = operation->is_fetch = false;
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

/* Does it leave device memory to UCX? */
static bool is_on_device(const operation_t *operation)
{
    const smipc_buffer_t *buffer = operation->payload.buffer;

    return operation->packed == NULL && buffer != NULL && buffer->on_device;
}

/* Whatever reads a fetched buffer learns from here that it may, so this is where to flush. */
void smipc_ucx_operation_done(void *argument, const char *error)
{
    operation_t *operation = argument;
    connection_t *connection = operation->connection;
    smipc_status_t status = SMIPC_OK;

    connection->operations_in_ucp -= operation->is_fetch ? 0 : 1;
    if (error != NULL) {
        smipc_ucx_connection_break(connection, error);
        status = SMIPC_PEER_FAILED;
    }
    if (operation->context != NULL && operation->is_fetch) {
        if (status == SMIPC_OK && !smipc_rdma_flush(operation->context)) {
            status = SMIPC_GPU_FAILED;
        }
    } else if (operation->context != NULL && operation->payload.mode == SMIPC_SEND_EAGER) {
        connection->is_held = false;
        smipc_list_add_once(&to_retry, &connection->retry_link);
    }
    conclude(operation, status);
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

/* UCX does not say how much it can send at once. But if it has refused a message and then sent it
 * the long way without delay, it was not for lack of room. */
static void learn_limit(connection_t *connection, size_t length, bool was_sent_at_once)
{
    if (was_sent_at_once && length == connection->refused_length && length > SURELY_SHORT &&
        length >= connection->direct.limit) {
        connection->endpoint->immediate_limit =
            smipc_min(connection->endpoint->immediate_limit, length - 1);
    }
    connection->refused_length = 0;
}

/* On a slow network each piece would cost more than the copy that it saves. */
static SMIPC_NOINLINE void consider_pieces(connection_t *connection)
{
    smipc_uct_name_t name;

    connection->has_considered_pieces = true;
    if (smipc_ucx_is_fast(connection, &name)) {
        connection->endpoint->eager_piece = smipc_tuning.ucx_eager_piece;
    }
}

static void give_to_ucp(operation_t *operation, const void *data)
{
    static const smipc_ucp_protocol_t protocols[] = {
        [SMIPC_SEND_EAGER] = SMIPC_UCP_EAGER,
        [SMIPC_SEND_ANY] = SMIPC_UCP_EITHER,
        [SMIPC_SEND_RNDV] = SMIPC_UCP_RENDEZVOUS,
    };
    connection_t *connection = operation->connection;
    const smipc_send_mode_t mode = operation->payload.mode;
    const size_t length = operation->payload.length;
    const bool on_device = is_on_device(operation);
    const bool has_context = on_device && entrust(operation, &operation->payload.buffer->memory);
    void *ep = (mode == SMIPC_SEND_RNDV || on_device) && connection->gpu_ep != NULL
                   ? connection->gpu_ep
                   : connection->ep;

    if (mode == SMIPC_SEND_EAGER && length <= smipc_tuning.ucx_direct_max) {
        smipc_ucx_direct_note_send(connection);
    } else if (mode == SMIPC_SEND_EAGER && length > smipc_tuning.ucx_eager_piece &&
               !connection->has_considered_pieces) {
        consider_pieces(connection);
    }
    connection->is_held = on_device && mode == SMIPC_SEND_EAGER;
    connection->operations_in_ucp++;
    learn_limit(connection, length,
                smipc_ucp->send(ep, &operation->wire, operation->wire_size, data, length, on_device,
                                protocols[mode], operation));
    if (on_device) {
        leave_context(has_context);
    }
}

/* For the oldest that has yet to go. False if it has found no room, and waits again. */
static bool post(operation_t *operation)
{
    connection_t *connection = operation->connection;
    const smipc_payload_t *payload = &operation->payload;
    const void *data = operation->packed != NULL
                           ? smipc_segment_at(operation->packed->address)
                           : smipc_ucx_address_of(payload->buffer, payload->position);

    if (connection->ep == NULL || connection->error != NULL) {
        conclude(operation, SMIPC_PEER_FAILED);
        return true;
    }
    if (!smipc_ucx_direct_takes(connection, payload->length) || payload->mode == SMIPC_SEND_RNDV ||
        is_on_device(operation)) {
        give_to_ucp(operation, data);
        return true;
    }

    const ucs_status_t status = smipc_ucx_direct_send(connection, &operation->wire,
                                                      operation->wire_size, data, payload->length);

    if (status == UCS_ERR_NO_RESOURCE) {
        ucs_list_add_head(&connection->waiting, &operation->link);
        smipc_list_add_once(&to_retry, &connection->retry_link);
        return false;
    }
    if (status != UCS_OK) {
        smipc_ucx_connection_break(connection, smipc_ucp->error_text(status));
    }
    conclude(operation, status == UCS_OK ? SMIPC_OK : SMIPC_PEER_FAILED);
    return true;
}

/* None overtakes another. Its request could complete, and its owner leave MPI, while the receiver
 * cannot take it for want of the earlier one. */
void smipc_ucx_send_waiting(connection_t *connection)
{
    while (smipc_list_has_items(&connection->waiting) && smipc_ucx_connection_open(connection) &&
           !connection->is_held &&
           !ucs_list_head(&connection->waiting, operation_t, link)->is_packing &&
           post(ucs_list_extract_head(&connection->waiting, operation_t, link))) {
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

static void number_and_send(operation_t *operation, const smipc_header_t *header)
{
    connection_t *connection = operation->connection;

    if (operation->is_packing) {
        /* Its flags are not final, so it can neither borrow a prefix nor lend one. */
        operation->wire_size = smipc_ucx_compose_whole(&operation->wire, connection, header);
        smipc_ucx_take_number(connection);
        connection->last_sent = (smipc_ucx_short_t){0};
    } else {
        operation->wire_size = smipc_ucx_compose(&operation->wire, connection, header);
        smipc_ucx_commit(connection, header);
    }
    if (connection->ep != NULL && !operation->is_packing && smipc_ucx_is_clear(connection)) {
        post(operation);
    } else {
        ucs_list_add_tail(&connection->waiting, &operation->link);
        smipc_ucx_send_waiting(connection);
    }
}

void smipc_ucx_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                    const smipc_payload_t *payload)
{
    operation_t *operation = begin(smipc_ucx_connection_to(endpoint), payload);

    if (payload->mode == SMIPC_SEND_EAGER && !smipc_ucx_is_plain(payload->buffer)) {
        pack(operation);
    }
    number_and_send(operation, header);
}

void smipc_ucx_send_from_device(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                                const smipc_payload_t *payload)
{
    number_and_send(begin(endpoint->state, payload), header);
}

void smipc_ucx_fetch(smipc_endpoint_t *endpoint, void *rndv_data, const smipc_payload_t *payload)
{
    const smipc_buffer_t *buffer = payload->buffer;
    operation_t *operation = begin(endpoint->state, payload);
    const bool on_device = buffer->on_device;
    const bool has_context = on_device && entrust(operation, &buffer->memory);

    operation->is_fetch = true;
    smipc_ucp->fetch(rndv_data, smipc_ucx_address_of(buffer, payload->position), payload->length,
                     on_device, operation);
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

static SMIPC_NOINLINE void retry(void)
{
    ucs_list_link_t due;

    smipc_list_take_all(&due, &to_retry);
    while (smipc_list_has_items(&due)) {
        connection_t *connection = ucs_list_head(&due, connection_t, retry_link);

        smipc_list_remove(&connection->retry_link);
        smipc_ucx_send_waiting(connection);
    }
}

int smipc_ucx_operations_progress(void)
{
    if (smipc_list_has_items(&unpacked)) {
        submit_copies();
    }

    const int events =
        smipc_list_has_items(&entrusted) ? progress_in_context() : (int)smipc_ucp->progress();

    if (smipc_list_has_items(&to_retry)) {
        retry();
    }
    return events;
}

void smipc_ucx_send_all(void)
{
    size_t cursor = 0;

    submit_copies();
    while (packing_count != 0) {
        smipc_gpu_progress(smipc_now());
    }
    for (connection_t *each; (each = smipc_ucx_connection_next(&cursor)) != NULL;) {
        smipc_ucx_direct_shut(each);
        do {
            each->is_held = false;
            smipc_ucx_send_waiting(each);
        } while (each->is_held);
    }
}

void smipc_ucx_operations_stop(void)
{
    ucs_list_head_init(&entrusted);
    ucs_list_head_init(&to_retry);
    smipc_map_clear(&known_allocations, NULL);
    smipc_free_list_clear(&operations);
}
