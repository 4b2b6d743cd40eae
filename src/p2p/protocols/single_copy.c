/* A rendezvous between contiguous host buffers. Both ends claim pieces until none is left, so two
 * cores copy when both ranks are inside MPI, and either can finish alone. */
#include "config.h"

#include "p2p/transfer.h"
#include "shm/single_copy.h"

enum {
    SMALLEST_PIECE = 16 * SMIPC_KIB,
    LARGEST_PIECE = 512 * SMIPC_KIB
};

bool smipc_direct_host_is_possible(smipc_transfer_t *transfer)
{
    const bool write = transfer->end == SMIPC_SENDER;

    return transfer->theirs.host_address != 0 && transfer->request->buffer.layout == NULL &&
           (smipc_peer_is_self(transfer->peer)
                ? !write
                : smipc_peer_allows_single_copy(transfer->peer, write));
}

size_t smipc_direct_host_step(smipc_transfer_t *transfer)
{
    smipc_slot_t *slot = transfer->slot;
    const size_t half = smipc_round_up(smipc_divide_up(transfer->length, 2), SMIPC_CACHE_LINE);
    const size_t piece = smipc_min(smipc_max(half, SMALLEST_PIECE), LARGEST_PIECE);

    if (atomic_load_explicit(&slot->claimed_bytes, memory_order_relaxed) >= transfer->length) {
        return 0;
    }

    const size_t position = atomic_fetch_add(&slot->claimed_bytes, piece);

    if (position >= transfer->length) {
        return 0;
    }

    const size_t length = smipc_min(piece, transfer->length - position);

    if (!smipc_single_copy(transfer->peer->local_rank, transfer->end == SMIPC_SENDER,
                           transfer->request->buffer.origin + position,
                           transfer->theirs.host_address + position, length)) {
        /* Some mappings are beyond the kernel's reach. The whole message is streamed instead. */
        atomic_fetch_or(&slot->unable, SMIPC_BOTH_ENDS);
    } else if (atomic_fetch_add(&slot->copied_bytes, length) + length == transfer->length) {
        atomic_store_explicit(&slot->state, SMIPC_SLOT_DONE, memory_order_release);
        smipc_transfer_finish(transfer, SMIPC_OK);
    }
    return length;
}
