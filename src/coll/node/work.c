#include "config.h"

#include "coll/node/work.h"

#include "gpu/buffer.h"
#include "gpu/gpu.h"
#include "gpu/ipc.h"
#include "shm/segment.h"
#include "util/assert.h"
#include "util/counters.h"

void smipc_work_init(smipc_work_t *work, int rank, int size)
{
    *work = (smipc_work_t){
        .rank = rank,
        .plan.size = size,
        .fill.work = work,
        .move.work = work,
        .drain.work = work,
        .ranks = smipc_allocate_zeroed((size_t)size * sizeof(*work->ranks)),
    };
}

void smipc_work_destroy(smipc_work_t *work)
{
    free(work->fill.copies);
    free(work->move.copies);
    free(work->drain.copies);
    free(work->ranks);
}

void smipc_work_fail(smipc_work_t *work, smipc_status_t status)
{
    if (status != SMIPC_OK && atomic_load(&work->own->status) <= SMIPC_TRUNCATED) {
        atomic_store(&work->own->status, status);
    }
}

static void describe_side(smipc_work_t *work, int side)
{
    const smipc_collective_t *collective = work->collective;
    const smipc_buffer_t *buffer = &collective->buffer[side];
    const bool is_irregular =
        smipc_plan_reduces(&work->plan) && !smipc_is_operand(buffer, &collective->arithmetic);
    smipc_args_t *own = work->own;

    own->is_private[side] =
        buffer->length != 0 &&
        (is_irregular || (side == SMIPC_SEND && collective->overwrites_input) ||
         smipc_gpu_export(buffer, SMIPC_EVERY_LOCAL_RANK, &own->region[side]) == 0);
    if (buffer->length != 0 &&
        !smipc_gpu_map_own(work->context, buffer, &work->ranks[work->rank].buffer[side])) {
        smipc_work_fail(work, SMIPC_GPU_FAILED);
    }
}

static bool can_reduce_alone(const smipc_work_t *work)
{
    const smipc_buffer_t *in = &work->collective->buffer[SMIPC_SEND];
    const smipc_buffer_t *out = &work->collective->buffer[SMIPC_RECEIVE];

    return smipc_plan_reduces(&work->plan) &&
           smipc_is_operand(out, &work->collective->arithmetic) &&
           (work->own->is_private[SMIPC_SEND] ||
            smipc_piece_overlap((smipc_piece_t){in->origin, in->length},
                                (smipc_piece_t){out->origin, out->length})
                    .length == 0);
}

static bool take_scratch(smipc_work_t *work, size_t size, unsigned kind)
{
    if (!smipc_scratch_take(&work->scratch, work->context, size, kind)) {
        return false;
    }
    work->ranks[work->rank].scratch = work->scratch.mapping;
    return !work->scratch.mapping.has_failed;
}

static void describe_links(smipc_work_t *work)
{
    const smipc_link_summary_t *links = smipc_gpu_links(work->context);

    work->own->has_pcie = links->has_pcie;
    work->own->missing_count = (uint8_t)links->missing_count;
    memcpy(work->own->missing, links->missing, links->missing_count * sizeof(links->missing[0]));
}

/* Over PCIe, a long reduction is worth the round in which the operands are written to inboxes. */
static bool wants_inbox(const smipc_work_t *work)
{
    const smipc_args_t *own = work->own;

    return own->has_pcie && smipc_plan_reduces(&work->plan) && !own->takes_turns &&
           !own->is_with_cpu && own->longest >= smipc_round_cost(true);
}

static bool offer_scratch(smipc_work_t *work, size_t size)
{
    return take_scratch(work, size, SMIPC_SCRATCH_DEVICE) &&
           smipc_gpu_export(&work->scratch.buffer, SMIPC_EVERY_LOCAL_RANK, &work->own->scratch) !=
               0;
}

void smipc_work_begin(smipc_work_t *work, const smipc_collective_t *collective, smipc_args_t *own)
{
    work->collective = collective;
    work->context = smipc_collective_context(collective);
    work->own = own;
    work->plan.pattern = collective->pattern;
    memset(work->plan.args, 0, (size_t)work->plan.size * sizeof(const smipc_args_t *));
    smipc_plan_set_medium(&work->plan, SMIPC_BY_MAPPING);
    memset(&own->gpu, 0, offsetof(smipc_args_t, region) - offsetof(smipc_args_t, gpu));
    atomic_store_explicit(&own->status, collective->status, memory_order_relaxed);
    own->local_rank = smipc_segment.self;
    own->has_bad_buffer = collective->has_bad_buffer;
    own->receives = collective->buffer[SMIPC_RECEIVE].length != 0;
    own->is_with_cpu = collective->is_with_cpu || work->context == NULL;
    if (smipc_plan_reduces(&work->plan)) {
        own->longest = collective->buffer[SMIPC_SEND].length;
        own->result = collective->with[work->rank].side[SMIPC_RECEIVE];
    }
    for (int rank = 0; rank < work->plan.size && !smipc_plan_reduces(&work->plan); rank++) {
        own->with[rank] = collective->with[rank];
        own->longest = smipc_max(own->longest, own->with[rank].side[SMIPC_SEND].length);
    }
    if (work->context == NULL) {
        return;
    }
    own->gpu = smipc_gpu_of(work->context);
    own->takes_turns = smipc_owner_takes_turns(work->context);
    describe_side(work, SMIPC_SEND);
    describe_side(work, SMIPC_RECEIVE);
    own->can_reduce_alone = can_reduce_alone(work);
    describe_links(work);
    if (smipc_plan_has_scratch(&work->plan, own)) {
        /* If all ranks' pages are with the CPU they stay there, and the GPU is not needed. */
        own->lacks_scratch =
            own->is_with_cpu ||
            !offer_scratch(work, smipc_plan_scratch_size(&work->plan, own->longest));
    } else if (wants_inbox(work)) {
        own->has_inbox = offer_scratch(work, SMIPC_BANKS * (size_t)work->plan.size *
                                                 smipc_inbox_slot(work->plan.size, own->longest));
    }
}

smipc_mapping_t *smipc_work_mapping_of(smipc_work_t *work, int rank, int side)
{
    return smipc_plan_uses_scratch(&work->plan, work->plan.args[rank], side)
               ? &work->ranks[rank].scratch
               : &work->ranks[rank].buffer[side];
}

bool smipc_work_serves(const smipc_work_t *work, int rank)
{
    const smipc_plan_t *plan = &work->plan;

    return plan->args[rank]->receives &&
           (plan->steps->serves == NULL || plan->steps->serves(plan, work->rank, rank));
}

/* Makes the verdict no better than the result. */
static void map(smipc_work_t *work, int rank, const smipc_region_t *region,
                smipc_mapping_t *mapping, smipc_verdict_t *verdict)
{
    const smipc_map_result_t result =
        mapping->context != NULL
            ? SMIPC_MAPPED
            : smipc_gpu_map(work->context, work->plan.args[rank]->local_rank, region, mapping);

    if (result != SMIPC_MAPPED && *verdict != SMIPC_CANNOT_MAP) {
        *verdict = result == SMIPC_MAP_PENDING ? SMIPC_NO_VERDICT : SMIPC_CANNOT_MAP;
    }
}

static smipc_partners_t find_partners(const smipc_work_t *work)
{
    const smipc_plan_t *plan = &work->plan;
    smipc_partners_t partners = {.side[SMIPC_SEND] = smipc_plan_reduces(plan) ? UINT64_MAX : 0};

    for (int to = 0; to < plan->size; to++) {
        if (!smipc_work_serves(work, to)) {
            continue;
        }
        partners.side[SMIPC_RECEIVE] |= smipc_rank_bit(to);
        for (int from = 0; from < plan->size && !smipc_plan_reduces(plan); from++) {
            partners.side[SMIPC_SEND] |=
                (uint64_t)(plan->args[from]->with[to].side[SMIPC_SEND].length != 0) << from;
        }
    }
    return partners;
}

/* It goes on after a failure, so that one call finds all of this rank's missing links. */
smipc_verdict_t smipc_work_map(smipc_work_t *work)
{
    const smipc_node_steps_t *steps = work->plan.steps;
    const smipc_partners_t partners =
        steps->partners != NULL ? steps->partners(work) : find_partners(work);
    smipc_verdict_t verdict = SMIPC_HAS_MAPPED;

    for (int rank = 0; rank < work->plan.size; rank++) {
        const smipc_args_t *args = work->plan.args[rank];
        smipc_mapping_t *scratch = &work->ranks[rank].scratch;

        for (int side = 0; side < SMIPC_SIDES; side++) {
            if (smipc_ranks_include(partners.side[side], rank)) {
                smipc_mapping_t *mapping = smipc_work_mapping_of(work, rank, side);

                map(work, rank, mapping == scratch ? &args->scratch : &args->region[side], mapping,
                    &verdict);
            }
        }
        if (smipc_ranks_include(partners.inboxes, rank)) {
            map(work, rank, &args->scratch, scratch, &verdict);
        }
    }
    return verdict;
}

static void give_back_scratch(smipc_work_t *work)
{
    SMIPC_ASSERT(!smipc_work_has_copies_in_flight(work));
    for (int rank = 0; rank < work->plan.size; rank++) {
        smipc_gpu_unmap(&work->ranks[rank].scratch);
    }
    smipc_scratch_put(&work->scratch);
    work->fill.begun = work->move.begun = work->drain.begun = 0;
}

void smipc_work_map_pinned(smipc_work_t *work, int rank)
{
    smipc_mapping_t *scratch = &work->ranks[rank].scratch;

    if (scratch->context == NULL &&
        !smipc_gpu_map_pinned(work->context, work->plan.args[rank]->pinned, scratch)) {
        smipc_work_fail(work, SMIPC_GPU_FAILED);
    }
}

void smipc_work_use_pinned_memory(smipc_work_t *work)
{
    give_back_scratch(work);
    smipc_counters.fallback_coll_pinned++;
    smipc_plan_set_medium(&work->plan, SMIPC_BY_PINNED_MEMORY);
    smipc_plan_make(&work->plan);
    if (smipc_plan_has_scratch(&work->plan, work->own)) {
        const size_t size = smipc_plan_scratch_size(&work->plan, work->own->longest);

        smipc_work_fail(work, take_scratch(work, size, SMIPC_SCRATCH_PINNED) ? SMIPC_OK
                                                                             : SMIPC_GPU_FAILED);
        work->own->pinned = work->scratch.chunk->address;
    }
}

bool smipc_work_has_copies_in_flight(const smipc_work_t *work)
{
    return work->fill.in_flight + work->move.in_flight + work->drain.in_flight != 0;
}

void smipc_work_end(smipc_work_t *work)
{
    give_back_scratch(work);
    for (int rank = 0; rank < work->plan.size; rank++) {
        smipc_gpu_unmap(&work->ranks[rank].buffer[SMIPC_SEND]);
        smipc_gpu_unmap(&work->ranks[rank].buffer[SMIPC_RECEIVE]);
    }
}
