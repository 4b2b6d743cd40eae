#include "config.h"

#include "coll/node/stages.h"

#include "shm/segment.h"
#include "util/assert.h"

/* A rank that has failed still counts its rounds, so that the others get to the end. */
static bool has_failed(const smipc_work_t *work)
{
    return atomic_load_explicit(&work->own->status, memory_order_relaxed) > SMIPC_TRUNCATED;
}

static void copied(smipc_gpu_copy_t *copy)
{
    smipc_stage_t *stage = copy->user_data;

    smipc_work_fail(stage->work, copy->status);
    SMIPC_ASSERT(stage->in_flight > 0);
    stage->in_flight--;
}

/* Returns the round's number. */
static uint64_t begin_round(smipc_stage_t *stage, size_t most_copies)
{
    SMIPC_ASSERT(stage->in_flight == 0);
    if (stage->capacity < most_copies) {
        stage->copies = smipc_reallocate(stage->copies, most_copies * sizeof(*stage->copies));
        stage->capacity = most_copies;
    }
    stage->count = 0;
    return stage->begun++;
}

static uint64_t rounds_done(const smipc_stage_t *stage)
{
    return stage->begun - (stage->in_flight != 0 ? 1 : 0);
}

static smipc_gpu_copy_t *next_copy(smipc_stage_t *stage, size_t length)
{
    smipc_gpu_copy_t *copy = &stage->copies[stage->count++];

    SMIPC_ASSERT(stage->count <= stage->capacity);
    stage->in_flight++;
    copy->length = length;
    copy->done = copied;
    copy->user_data = stage;
    return copy;
}

static void fill(smipc_work_t *work)
{
    const smipc_plan_t *plan = &work->plan;
    const smipc_reachable_t *own = &work->ranks[work->rank];
    const bool is_scatter = plan->pattern == SMIPC_SCATTER;
    const uint64_t round = begin_round(&work->fill, is_scatter ? (size_t)plan->size : 1);

    if (has_failed(work) || !smipc_plan_uses_scratch(plan, work->own, SMIPC_SEND)) {
        return;
    }
    for (int to = 0; to < plan->size && (is_scatter || work->fill.count == 0); to++) {
        const smipc_piece_t part =
            smipc_plan_reduces(&work->plan)
                ? smipc_plan_part(plan, work->own, round)
                : smipc_piece_part(work->own->with[to].side[SMIPC_SEND], plan->step, round);

        if (part.length != 0) {
            smipc_gpu_copy_between(next_copy(&work->fill, part.length), &own->buffer[SMIPC_SEND],
                                   part.position, &own->scratch,
                                   smipc_plan_bank(plan, work->own, round, to));
        }
    }
}

static void drain(smipc_work_t *work)
{
    const smipc_reachable_t *own = &work->ranks[work->rank];
    const uint64_t round = begin_round(&work->drain, 1);
    const smipc_piece_t whole = smipc_plan_part(&work->plan, work->own, round);
    const smipc_piece_t part = smipc_piece_overlap(whole, work->own->result);

    if (part.length != 0 && !has_failed(work)) {
        smipc_gpu_copy_between(
            next_copy(&work->drain, part.length), &own->scratch,
            smipc_plan_bank(&work->plan, work->own, round, 0) + part.position - whole.position,
            &own->buffer[SMIPC_RECEIVE], part.position - work->own->result.position);
    }
}

void smipc_stages_fill_ahead(smipc_work_t *work)
{
    if (smipc_plan_has_scratch(&work->plan, work->own) && !work->own->lacks_scratch) {
        fill(work);
    }
}

/* The address that a reduction's positions are added to. */
static uint64_t origin_of(smipc_work_t *work, int rank, int side, uint64_t round, uint64_t start)
{
    const smipc_mapping_t *mapping = smipc_work_mapping_of(work, rank, side);

    return mapping == &work->ranks[rank].scratch
               ? mapping->view.origin +
                     smipc_plan_bank(&work->plan, work->plan.args[rank], round, 0) -
                     round * work->plan.step
               : mapping->view.origin - start;
}

void smipc_stages_reduce(smipc_work_t *work, uint64_t round, smipc_piece_t slice)
{
    uint64_t inputs[SMIPC_TEAM_LIMIT];

    for (int rank = 0; rank < work->plan.size; rank++) {
        inputs[rank] = origin_of(work, rank, SMIPC_SEND, round, 0);
    }
    smipc_stages_reduce_from(work, round, slice, inputs);
}

void smipc_stages_reduce_from(smipc_work_t *work, uint64_t round, smipc_piece_t slice,
                              const uint64_t *inputs)
{
    const smipc_plan_t *plan = &work->plan;
    smipc_reduction_t *reduction = &work->reduction;
    bool stays_on_gpu = true;

    if (slice.length == 0) {
        return;
    }
    reduction->head = (smipc_reduction_head_t){
        .arithmetic = work->collective->arithmetic,
        .mode = (uint16_t)work->collective->mode,
        .ranks = (uint16_t)plan->size,
        .first = slice.position,
        .end = slice.position + slice.length,
    };
    for (int rank = 0; rank < plan->size; rank++) {
        const smipc_piece_t result = plan->args[rank]->result;
        smipc_operand_t *operand = &reduction->rank[rank];

        *operand = (smipc_operand_t){.input = inputs[rank]};
        if (smipc_work_serves(work, rank)) {
            const smipc_mapping_t *output = smipc_work_mapping_of(work, rank, SMIPC_RECEIVE);

            operand->output = origin_of(work, rank, SMIPC_RECEIVE, round, result.position);
            operand->first = result.position;
            operand->end = result.position + result.length;
            stays_on_gpu = stays_on_gpu && !output->on_other_gpu && !output->is_pinned &&
                           output->view.may_be_on_host == 0;
        }
    }
    smipc_gpu_reduce(next_copy(&work->move, slice.length), work->context, reduction, stays_on_gpu);
}

void smipc_stages_copy_between(smipc_work_t *work, smipc_place_t from, smipc_place_t to,
                               size_t length)
{
    if (length != 0) {
        smipc_gpu_copy_between(next_copy(&work->move, length), from.mapping, from.position,
                               to.mapping, to.position);
    }
}

/* Even where others need pinned memory, a buffer that this worker has mapped is the shorter way. */
static const smipc_mapping_t *source_of(smipc_work_t *work, int rank)
{
    const smipc_mapping_t *buffer = &work->ranks[rank].buffer[SMIPC_SEND];

    return buffer->context != NULL && !work->plan.args[rank]->is_private[SMIPC_SEND]
               ? buffer
               : smipc_work_mapping_of(work, rank, SMIPC_SEND);
}

void smipc_stages_copy(smipc_work_t *work, uint64_t round, int from, int to, uint64_t sharers)
{
    const smipc_plan_t *plan = &work->plan;
    const smipc_piece_t space = plan->args[to]->with[from].side[SMIPC_RECEIVE];
    const smipc_mapping_t *source = source_of(work, from);
    smipc_piece_t piece = plan->args[from]->with[to].side[SMIPC_SEND];

    if (piece.length > space.length) {
        piece.length = space.length;
        smipc_work_fail(work, SMIPC_TRUNCATED);
    }

    const smipc_piece_t part = smipc_piece_part(piece, plan->step, round);
    const smipc_piece_t share = smipc_share_of(part, sharers, work->rank);
    const uint64_t position =
        source == &work->ranks[from].scratch
            ? smipc_plan_bank(plan, plan->args[from], round, to) + share.position - part.position
            : share.position;

    smipc_stages_copy_between(work, (smipc_place_t){source, position},
                              (smipc_place_t){&work->ranks[to].buffer[SMIPC_RECEIVE],
                                              space.position + share.position - piece.position},
                              share.length);
}

/* The others can then see the end without this rank's CPU. */
static void publish_flag(smipc_work_t *work)
{
    const smipc_stage_t *stage = &work->move;

    for (size_t i = 0; i < stage->count; i++) {
        if (stage->copies[i].status != SMIPC_OK || stage->copies[i].flag != stage->copies[0].flag ||
            stage->copies[i].sequence != stage->copies[0].sequence) {
            return;
        }
    }
    if (stage->count != 0) {
        work->own->sequence = stage->copies[0].sequence;
        atomic_store_explicit(&work->own->flag, stage->copies[0].flag, memory_order_release);
    }
}

static void move(smipc_work_t *work)
{
    const smipc_plan_t *plan = &work->plan;
    const size_t size = (size_t)plan->size;
    const uint64_t round =
        begin_round(&work->move, smipc_plan_reduces(&work->plan) ? size + 1 : size * size);

    for (int rank = 0; rank < plan->size && plan->medium == SMIPC_BY_PINNED_MEMORY; rank++) {
        if (smipc_plan_has_scratch(&work->plan, plan->args[rank])) {
            smipc_work_map_pinned(work, rank);
        }
    }
    if (has_failed(work)) {
        return;
    }
    plan->steps->move(work, round);
    if (round + 1 == plan->rounds) {
        publish_flag(work);
    }
}

static bool have_all_filled(const smipc_work_t *work, uint64_t rounds)
{
    const smipc_plan_t *plan = &work->plan;

    for (int rank = 0; rank < plan->size; rank++) {
        if (smipc_plan_has_scratch(&work->plan, plan->args[rank]) &&
            atomic_load_explicit(&plan->args[rank]->filled[plan->medium], memory_order_acquire) <
                rounds) {
            return false;
        }
    }
    return true;
}

static bool has_worked(const smipc_args_t *args, uint64_t rounds)
{
    if (atomic_load_explicit(&args->worked, memory_order_acquire) >= rounds) {
        return true;
    }

    const uint64_t flag = atomic_load_explicit(&args->flag, memory_order_acquire);

    return flag != 0 && atomic_load_explicit((const _Atomic uint64_t *)smipc_segment_at(flag),
                                             memory_order_acquire) >= args->sequence;
}

static bool have_all_worked(const smipc_work_t *work, uint64_t rounds)
{
    for (uint64_t rest = work->plan.workers; rest != 0; rest &= rest - 1) {
        if (!has_worked(work->plan.args[__builtin_ctzll(rest)], rounds)) {
            return false;
        }
    }
    return true;
}

static bool drains(const smipc_work_t *work)
{
    return smipc_plan_uses_scratch(&work->plan, work->own, SMIPC_RECEIVE);
}

static bool is_free_for_next(const smipc_work_t *work, const smipc_stage_t *stage)
{
    return stage->in_flight == 0 && stage->begun < work->plan.rounds;
}

/* Its bank must be done with the round before the last. */
static bool can_fill(const smipc_work_t *work)
{
    const uint64_t round = work->fill.begun;

    return smipc_plan_has_scratch(&work->plan, work->own) && is_free_for_next(work, &work->fill) &&
           (round < 2 || (drains(work) ? rounds_done(&work->drain) >= round - 1
                                       : have_all_worked(work, round - 1)));
}

static bool report(_Atomic uint64_t *count, const smipc_stage_t *stage)
{
    const bool is_news = atomic_load_explicit(count, memory_order_relaxed) != rounds_done(stage);

    if (is_news) {
        atomic_store_explicit(count, rounds_done(stage), memory_order_release);
    }
    return is_news;
}

bool smipc_stages_step(smipc_work_t *work)
{
    bool has_acted = false;

    if (drains(work) && is_free_for_next(work, &work->drain) &&
        have_all_worked(work, work->drain.begun + 1)) {
        drain(work);
        has_acted = true;
    }
    has_acted |= report(&work->own->filled[work->plan.medium], &work->fill);
    has_acted |= report(&work->own->worked, &work->move);
    if (can_fill(work)) {
        fill(work);
        has_acted = true;
    }
    if (smipc_plan_is_worker(&work->plan, work->rank) && is_free_for_next(work, &work->move) &&
        have_all_filled(work, work->move.begun + 1) &&
        (work->plan.steps->cut == NULL || have_all_worked(work, work->move.begun))) {
        move(work);
        has_acted = true;
    }
    return has_acted;
}

bool smipc_stages_are_done(const smipc_work_t *work)
{
    return !smipc_work_has_copies_in_flight(work) &&
           (!drains(work) || work->drain.begun == work->plan.rounds) &&
           have_all_worked(work, work->plan.rounds);
}
