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

static bool take_scratch(smipc_work_t *work, unsigned kind)
{
    if (!smipc_scratch_take(&work->scratch, work->context,
                            smipc_plan_scratch_size(&work->plan, work->own->longest), kind)) {
        return false;
    }
    work->ranks[work->rank].scratch = work->scratch.mapping;
    return !work->scratch.mapping.has_failed;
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
    /* If all ranks' pages are with the CPU they stay there, and the GPU is not needed. */
    own->lacks_scratch =
        smipc_plan_has_scratch(&work->plan, own) &&
        (own->is_with_cpu || !take_scratch(work, SMIPC_SCRATCH_DEVICE) ||
         smipc_gpu_export(&work->scratch.buffer, SMIPC_EVERY_LOCAL_RANK, &own->scratch) == 0);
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

static smipc_map_result_t map(smipc_work_t *work, int rank, int side)
{
    const smipc_args_t *args = work->plan.args[rank];
    smipc_mapping_t *mapping = smipc_work_mapping_of(work, rank, side);

    return mapping->context != NULL
               ? SMIPC_MAPPED
               : smipc_gpu_map(work->context, args->local_rank,
                               mapping == &work->ranks[rank].scratch ? &args->scratch
                                                                     : &args->region[side],
                               mapping);
}

/* A bit for each rank whose data this one reads. `served` gets those whose buffers it writes. */
static uint64_t find_partners(const smipc_work_t *work, uint64_t *served)
{
    const smipc_plan_t *plan = &work->plan;
    uint64_t sources = smipc_plan_reduces(&work->plan) ? UINT64_MAX : 0;

    *served = 0;
    for (int to = 0; to < plan->size; to++) {
        if (!smipc_work_serves(work, to)) {
            continue;
        }
        *served |= (uint64_t)1 << to;
        for (int from = 0; from < plan->size && !smipc_plan_reduces(&work->plan); from++) {
            sources |= (uint64_t)(plan->args[from]->with[to].side[SMIPC_SEND].length != 0) << from;
        }
    }
    return sources;
}

smipc_verdict_t smipc_work_map(smipc_work_t *work)
{
    uint64_t needed[SMIPC_SIDES];
    smipc_verdict_t verdict = SMIPC_HAS_MAPPED;

    needed[SMIPC_SEND] = find_partners(work, &needed[SMIPC_RECEIVE]);
    for (int rank = 0; rank < work->plan.size; rank++) {
        for (int side = 0; side < SMIPC_SIDES; side++) {
            const smipc_map_result_t result =
                (needed[side] >> rank & 1) != 0 ? map(work, rank, side) : SMIPC_MAPPED;

            if (result == SMIPC_MAP_PENDING) {
                verdict = SMIPC_NO_VERDICT;
            } else if (result != SMIPC_MAPPED) {
                return SMIPC_CANNOT_MAP;
            }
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
        smipc_work_fail(work,
                        take_scratch(work, SMIPC_SCRATCH_PINNED) ? SMIPC_OK : SMIPC_GPU_FAILED);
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
