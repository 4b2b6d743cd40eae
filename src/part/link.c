#include "config.h"

#include "part/link.h"

#include "gpu/gpu.h"
#include "gpu/copy.h"
#include "gpu/stream.h"
#include "part/memory.h"
#include "part/rounds.h"
#include "shm/segment.h"
#include "stream/watchdog.h"
#include "util/background.h"
#include "util/tuning.h"

typedef smipc_part_link_t link_t;
typedef smipc_part_offer_t offer_t;

_Static_assert(sizeof(offer_t) <= SMIPC_LARGEST_HEADER, "lanes take it");
_Static_assert(sizeof(smipc_part_head_t) +
                       SMIPC_DEVICE_PARTITIONS * (sizeof(smipc_part_slot_t) + sizeof(uint64_t)) <=
                   SMIPC_GPU_PAGE,
               "a request's state fits a chunk");

static link_t *link_of(smipc_part_t *part)
{
    if (part->link == NULL) {
        part->link = smipc_allocate_zeroed(sizeof(*part->link));
    }
    return part->link;
}

const char *smipc_link_objection(const smipc_part_t *part)
{
    const smipc_buffer_t *buffer = &part->plan.buffer;

    if (part->peer == NULL) {
        return NULL;
    }
    if (!buffer->on_device) {
        return "the request's buffer must be in GPU memory, and not empty";
    }
    if (buffer->layout != NULL && !smipc_shape_is_rows(&buffer->shape)) {
        return "the request's buffer must be contiguous, or blocks of one size and stride";
    }
    return smipc_max(part->plan.partitions, part->pieces) > SMIPC_DEVICE_PARTITIONS
               ? "kernels take 32768 partitions at most, at either end"
               : NULL;
}

/* A sender that has heard nothing of the receiver's partitions never reads its inbox. */
static bool allocate_state(smipc_part_t *part)
{
    link_t *link = part->link;
    const size_t board_size =
        sizeof(*part->board) + (part->pieces + part->plan.partitions) * sizeof(smipc_word_t);

    if (part->board != NULL) {
        return true;
    }
    link->peer_partitions = part->pieces;
    if (part->plan.is_send && link->has_peer_offer) {
        link->peer_partitions = smipc_min(link->peer_offer.partitions, SMIPC_DEVICE_PARTITIONS);
    }

    const size_t size =
        smipc_part_slots_end(part->plan.partitions) + link->peer_partitions * sizeof(smipc_word_t);
    void *zeros = smipc_allocate_zeroed(size);
    smipc_chunk_t *chunk = smipc_part_memory_get(smipc_part_context(part), size, &link->state);
    const bool is_allocated =
        chunk != NULL && smipc_gpu_upload(smipc_part_context(part), chunk->address, zeros, size);

    free(zeros);
    if (!is_allocated) {
        smipc_pool_put(chunk);
        return false;
    }
    link->state_chunk = chunk;
    link->board_chunk = smipc_segment_get_chunk(board_size);
    part->board = memset(smipc_segment_at(link->board_chunk->address), 0, board_size);
    return true;
}

static bool describe(const smipc_part_t *part, const smipc_buffer_t *buffer, smipc_region_t *region)
{
    if (smipc_peer_is_self(part->peer)) {
        *region = (smipc_region_t){.origin = buffer->origin, .shape = buffer->shape};
        return true;
    }
    return smipc_gpu_export(buffer, part->peer->endpoint.local_rank, region) != 0;
}

static void send_offer(smipc_part_t *part, bool may_use_gpu)
{
    link_t *link = part->link;
    offer_t offer = {.partitions = part->plan.partitions};

    link->has_offered = true;
    link->is_exposed = may_use_gpu && part->failure == SMIPC_PART_FINE &&
                       smipc_link_objection(part) == NULL && allocate_state(part) &&
                       describe(part, &link->state, &offer.state) &&
                       (part->plan.is_send || describe(part, &part->plan.buffer, &offer.data));
    if (link->is_exposed) {
        offer.context = (uintptr_t)smipc_part_context(part);
        offer.board = link->board_chunk->address;
        offer.life = smipc_watchdog_start();
        offer.may_be_on_host = part->plan.buffer.memory.may_be_on_host;
    } else {
        offer.part.header.flags = SMIPC_FAILED;
    }
    smipc_part_tell(part, SMIPC_PART_OFFER, &offer.part, sizeof(offer));
}

/* A sender needs the number of the receiver's partitions before it can offer. So it first only asks
 * for the receiver's offer, with one that has no partitions. */
static void ask_for_offer(const smipc_part_t *part)
{
    offer_t request = {0};

    smipc_part_tell(part, SMIPC_PART_OFFER, &request.part, sizeof(request));
}

void smipc_link_arrive(smipc_part_t *part, const smipc_part_header_t *message)
{
    link_t *link = link_of(part);

    if (message->subject == SMIPC_PART_VERDICT) {
        link->peer_verdict =
            (message->header.flags & SMIPC_FAILED) != 0 ? SMIPC_LINK_UNMAPPED : SMIPC_LINK_MAPPED;
    } else {
        link->peer_offer = *(const offer_t *)message;
        link->has_peer_offer = link->peer_offer.partitions != 0;
        link->is_asked = true;
    }
    smipc_part_mark_busy(part);
}

static smipc_map_result_t map(const smipc_part_t *part, const smipc_region_t *region,
                              smipc_mapping_t *mapping)
{
    if (smipc_peer_is_self(part->peer)) {
        mapping->view = (smipc_view_t){.origin = region->origin, .shape = region->shape};
        return part->link->peer_offer.context == (uintptr_t)smipc_part_context(part)
                   ? SMIPC_MAPPED
                   : SMIPC_MAP_REFUSED;
    }
    return mapping->context != NULL
               ? SMIPC_MAPPED
               : smipc_gpu_map(smipc_part_context(part), part->peer->endpoint.local_rank, region,
                               mapping);
}

static smipc_part_verdict_t try_to_map(smipc_part_t *part)
{
    link_t *link = part->link;

    if (!link->is_exposed || (link->peer_offer.part.header.flags & SMIPC_FAILED) != 0) {
        return SMIPC_LINK_UNMAPPED;
    }

    smipc_map_result_t result = map(part, &link->peer_offer.state, &link->peer_state);

    if (result == SMIPC_MAPPED && part->plan.is_send) {
        result = map(part, &link->peer_offer.data, &link->peer_data);
    }
    if (link->deadline == 0) {
        link->deadline = smipc_now() + smipc_tuning.part_link_timeout;
    }
    return result == SMIPC_MAPPED                                        ? SMIPC_LINK_MAPPED
           : result == SMIPC_MAP_REFUSED || smipc_now() > link->deadline ? SMIPC_LINK_UNMAPPED
                                                                         : SMIPC_LINK_UNDECIDED;
}

static void decide(smipc_part_t *part, smipc_part_verdict_t verdict)
{
    part->link->own_verdict = verdict;
    if (verdict != SMIPC_LINK_UNDECIDED) {
        smipc_part_signal(part, SMIPC_PART_VERDICT,
                          verdict == SMIPC_LINK_MAPPED ? 0 : SMIPC_FAILED);
    }
}

bool smipc_link_is_due(const smipc_part_t *part)
{
    const link_t *link = part->link;

    return link != NULL && part->plan.owner != NULL && part->is_matched && !part->is_closed &&
           !part->is_peer_closed && link->is_asked &&
           (link->own_verdict == SMIPC_LINK_UNDECIDED ||
            (smipc_part_is_linked(part) && !link->is_counted));
}

/* The driver may hold a mapping back behind a call of the program's that waits for its kernels, so
 * the progress thread makes none. But a program that has ever started the request may be waiting
 * for the other end, which waits for the verdict. */
static int advance_in_background(smipc_part_t *part)
{
    link_t *link = part->link;

    if (part->round == 0 || link->own_verdict != SMIPC_LINK_UNDECIDED) {
        return 0;
    }
    if (link->deadline == 0) {
        link->deadline = smipc_now() + smipc_tuning.part_link_timeout;
    }
    if (smipc_now() <= link->deadline) {
        return 0;
    }
    if (!link->has_offered) {
        send_offer(part, false);
    }
    decide(part, SMIPC_LINK_UNMAPPED);
    return 1;
}

int smipc_link_advance(smipc_part_t *part)
{
    link_t *link = part->link;

    if (smipc_is_in_background) {
        return advance_in_background(part);
    }

    const bool uses_gpu = part->plan.buffer.on_device;
    int events = 0;

    if (uses_gpu) {
        smipc_gpu_enter();
    }
    if (!link->has_offered) {
        send_offer(part, true);
        events++;
    }
    if (link->has_peer_offer && link->own_verdict == SMIPC_LINK_UNDECIDED) {
        decide(part, try_to_map(part));
        events += link->own_verdict != SMIPC_LINK_UNDECIDED ? 1 : 0;
    }
    if (smipc_part_is_linked(part) && !link->is_counted) {
        link->is_counted = true;
        smipc_counters.part_links++;
        if (part->is_active) {
            smipc_round_publish(part);
        }
    }
    if (uses_gpu) {
        smipc_gpu_leave();
    }
    return events;
}

static bool upload_head(smipc_part_t *part, uint64_t staging)
{
    const link_t *link = part->link;
    const offer_t *offer = &link->peer_offer;
    smipc_gpu_context_t *context = smipc_part_context(part);
    const uint64_t life = smipc_watchdog_start();
    const smipc_part_head_t head = {
        .board = smipc_gpu_reach(context, link->board_chunk->address),
        .peer_pieces = smipc_gpu_reach(
            context, (smipc_part_is_linked(part) ? offer->board : link->board_chunk->address) +
                         sizeof(smipc_part_board_t)),
        .staging = staging,
        .piece_size = part->piece_size,
        .process = smipc_gpu_reach(context, smipc_part_process_words()),
        .life = smipc_gpu_reach(context, life),
        .peer_life = smipc_gpu_reach(context, offer->life != 0 ? offer->life : life),
        .patience = smipc_tuning.part_patience,
    };

    return head.board != 0 && head.peer_pieces != 0 && head.process != 0 && head.life != 0 &&
           head.peer_life != 0 &&
           smipc_gpu_upload(context, link->state.origin, &head, sizeof(head));
}

static void admit_kernels(smipc_part_t *part)
{
    const smipc_user_stream_t gpu = {.context = smipc_part_context(part)};
    const uint64_t staging =
        allocate_state(part) ? smipc_user_stream_allocate(&gpu, part->plan.buffer.length, true) : 0;

    if (staging == 0 || !upload_head(part, staging)) {
        smipc_user_stream_free(&gpu, staging, true);
        smipc_part_fail(part, SMIPC_PART_GPU_FAILED);
        return;
    }
    for (size_t piece = 0; piece < part->pieces && !part->plan.is_send; piece++) {
        if (part->is_active && part->finished[piece] == part->round) {
            smipc_part_marks(part)[piece] = 2 * part->round;
        }
    }
    part->staging = (void *)(uintptr_t)staging;
    smipc_background_hold();
    smipc_part_mark_busy(part);
    smipc_round_publish(part);
}

/* Have the two ends agreed, or is there nothing to agree on? */
static bool negotiate(smipc_part_t *part)
{
    link_t *link = link_of(part);

    if (part->is_peer_closed ||
        !(smipc_peer_is_self(part->peer) || smipc_peer_allows_ipc(part->peer))) {
        return true;
    }
    if (!link->is_asked && part->plan.is_send) {
        if (!link->is_asking) {
            link->is_asking = true;
            ask_for_offer(part);
        }
        return false;
    }
    link->is_asked = true;
    smipc_part_mark_busy(part);
    smipc_link_advance(part);
    return link->own_verdict == SMIPC_LINK_UNMAPPED ||
           (link->own_verdict == SMIPC_LINK_MAPPED && link->peer_verdict != SMIPC_LINK_UNDECIDED);
}

bool smipc_link_prepare(smipc_part_t *part)
{
    if (part->peer == NULL || part->staging != NULL || part->failure != SMIPC_PART_FINE ||
        smipc_link_objection(part) != NULL) {
        return true;
    }
    if (!part->is_matched || !negotiate(part)) {
        return false;
    }
    smipc_gpu_enter();
    admit_kernels(part);
    smipc_gpu_leave();
    return true;
}

static smipc_part_view_t view_of(uint64_t origin, const smipc_shape_t *shape)
{
    return shape->levels == 0 ? (smipc_part_view_t){origin, 0, 0}
                              : (smipc_part_view_t){origin, shape->level[0].unit,
                                                    (smipc_word_t)shape->level[0].stride};
}

MPIX_Prequest smipc_link_prequest(const smipc_part_t *part)
{
    const link_t *link = part->link;
    const smipc_buffer_t *buffer = &part->plan.buffer;
    MPIX_Prequest prequest = {.size = buffer->length / part->plan.partitions,
                              .request = (uintptr_t)part->plan.owner,
                              .partitions = (unsigned)part->plan.partitions,
                              .is_send = part->plan.is_send};

    if (part->peer == NULL) {
        return prequest;
    }
    prequest.own =
        view_of(buffer->origin, buffer->layout != NULL ? &buffer->shape : &(smipc_shape_t){0});
    prequest.state = link->state.origin;
    prequest.peer_partitions = (unsigned)link->peer_partitions;
    prequest.is_far = buffer->memory.may_be_on_host;
    if (smipc_part_is_linked(part)) {
        prequest.peer = view_of(link->peer_data.view.origin, &link->peer_data.view.shape);
        prequest.outbox =
            link->peer_state.view.origin + smipc_part_slots_end(link->peer_partitions);
        prequest.look_interval = (unsigned)smipc_tuning.part_look_interval;
        prequest.is_far |= link->peer_state.on_other_gpu || link->peer_offer.may_be_on_host;
    }
    return prequest;
}

void smipc_link_close(smipc_part_t *part)
{
    if (part->link != NULL) {
        smipc_gpu_unmap(&part->link->peer_state);
        smipc_gpu_unmap(&part->link->peer_data);
    }
    if (part->staging != NULL) {
        smipc_user_stream_free(&(smipc_user_stream_t){.context = smipc_part_context(part)},
                               (uintptr_t)part->staging, true);
        part->staging = NULL;
        smipc_background_release();
    }
}

void smipc_link_destroy(smipc_part_t *part)
{
    link_t *link = part->link;

    if (link == NULL) {
        return;
    }
    smipc_link_close(part);
    smipc_pool_put(link->state_chunk);
    smipc_pool_put(link->board_chunk);
    free(link);
}
