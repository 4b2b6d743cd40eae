#include "config.h"

#include "p2p/delivery.h"

#include "shm/single_copy.h"
#include "lane/ucx.h"

typedef struct delivery {
    smipc_request_t *request;
    size_t position;
    smipc_chunk_t *chunk; /* the data is in this process's chunk, ... */
    smipc_peer_t *lender; /* ... or in memory that this peer wants back */
    uint64_t cookie;
    smipc_mapping_t mapping;
    smipc_gpu_copy_t copy;
} delivery_t;

static void finish(delivery_t *delivery, smipc_status_t status)
{
    smipc_pool_put(delivery->chunk);
    smipc_gpu_unmap(&delivery->mapping);
    if (delivery->lender != NULL) {
        smipc_peer_notify(delivery->lender, SMIPC_RELEASE, 0, delivery->cookie);
    }
    smipc_request_release(delivery->request, status);
    free(delivery);
}

static void copied(smipc_gpu_copy_t *copy)
{
    finish(copy->owner, copy->status);
}

static delivery_t *begin(smipc_request_t *request, size_t position, size_t length)
{
    delivery_t *delivery = smipc_allocate(sizeof(*delivery));

    *delivery = (delivery_t){
        .request = request,
        .position = position,
        .copy = {.length = length, .done = copied, .owner = delivery},
    };
    smipc_request_hold(request);
    return delivery;
}

static void unstage(delivery_t *delivery, uint64_t offset)
{
    const smipc_buffer_t *buffer = &delivery->request->buffer;

    if (buffer->on_device) {
        smipc_gpu_copy_from_host(&delivery->copy, buffer, delivery->position, offset);
    } else {
        smipc_buffer_write(buffer, delivery->position, delivery->copy.length,
                           smipc_segment_at(offset));
        finish(delivery, SMIPC_OK);
    }
}

void smipc_deliver_bytes(smipc_request_t *request, size_t position, size_t length,
                         const void *bytes)
{
    if (length == 0) {
        return;
    }
    if (!request->buffer.on_device) {
        smipc_buffer_write(&request->buffer, position, length, bytes);
        return;
    }

    delivery_t *delivery = begin(request, position, length);

    delivery->chunk = smipc_segment_get_chunk(length);
    memcpy(smipc_segment_at(delivery->chunk->address), bytes, length);
    unstage(delivery, delivery->chunk->address);
}

static void fetched(void *owner, smipc_status_t status)
{
    delivery_t *delivery = owner;

    if (status == SMIPC_OK) {
        unstage(delivery, delivery->chunk->address);
    } else {
        finish(delivery, status);
    }
}

static void fetch(smipc_request_t *request, const smipc_fragment_t *fragment,
                  const smipc_arrival_t *arrival)
{
    smipc_ucx_data_t data = {request->buffer.origin + fragment->position, fragment->length,
                             .request = request};

    if (request->buffer.on_device || request->buffer.layout != NULL) {
        delivery_t *delivery = begin(request, fragment->position, fragment->length);

        delivery->chunk = smipc_segment_get_chunk(fragment->length);
        data.address = (uintptr_t)smipc_segment_at(delivery->chunk->address);
        data.done = fetched;
        data.owner = delivery;
    }
    smipc_ucx_fetch(arrival->peer, arrival->attachment, &data);
}

static bool borrow(smipc_request_t *request, const smipc_fragment_t *fragment, smipc_peer_t *lender)
{
    smipc_chunk_t *chunk = smipc_segment_get_chunk(fragment->length);
    const bool is_read =
        smipc_peer_allows_single_copy(lender, false) &&
        smipc_single_copy(lender->local_rank, false, (uintptr_t)smipc_segment_at(chunk->address),
                          fragment->offset, fragment->length);

    smipc_peer_notify(lender, SMIPC_RELEASE, is_read ? 0 : SMIPC_FAILED, fragment->cookie);
    if (!is_read) {
        smipc_pool_put(chunk);
        return false;
    }

    delivery_t *delivery = begin(request, fragment->position, fragment->length);

    delivery->chunk = chunk;
    unstage(delivery, chunk->address);
    return true;
}

bool smipc_deliver_fragment(smipc_request_t *request, const smipc_arrival_t *arrival)
{
    const smipc_fragment_t *fragment = (const smipc_fragment_t *)arrival->header;
    smipc_mapping_t mapping = {0};

    if (arrival->attachment != NULL) {
        fetch(request, fragment, arrival);
        return true;
    }
    if (fragment->header.type == SMIPC_INLINE) {
        smipc_deliver_bytes(request, fragment->position, fragment->length, arrival->data);
        return true;
    }
    if (fragment->header.type == SMIPC_WRITTEN) {
        return true;
    }
    if (fragment->header.type == SMIPC_LENT) {
        return borrow(request, fragment, arrival->peer);
    }
    if (fragment->header.type == SMIPC_BOUNCED &&
        !smipc_gpu_map(request->buffer.memory.context, arrival->peer->local_rank, &fragment->region,
                       &mapping)) {
        smipc_peer_notify(arrival->peer, SMIPC_RELEASE,
                          SMIPC_FAILED | (mapping.failure_is_passing ? SMIPC_PASSING : 0),
                          fragment->cookie);
        return false;
    }

    delivery_t *delivery = begin(request, fragment->position, fragment->length);

    delivery->lender = arrival->peer;
    delivery->cookie = fragment->cookie;
    delivery->mapping = mapping;
    if (fragment->header.type == SMIPC_BOUNCED) {
        smipc_gpu_copy_mapped(&delivery->copy, &request->buffer, fragment->position, &mapping,
                              false);
    } else {
        unstage(delivery, fragment->offset);
    }
    return true;
}
