/* The eager protocol for device memory: the sender copies a small message into the segment and is
 * done. That spares a fresh allocation the opening of its handle, and lets two ranks that both send
 * before they receive go on, as they would with host buffers. The message still starts with an RTS,
 * so that it can go by IPC if its receive comes in time. */
#include "config.h"

#include "gpu/copy.h"
#include "gpu/gdrcopy.h"
#include "gpu/move.h"
#include "p2p/credit.h"
#include "p2p/stall.h"
#include "p2p/transfer.h"
#include "shm/segment.h"
#include "util/streak.h"
#include "util/tuning.h"

typedef struct state {
    ucs_list_link_t link; /* among the due or the waiting; all zero if in neither */
    uint64_t waiting_since;
    bool has_credit;
    smipc_gpu_copy_t copy;
} state_t;

SMIPC_PROTOCOL_STATE(state_t)

extern const smipc_protocol_t smipc_protocol_device_eager;

static UCS_LIST_HEAD(due);
static UCS_LIST_HEAD(waiting); /* for a receive, oldest first */

/* Copies wait for the next progress call, to share a launch, unless the program is wont to compute
 * first. */
static bool computes_after_sending;
static uint64_t last_send_at; /* 0 once a progress call has followed it */
static smipc_streak_t sends;

static ssize_t step(smipc_transfer_t *transfer);

static smipc_transfer_t *transfer_at(ucs_list_link_t *link)
{
    return ucs_container_of(ucs_container_of(link, state_t, link), smipc_transfer_t, state);
}

static void unlink_state(state_t *state)
{
    if (state->link.next != NULL) {
        ucs_list_del(&state->link);
        state->link.next = NULL;
    }
}

static bool applies(const smipc_transfer_t *transfer)
{
    const smipc_buffer_t *buffer = &transfer->request->buffer;

    return transfer->end == SMIPC_SENDER && buffer->on_device &&
           buffer->length <= smipc_settings.eager_limit && smipc_peer_is_intra_node(transfer->peer);
}

static bool take_credit(smipc_transfer_t *transfer)
{
    state_t *state = state_of(transfer);

    if (!state->has_credit && smipc_credit_take(transfer->peer, transfer->request->buffer.length)) {
        state->has_credit = true;
        transfer->stage = SMIPC_TRANSFER_COMMITTED;
    }
    if (!state->has_credit) {
        smipc_stall_announce(transfer->peer);
    }
    return state->has_credit;
}

static void describe(smipc_transfer_t *transfer, smipc_rndv_descriptor_t *descriptor)
{
    const bool has_region = (descriptor->flags & SMIPC_HAS_REGION) != 0;
    const bool is_fresh = has_region && (descriptor->flags & SMIPC_EAGER_FOLLOWS) != 0;
    const bool is_wanted = is_fresh || !has_region || transfer->peer->wants_eager_data;

    descriptor->flags &= ~(uint32_t)SMIPC_EAGER_FOLLOWS;
    if (!applies(transfer)) {
        return;
    }
    smipc_transfer_adopt(transfer, &smipc_protocol_device_eager);

    const bool is_by_cpu =
        smipc_streak_add(&sends) && smipc_gdrcopy_is_quickest(&transfer->request->buffer);

    if ((is_wanted || is_by_cpu) && !smipc_peer_is_self(transfer->peer) && take_credit(transfer)) {
        descriptor->flags |= SMIPC_EAGER_FOLLOWS;
        if (is_fresh || is_by_cpu || computes_after_sending) {
            step(transfer);
        } else {
            ucs_list_add_tail(&due, &state_of(transfer)->link);
        }
        last_send_at = smipc_now();
    } else if (!transfer->is_synchronous) {
        ucs_list_add_tail(&waiting, &state_of(transfer)->link);
    }
}

static void abort_transfer(smipc_transfer_t *transfer)
{
    unlink_state(state_of(transfer));
    if (state_of(transfer)->has_credit) {
        smipc_credit_refund(transfer->peer, transfer->request->buffer.length);
    }
}

static void copied(smipc_gpu_copy_t *copy)
{
    smipc_transfer_t *transfer = copy->user_data;
    const bool succeeded = copy->status == SMIPC_OK;

    transfer->stage = SMIPC_TRANSFER_COMMITTED;
    if (!succeeded) {
        smipc_slot_advance(transfer->slot, SMIPC_SLOT_FAILED, SMIPC_PATH_EAGER);
    }
    state_of(transfer)->has_credit = !succeeded; /* else it is the receiver's to return */
    if (!succeeded || !transfer->is_synchronous) {
        smipc_transfer_finish(transfer, copy->status);
    }
}

static ssize_t step(smipc_transfer_t *transfer)
{
    const smipc_buffer_t *buffer = &transfer->request->buffer;
    smipc_gpu_copy_t *copy = &state_of(transfer)->copy;
    smipc_slot_t *slot = transfer->slot;

    unlink_state(state_of(transfer));
    if (smipc_slot_state(slot) != SMIPC_SLOT_OPEN || !take_credit(transfer) ||
        !smipc_slot_leave_open(slot, SMIPC_SLOT_CLAIMED, SMIPC_PATH_EAGER)) {
        return SMIPC_STEP_DECLINED;
    }
    transfer->stage = SMIPC_TRANSFER_COPYING;
    transfer->eager_chunk = smipc_segment_get_chunk(buffer->length);
    copy->length = buffer->length;
    copy->done = copied;
    copy->user_data = transfer;
    smipc_move_half(copy, buffer, 0, transfer->eager_chunk->address, SMIPC_TO_SEGMENT);

    /* The receiver learns from the GPU that the data is there, so this rank can leave MPI. */
    if (copy->status == SMIPC_OK) {
        slot->eager_data = transfer->eager_chunk->address;
        slot->flag = copy->flag;
        slot->sequence = copy->sequence;
        smipc_slot_advance(slot, SMIPC_SLOT_EAGER, SMIPC_PATH_EAGER);
    }
    return SMIPC_STEP_TAKEN;
}

static int gpu_progress(uint64_t now)
{
    int events = 0;

    smipc_streak_end(&sends);
    if (last_send_at != 0) {
        computes_after_sending = now > last_send_at + smipc_tuning.away_time;
        last_send_at = 0;
    }
    while (smipc_list_has_items(&due)) {
        events += step(transfer_at(due.next)) == SMIPC_STEP_TAKEN;
    }
    /* The wait counts from the first call that could have seen a CTS. */
    for (ucs_list_link_t *link = waiting.prev;
         link != &waiting && state_of(transfer_at(link))->waiting_since == 0; link = link->prev) {
        state_of(transfer_at(link))->waiting_since = now;
    }
    while (smipc_list_has_items(&waiting) &&
           now >= state_of(transfer_at(waiting.next))->waiting_since +
                      smipc_tuning.device_eager_delay) {
        transfer_at(waiting.next)->peer->wants_eager_data = true;
        events += step(transfer_at(waiting.next)) == SMIPC_STEP_TAKEN;
    }
    return events;
}

static void start(void)
{
    computes_after_sending = true;
}

static void stop(void)
{
    ucs_list_head_init(&due);
    ucs_list_head_init(&waiting);
}

const smipc_protocol_t smipc_protocol_device_eager = {
    .name = "device_eager",
    .kind = SMIPC_PROTOCOL_BUFFERED,
    .path = SMIPC_PATH_EAGER,
    .applies = applies,
    .step = step,
    .abort = abort_transfer,
    .describe = describe,
    .start = start,
    .stop = stop,
    .gpu_progress = gpu_progress,
};
