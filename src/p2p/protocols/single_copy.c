/* Between contiguous host buffers. Both ends claim pieces until none is left, so two cores copy
 * when both ranks are inside MPI, and either can finish alone. */
#include "config.h"

#include "p2p/transfer.h"
#include "shm/single_copy.h"
#include "util/tuning.h"

static bool is_contiguous_host(const smipc_buffer_t *buffer)
{
    return !buffer->on_device && buffer->layout == NULL;
}

static void describe(smipc_transfer_t *transfer, smipc_rndv_descriptor_t *descriptor)
{
    if (is_contiguous_host(&transfer->request->buffer) &&
        smipc_peer_is_intra_node(transfer->peer)) {
        descriptor->host_address = transfer->request->buffer.origin;
        descriptor->flags |= SMIPC_GRANTS_ACCESS;
    }
}

static bool applies(const smipc_transfer_t *transfer)
{
    const bool write = transfer->end == SMIPC_SENDER;

    return transfer->theirs.host_address != 0 && is_contiguous_host(&transfer->request->buffer) &&
           (smipc_peer_is_self(transfer->peer)
                ? !write
                : smipc_peer_allows_single_copy(transfer->peer, write));
}

static ssize_t step(smipc_transfer_t *transfer)
{
    smipc_slot_t *slot = transfer->slot;
    const size_t half = smipc_round_up(smipc_divide_up(transfer->length, 2), SMIPC_CACHE_LINE);
    const size_t piece = smipc_min(smipc_max(half, smipc_tuning.single_copy_piece_min),
                                   smipc_tuning.single_copy_piece_max);

    if (atomic_load_explicit(&slot->claimed_bytes, memory_order_relaxed) >= transfer->length) {
        return SMIPC_STEP_WAITING;
    }

    const size_t position = atomic_fetch_add(&slot->claimed_bytes, piece);

    if (position >= transfer->length) {
        return SMIPC_STEP_WAITING;
    }

    const size_t length = smipc_min(piece, transfer->length - position);

    if (!smipc_single_copy(transfer->peer->endpoint.local_rank, transfer->end == SMIPC_SENDER,
                           transfer->request->buffer.origin + position,
                           transfer->theirs.host_address + position, length)) {
        /* Some mappings are beyond the kernel's reach. The whole message is pipelined instead. */
        atomic_fetch_or(&slot->unable, SMIPC_BOTH_ENDS);
    } else if (atomic_fetch_add(&slot->copied_bytes, length) + length == transfer->length) {
        smipc_slot_advance(slot, SMIPC_SLOT_DONE, SMIPC_PATH_SINGLE_COPY);
        smipc_transfer_finish(transfer, SMIPC_OK);
    }
    return (ssize_t)length;
}

const smipc_protocol_t smipc_protocol_single_copy = {
    .name = "single_copy",
    .kind = SMIPC_PROTOCOL_DIRECT,
    .path = SMIPC_PATH_SINGLE_COPY,
    .applies = applies,
    .step = step,
    .describe = describe,
};
