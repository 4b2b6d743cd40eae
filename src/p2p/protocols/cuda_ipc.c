/* From device buffer to device buffer, by CUDA IPC. The end that the link favours, that owns the
 * GPU, or that has a kernel waiting, makes the copy. The other steps in when that one is outside
 * MPI. */
#include "config.h"

#include "gpu/copy.h"
#include "gpu/gpu.h"
#include "gpu/ipc.h"
#include "p2p/copier.h"
#include "p2p/protocols/cuda_ipc_pull.h"
#include "p2p/transfer.h"
#include "shm/segment.h"
#include "util/tuning.h"

typedef struct state {
    uint64_t deferring_since; /* to the other end; 0 at first */
    smipc_mapping_t mapping;
    smipc_gpu_copy_t copy;
} state_t;

SMIPC_PROTOCOL_STATE(state_t)

enum {
    KNOWN_EXPORTS = 256,
    RANK_SPACING = 37 /* among them, since the ids of a program's buffers are often consecutive */
};

/* A cudaMalloc allocation that a peer has been offered so often that it is no longer fresh. The
 * driver has just named a buffer's id, and ids never repeat, so an entry that has it is current. */
typedef struct known_export {
    uint64_t buffer_id;
    const smipc_peer_t *peer;
    uint64_t gpu;
    smipc_allocation_key_t key;
} known_export_t;

static known_export_t known_exports[KNOWN_EXPORTS];

static known_export_t *place_of(const smipc_transfer_t *transfer)
{
    return &known_exports[(transfer->request->buffer.memory.id +
                           (uint64_t)transfer->peer->endpoint.local_rank * RANK_SPACING) %
                          KNOWN_EXPORTS];
}

static bool is_mapped_whole(const smipc_buffer_t *buffer)
{
    return buffer->layout == NULL && buffer->memory.sharing == SMIPC_SHARED_BY_HANDLE;
}

static SMIPC_NOINLINE void describe_anew(smipc_transfer_t *transfer,
                                         smipc_rndv_descriptor_t *descriptor)
{
    const smipc_buffer_t *buffer = &transfer->request->buffer;
    const bool is_sender = transfer->end == SMIPC_SENDER;
    smipc_region_t *region = &descriptor->region;
    const size_t uses = smipc_gpu_export(buffer, transfer->peer->endpoint.local_rank, region);
    const bool is_fresh = smipc_is_fresh(transfer->length, uses);

    /* A sender offers even a fresh allocation, in case it leaves MPI before the eager copy. */
    if (smipc_is_worth_mapping(buffer, uses) && (is_sender || !is_fresh)) {
        descriptor->flags |= SMIPC_HAS_REGION | SMIPC_GRANTS_ACCESS;
    }
    if (is_sender && is_fresh) {
        descriptor->flags |= SMIPC_EAGER_FOLLOWS; /* a wish; device_eager.c has the last word */
    }
    if (uses >= smipc_settings.ipc_min_uses && is_mapped_whole(buffer)) {
        *place_of(transfer) =
            (known_export_t){buffer->memory.id, transfer->peer, region->gpu, region->data};
    }
}

static void describe(smipc_transfer_t *transfer, smipc_rndv_descriptor_t *descriptor)
{
    const smipc_buffer_t *buffer = &transfer->request->buffer;
    const bool may_be_reached =
        transfer->end == SMIPC_SENDER ||
        (transfer->stage == SMIPC_TRANSFER_OPEN &&
         (transfer->theirs.flags & (SMIPC_ON_DEVICE | SMIPC_EAGER_FOLLOWS)) == SMIPC_ON_DEVICE);

    if (!buffer->on_device || !may_be_reached) {
        return;
    }

    const known_export_t *known = place_of(transfer);
    smipc_region_t *region = &descriptor->region;

    if (known->buffer_id == buffer->memory.id && known->peer == transfer->peer &&
        is_mapped_whole(buffer)) {
        region->gpu = known->gpu;
        region->data = known->key;
        region->origin = buffer->origin;
        region->shape.levels = region->shape.roots = 0;
        region->shape.first_root = 0;
        descriptor->flags |= SMIPC_HAS_REGION | SMIPC_GRANTS_ACCESS | SMIPC_MAPPED_WHOLE;
        smipc_counters.export_hits++;
    } else if (smipc_peer_allows_ipc(transfer->peer)) {
        describe_anew(transfer, descriptor);
    }
}

static bool applies(const smipc_transfer_t *transfer)
{
    if (!transfer->request->buffer.on_device) {
        return false;
    }
    return smipc_peer_is_self(transfer->peer)
               ? transfer->end == SMIPC_RECEIVER && (transfer->theirs.flags & SMIPC_ON_DEVICE) != 0
               : (transfer->theirs.flags & SMIPC_HAS_REGION) != 0;
}

static bool should_claim(smipc_transfer_t *transfer, bool *is_takeover)
{
    const smipc_gpu_context_t *context = transfer->request->buffer.memory.context;
    const smipc_region_t *region = &transfer->theirs.region;
    const int other = transfer->peer->endpoint.local_rank;
    state_t *state = state_of(transfer);

    if (smipc_peer_is_self(transfer->peer)) {
        return true;
    }
    if ((transfer->theirs.flags & SMIPC_EAGER_FOLLOWS) != 0 &&
        !smipc_gpu_is_mapped(context, other, region)) {
        return smipc_gpu_is_away(other, smipc_tuning.device_eager_timeout);
    }
    if (atomic_load(&transfer->slot->unable) != 0 ||
        smipc_is_preferred_copier(&transfer->request->buffer, region, transfer->length, other,
                                  transfer->end == SMIPC_SENDER)) {
        return true;
    }

    const uint64_t now = smipc_gpu_clock();

    if (state->deferring_since == 0) {
        state->deferring_since = now;
    }
    *is_takeover = smipc_gpu_is_away(other, smipc_tuning.away_time) ||
                   now > state->deferring_since + smipc_tuning.ipc_owner_timeout;
    return *is_takeover;
}

static smipc_map_result_t map_other_end(const smipc_transfer_t *transfer, smipc_mapping_t *mapping)
{
    smipc_gpu_context_t *context = transfer->request->buffer.memory.context;

    if (smipc_peer_is_self(transfer->peer)) {
        const smipc_transfer_t *send =
            (const smipc_transfer_t *)(uintptr_t)transfer->theirs.transfer;

        return smipc_gpu_map_own(context, &send->request->buffer, mapping) ? SMIPC_MAPPED
                                                                           : SMIPC_MAP_REFUSED;
    }
    return smipc_gpu_map(context, transfer->peer->endpoint.local_rank, &transfer->theirs.region,
                         mapping);
}

static void copied(smipc_gpu_copy_t *copy)
{
    smipc_transfer_t *transfer = copy->user_data;

    smipc_gpu_unmap(&state_of(transfer)->mapping);
    if (copy->status != SMIPC_OK || !smipc_settings.ipc_cache) {
        smipc_slot_advance(transfer->slot,
                           copy->status == SMIPC_OK ? SMIPC_SLOT_DONE : SMIPC_SLOT_FAILED,
                           SMIPC_PATH_IPC);
    }
    smipc_transfer_finish(transfer, copy->status);
}

static ssize_t step(smipc_transfer_t *transfer)
{
    smipc_slot_t *slot = transfer->slot;
    smipc_mapping_t *mapping = &state_of(transfer)->mapping;
    smipc_gpu_copy_t *copy = &state_of(transfer)->copy;
    const bool push = transfer->end == SMIPC_SENDER;
    bool is_takeover = false;

    if (!should_claim(transfer, &is_takeover)) {
        return SMIPC_STEP_WAITING;
    }
    /* Without the claim, the other end could finish and free its buffer while that is mapped. */
    if (!smipc_slot_leave_open(slot, SMIPC_SLOT_CLAIMED, SMIPC_PATH_IPC)) {
        return SMIPC_STEP_TAKEN;
    }

    const smipc_map_result_t result = map_other_end(transfer, mapping);

    if (result != SMIPC_MAPPED) {
        smipc_slot_advance(slot, SMIPC_SLOT_OPEN, SMIPC_PATH_IPC);
        return result == SMIPC_MAP_PENDING ? SMIPC_STEP_WAITING : SMIPC_STEP_DECLINED;
    }
    transfer->stage = SMIPC_TRANSFER_COPYING;
    copy->length = transfer->length;
    copy->done = copied;
    copy->user_data = transfer;
    smipc_gpu_copy_mapped(copy, &transfer->request->buffer, 0, mapping, push);

    /* The copy is launched before this rank leaves MPI, and the other end learns of its end from
     * the GPU. With the cache off it must wait for the mapping to be closed as well. */
    if (copy->status == SMIPC_OK && smipc_settings.ipc_cache) {
        slot->flag = copy->flag;
        slot->sequence = copy->sequence;
        if (!push) {
            smipc_transfer_release_slot(transfer);
        }
        smipc_slot_advance(slot, SMIPC_SLOT_LAUNCHED, SMIPC_PATH_IPC);
    }
    if (!smipc_peer_is_self(transfer->peer)) {
        ++*(push ? &smipc_counters.ipc_pushes : &smipc_counters.ipc_pulls);
        smipc_counters.ipc_takeovers += is_takeover ? 1 : 0;
        smipc_gpu_note_copy(mapping->context, transfer->peer->endpoint.local_rank,
                            push && !is_takeover && !mapping->on_other_gpu &&
                                atomic_load(&slot->unable) == 0);
    }
    return SMIPC_STEP_TAKEN;
}

/* Claiming before the sender starts to watch the slot saves passing it to and fro. But a claim must
 * not leave MPI unlaunched. */
static ssize_t take_rts(smipc_transfer_t *transfer, bool is_in_progress)
{
    return is_in_progress ? step(transfer) : SMIPC_STEP_WAITING;
}

static void stop(void)
{
    memset(known_exports, 0, sizeof(known_exports));
    smipc_cuda_ipc_drop_pulls();
}

const smipc_protocol_t smipc_protocol_cuda_ipc = {
    .name = "cuda_ipc",
    .kind = SMIPC_PROTOCOL_DIRECT,
    .path = SMIPC_PATH_IPC,
    .applies = applies,
    .step = step,
    .describe = describe,
    .take_rts = take_rts,
    .take_at_once = smipc_cuda_ipc_pull,
    .stop = stop,
};
