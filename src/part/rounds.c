#include "config.h"

#include "part/rounds.h"

#include "gpu/gpu.h"
#include "gpu/move.h"
#include "part/runs.h"
#include "util/tuning.h"

static smipc_part_slot_t slot_for(const smipc_part_t *part, size_t partition)
{
    const uint64_t round = part->round;

    if (!part->plan.is_send) {
        return (smipc_part_slot_t){.mark = 2 * round, .goal = part->is_active ? 0 : round};
    }

    const bool is_to_come = part->is_active && part->taken_up[partition] != round;
    const uint64_t told = __atomic_load_n(&smipc_part_marks(part)[partition], __ATOMIC_RELAXED);

    return (smipc_part_slot_t){.mark =
                                   is_to_come ? 2 * (round - 1) + SMIPC_MARK_WATCHED : 2 * round,
                               .goal = round,
                               .staged = (told & SMIPC_MARK_STAGED) != 0 ? told / 2 : 0};
}

static bool upload_slots(const smipc_part_t *part)
{
    const size_t count = part->plan.partitions;
    smipc_part_slot_t *slots = smipc_allocate(count * sizeof(*slots));

    for (size_t i = 0; i < count; i++) {
        slots[i] = slot_for(part, i);
    }

    const bool is_done = smipc_gpu_upload(smipc_part_context(part),
                                          part->link->state.origin + smipc_part_slots_end(0), slots,
                                          count * sizeof(*slots));

    free(slots);
    return is_done;
}

static bool upload_start(const smipc_part_t *part)
{
    const size_t count = part->plan.partitions;
    const uint64_t inbox = part->link->peer_state.view.origin + smipc_part_slots_end(part->pieces);
    smipc_word_t *marks = smipc_allocate(count * sizeof(*marks));

    for (size_t i = 0; i < count; i++) {
        marks[i] = 2 * part->round + SMIPC_MARK_WATCHED;
    }

    const bool is_done =
        smipc_gpu_upload(smipc_part_context(part), inbox, marks, count * sizeof(*marks));

    free(marks);
    return is_done;
}

void smipc_round_publish(smipc_part_t *part)
{
    const bool tells_sender = part->is_active && !part->plan.is_send &&
                              smipc_part_is_linked(part) && !part->is_peer_closed;

    if (part->failure == SMIPC_PART_FINE &&
        ((part->staging != NULL && !upload_slots(part)) || (tells_sender && !upload_start(part)))) {
        smipc_part_fail(part, SMIPC_PART_GPU_FAILED);
    }
}

/* Kernels and streams may have made rounds of their own since the host's last. */
static void catch_up(smipc_part_t *part)
{
    smipc_buffer_t first_slot = part->link->state;
    uint64_t mark = 0;

    first_slot.origin += smipc_part_slots_end(0) + offsetof(smipc_part_slot_t, mark);
    first_slot.length = sizeof(mark);
    smipc_gpu_enter();
    smipc_part_fail_with(part, smipc_buffer_read_all(&first_slot, &mark));
    part->round = smipc_max(part->round, mark / 2);
    smipc_runs_advance(part);
}

static void bind_buffer(smipc_part_t *part)
{
    if (part->plan.buffer.on_device) {
        smipc_gpu_bind(&part->plan.buffer);
    }
    smipc_part_fail_with(part, part->plan.buffer.status);
}

void smipc_round_start(smipc_part_t *part, const smipc_buffer_t *buffer)
{
    if (part->peer != NULL && part->failure == SMIPC_PART_FINE) {
        /* Memory that kernels work on has to stay what it was. */
        if (part->board == NULL) {
            part->plan.buffer = *buffer;
        } else {
            part->plan.buffer.memory.is_ordered = buffer->memory.is_ordered;
        }
        bind_buffer(part);
    }
    if (part->staging != NULL && part->failure == SMIPC_PART_FINE) {
        catch_up(part);
    }
    part->round++;
    part->is_active = true;
    part->unfinished = 0;
    part->ready_count = 0;
    smipc_round_publish(part);
    smipc_part_mark_busy(part);
}

/* A burst of calls makes few messages. What is held back goes with the next progress. */
static bool is_time_to_send(smipc_part_t *part)
{
    if (part->ready_count == part->pieces) {
        return true;
    }
    if (smipc_runs_are_running(part)) {
        return false;
    }

    const uint64_t now = smipc_now();

    if (now < part->burst_end) {
        return false;
    }
    part->burst_end = now + smipc_tuning.part_burst;
    return true;
}

bool smipc_round_make_ready(smipc_part_t *part, smipc_part_range_t partitions)
{
    for (size_t piece = partitions.first; piece < partitions.end; piece++) {
        if (part->taken_up[piece] == part->round) {
            return false;
        }
    }
    for (size_t piece = partitions.first; piece < partitions.end; piece++) {
        part->taken_up[piece] = part->round;
    }
    part->ready_count += partitions.end - partitions.first;
    if (part->peer == NULL) {
        return true;
    }
    bind_buffer(part); /* which orders the copies behind the program's plain ones */
    smipc_runs_add(part, partitions);
    if (is_time_to_send(part)) {
        smipc_runs_advance(part);
        if (part->plan.buffer.on_device) {
            smipc_gpu_launch(smipc_gpu_clock());
        }
    }
    return true;
}

bool smipc_round_has_arrived(smipc_part_t *part, size_t partition)
{
    if (!part->is_active || part->peer == NULL || smipc_part_failure(part) != SMIPC_PART_FINE) {
        return true;
    }
    if (!part->is_matched) {
        return false;
    }

    smipc_part_range_t pieces = smipc_part_overlap(partition, part->plan.partitions, part->pieces);

    while (pieces.first < pieces.end && smipc_part_is_finished(part, pieces.first)) {
        pieces.first++;
    }
    return pieces.first == pieces.end;
}

static bool is_over(smipc_part_t *part)
{
    if (smipc_part_failure(part) != SMIPC_PART_FINE) {
        return !smipc_runs_are_running(part);
    }
    if (part->peer == NULL || !part->is_matched) {
        return part->peer == NULL;
    }
    while (part->unfinished < part->pieces && smipc_part_is_finished(part, part->unfinished)) {
        part->unfinished++;
    }
    return part->unfinished == part->pieces;
}

bool smipc_round_try_to_end(smipc_part_t *part)
{
    if (!is_over(part)) {
        return false;
    }
    /* A send to nobody is over at once, and still takes its MPI_Pready calls. */
    part->is_active = part->peer == NULL;
    if (part->ready_count != 0) {
        smipc_round_publish(part); /* the kernels have not counted what the host has sent */
    }
    return true;
}
