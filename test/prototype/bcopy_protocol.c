/* An example protocol: a host message that neither end can copy directly is packed into the segment
 * in one piece, instead of going through the ring in fragments. */
#include "config.h"

#include "p2p/credit.h"
#include "p2p/transfer.h"
#include "shm/segment.h"

static bool applies(const smipc_transfer_t *transfer)
{
    return !transfer->request->buffer.on_device && transfer->length <= SMIPC_MIB;
}

static ssize_t step(smipc_transfer_t *transfer)
{
    const smipc_buffer_t *buffer = &transfer->request->buffer;
    const size_t length = transfer->length;

    if (!smipc_credit_take(transfer->peer, buffer->length)) {
        return SMIPC_STEP_DECLINED;
    }
    transfer->eager_chunk = smipc_segment_get_chunk(length);
    transfer->slot->eager_data = transfer->eager_chunk->address;
    smipc_buffer_read(buffer, 0, length, smipc_segment_at(transfer->slot->eager_data));
    /* Both ends are unable, so the receiver will not take the slot. */
    smipc_slot_leave_open(transfer->slot, SMIPC_SLOT_EAGER, SMIPC_PATH_EAGER);
    smipc_transfer_finish(transfer, SMIPC_OK);
    return (ssize_t)length;
}

const smipc_protocol_t smipc_protocol_bcopy = {
    .name = "bcopy",
    .kind = SMIPC_PROTOCOL_BUFFERED,
    .path = SMIPC_PATH_EAGER,
    .applies = applies,
    .step = step,
};
