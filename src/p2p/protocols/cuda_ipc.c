/* A rendezvous between device buffers, by CUDA IPC. The end that holds the GPU makes the copy, and
 * the other steps in when that one is outside MPI. */
#include "config.h"

#include "p2p/transfer.h"

enum {
    AWAY_TIME = 30 * SMIPC_US,
    LONGEST_DEFERENCE = 300 * SMIPC_US, /* the ends may disagree about who holds the GPU */
    PARKING_TIME = 20 * SMIPC_MS,       /* the first one registers memory and creates a stream */
};

static bool is_small(const smipc_transfer_t *transfer)
{
    return transfer->length <= smipc_settings.eager_limit;
}

void smipc_direct_device_describe(smipc_transfer_t *transfer, smipc_rndv_descriptor_t *terms)
{
    const bool is_sender = transfer->end == SMIPC_SENDER;

    if (smipc_peer_is_self(transfer->peer) || (smipc_settings.lanes & SMIPC_LANE_IPC) == 0 ||
        (!is_sender &&
         (transfer->is_copying || !transfer->theirs.on_device || transfer->theirs.will_park))) {
        return;
    }

    const size_t uses =
        smipc_gpu_export(&transfer->request->buffer, transfer->peer->local_rank, &terms->region);
    const bool is_fresh = is_small(transfer) && uses < smipc_settings.ipc_min_uses;

    /* A sender offers even a fresh allocation, in case it leaves MPI before parking the data. */
    terms->has_region = uses != 0 && (is_sender || !is_fresh);
    terms->will_park = is_sender && (is_fresh || transfer->peer->receives_on_host);
    transfer->has_offered_region = terms->has_region;
}

bool smipc_direct_device_is_possible(const smipc_transfer_t *transfer)
{
    return smipc_peer_is_self(transfer->peer)
               ? transfer->end == SMIPC_RECEIVER && transfer->theirs.on_device
               : transfer->theirs.has_region;
}

static bool should_claim(smipc_transfer_t *transfer, bool *is_takeover)
{
    const smipc_gpu_context_t *context = transfer->request->buffer.memory.context;
    const smipc_region_t *region = &transfer->theirs.region;
    const int other = transfer->peer->local_rank;
    const bool is_sender = transfer->end == SMIPC_SENDER;

    if (smipc_peer_is_self(transfer->peer)) {
        return true;
    }
    if (transfer->theirs.will_park && !smipc_gpu_is_mapped(context, other, region)) {
        return smipc_gpu_is_away(other, PARKING_TIME);
    }
    if (atomic_load(&transfer->slot->unable) != 0 ||
        is_sender ==
            smipc_gpu_is_owned_by(context, region->gpu, is_sender ? smipc_segment.self : other)) {
        return true;
    }
    const uint64_t now = smipc_gpu_clock();

    if (transfer->since == 0) {
        transfer->since = now;
    }
    *is_takeover = smipc_gpu_is_away(other, AWAY_TIME) || now > transfer->since + LONGEST_DEFERENCE;
    return *is_takeover;
}

static bool map_other_end(smipc_transfer_t *transfer)
{
    smipc_gpu_context_t *context = transfer->request->buffer.memory.context;

    if (smipc_peer_is_self(transfer->peer)) {
        const smipc_transfer_t *send =
            (const smipc_transfer_t *)(uintptr_t)transfer->theirs.transfer;

        return smipc_gpu_map_own(context, &send->request->buffer, &transfer->mapping);
    }
    return smipc_gpu_map(context, transfer->peer->local_rank, &transfer->theirs.region,
                         &transfer->mapping);
}

static void copied(smipc_gpu_copy_t *copy)
{
    smipc_transfer_t *transfer = copy->owner;

    smipc_gpu_unmap(&transfer->mapping);
    atomic_store_explicit(&transfer->slot->state,
                          copy->status == SMIPC_OK ? SMIPC_SLOT_DONE : SMIPC_SLOT_FAILED,
                          memory_order_release);
    smipc_transfer_finish(transfer, copy->status);
}

bool smipc_direct_device_step(smipc_transfer_t *transfer)
{
    smipc_slot_t *slot = transfer->slot;
    smipc_gpu_copy_t *copy = &transfer->copy;
    const bool push = transfer->end == SMIPC_SENDER;
    bool is_takeover = false;

    if (!should_claim(transfer, &is_takeover)) {
        return false;
    }
    /* Without the claim, the other end could finish and free its buffer while it is being mapped.
     */
    if (!smipc_slot_leave_open(slot, SMIPC_SLOT_CLAIMED)) {
        return true;
    }
    if (!map_other_end(transfer)) {
        atomic_fetch_or(&slot->unable, transfer->end);
        atomic_store(&slot->state, SMIPC_SLOT_OPEN);
        return true;
    }
    transfer->is_copying = true;
    copy->length = transfer->length;
    copy->done = copied;
    copy->owner = transfer;
    smipc_gpu_copy_mapped(copy, &transfer->request->buffer, 0, &transfer->mapping, push);

    /* The copy is launched before this rank leaves MPI, and the other end learns of its end from
     * the GPU. With the cache off it must wait for the mapping to be closed as well. */
    if (copy->status == SMIPC_OK && smipc_settings.ipc_cache) {
        slot->flag = copy->flag;
        slot->sequence = copy->sequence;
        atomic_store_explicit(&slot->state, SMIPC_SLOT_LAUNCHED, memory_order_release);
    }
    if (!smipc_peer_is_self(transfer->peer)) {
        ++*(push ? &smipc_counters.ipc_pushes : &smipc_counters.ipc_pulls);
        smipc_counters.ipc_takeovers += is_takeover ? 1 : 0;
        smipc_gpu_note_copy(transfer->mapping.context, transfer->peer->local_rank,
                            push && !is_takeover && !transfer->mapping.on_other_gpu &&
                                atomic_load(&slot->unable) == 0);
    }
    return true;
}
