#include "config.h"

#include "p2p/delivery.h"

#include "gpu/move.h"
#include "p2p/fragment.h"
#include "shm/segment.h"

void smipc_delivery_end(smipc_delivery_t *delivery, smipc_status_t status)
{
    smipc_pool_put(delivery->chunk);
    smipc_gpu_unmap(&delivery->mapping);
    if (delivery->sender != NULL) {
        smipc_fragment_release(delivery->sender, delivery->cookie, 0);
    }
    smipc_request_release(delivery->request, status);
    free(delivery);
}

static void copied(smipc_gpu_copy_t *copy)
{
    smipc_delivery_end(copy->user_data, copy->status);
}

smipc_delivery_t *smipc_delivery_begin(smipc_request_t *request, size_t position, size_t length)
{
    smipc_delivery_t *delivery = smipc_allocate(sizeof(*delivery));

    *delivery = (smipc_delivery_t){
        .request = request,
        .position = position,
        .copy = {.length = length, .done = copied, .user_data = delivery},
    };
    smipc_request_hold(request);
    return delivery;
}

void smipc_delivery_from_segment(smipc_delivery_t *delivery, uint64_t offset)
{
    if (smipc_move_half(&delivery->copy, &delivery->request->buffer, delivery->position, offset,
                        SMIPC_FROM_SEGMENT)) {
        smipc_delivery_end(delivery, SMIPC_OK);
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

    smipc_delivery_t *delivery = smipc_delivery_begin(request, position, length);

    delivery->chunk = smipc_segment_get_chunk(length);
    memcpy(smipc_segment_at(delivery->chunk->address), bytes, length);
    smipc_delivery_from_segment(delivery, delivery->chunk->address);
}
