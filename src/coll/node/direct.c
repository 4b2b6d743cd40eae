#include "config.h"

#include "coll/node/direct.h"

#include "coll/algorithms/table.h"
#include "coll/choice.h"
#include "coll/node/stages.h"
#include "gpu/gpu.h"
#include "shm/segment.h"
#include "util/assert.h"
#include "util/counters.h"
#include "util/tuning.h"

enum {
    SCRATCH_BANKS = 4 /* once its collectives hold so many, the next waits for them */
};

typedef enum state {
    GATHERING, /* the others' arguments */
    MAPPING,
    /* Each way of giving up takes effect once the first bank has been filled. */
    FALLING_BACK,
    DECLINING,
    REFUSING, /* a rank has a bad buffer */
    MOVING
} state_t;

typedef struct operation {
    ucs_list_link_t link;
    smipc_collective_t *collective;
    uint64_t number;
    state_t state;
    size_t scratch_size;
    bool suits_waiter;
    smipc_work_t work;
} operation_t;

struct smipc_direct {
    smipc_channel_t *channel;
    uint64_t number;
    int rank;
    int size;
    bool overlaps;
    size_t scratch_size;
    ucs_list_link_t queued; /* oldest first, as is `published` */
    ucs_list_link_t published;
    ucs_list_link_t spare;
};

smipc_direct_t *smipc_direct_create(uint64_t name, int rank, int size, bool overlaps,
                                    smipc_direct_t *roll)
{
    smipc_direct_t *direct = smipc_allocate(sizeof(*direct));

    *direct = (smipc_direct_t){.channel = smipc_channel_join(name, rank, size,
                                                             roll != NULL ? roll->channel : NULL,
                                                             roll != NULL ? roll->number + 1 : 0),
                               .rank = rank,
                               .size = size,
                               .overlaps = overlaps};
    ucs_list_head_init(&direct->queued);
    ucs_list_head_init(&direct->published);
    ucs_list_head_init(&direct->spare);
    if (roll != NULL) {
        smipc_direct_abstain(roll);
    }
    return direct;
}

bool smipc_direct_is_idle(const smipc_direct_t *direct)
{
    return !smipc_list_has_items(&direct->queued) && !smipc_list_has_items(&direct->published);
}

void smipc_direct_destroy(smipc_direct_t *direct)
{
    SMIPC_ASSERT(smipc_direct_is_idle(direct));
    while (smipc_list_has_items(&direct->spare)) {
        operation_t *operation = ucs_list_extract_head(&direct->spare, operation_t, link);

        smipc_work_destroy(&operation->work);
        free(operation);
    }
    smipc_channel_leave(direct->channel);
    free(direct);
}

static uint64_t number_before(const ucs_list_link_t *operations, uint64_t if_none)
{
    return smipc_list_has_items(operations)
               ? ucs_list_head(operations, operation_t, link)->number - 1
               : if_none;
}

static void announce(smipc_direct_t *direct)
{
    const uint64_t started = number_before(&direct->queued, direct->number);

    smipc_channel_advance(direct->channel, started, number_before(&direct->published, started));
}

void smipc_direct_abstain(smipc_direct_t *direct)
{
    direct->number++;
    announce(direct);
}

bool smipc_direct_have_all_come(const smipc_direct_t *direct)
{
    return smipc_channel_have_all_started(direct->channel, direct->number);
}

/* Where ranks take turns, the GPU's owner spares a switch. Elsewhere the last to come is sure to be
 * in MPI; but if all stay there, always the same rank should work, and keep its mappings. */
static uint64_t priority(const smipc_direct_t *direct, const smipc_work_t *work)
{
    if (work->context == NULL) {
        return 0;
    }
    if (work->own->takes_turns) {
        return smipc_gpu_is_owned_by(work->context, work->own->gpu, smipc_segment.self)
                   ? smipc_gpu_clock()
                   : 0;
    }
    return direct->overlaps ? smipc_gpu_clock() : 0;
}

/* What the first in the queue waits for depends only on earlier collectives of the same ranks. */
static bool publish_next(smipc_direct_t *direct)
{
    operation_t *operation = ucs_list_head(&direct->queued, operation_t, link);
    smipc_work_t *work = &operation->work;
    smipc_args_t *args = direct->scratch_size < SCRATCH_BANKS * smipc_tuning.coll_window
                             ? smipc_channel_reserve(direct->channel, operation->number)
                             : NULL;

    if (args == NULL) {
        return false;
    }
    smipc_work_begin(work, operation->collective, args);
    args->priority = priority(direct, work);
    operation->state = GATHERING;
    operation->scratch_size =
        work->scratch.chunk != NULL ? (size_t)1 << work->scratch.chunk->size_log2 : 0;
    direct->scratch_size += operation->scratch_size;
    smipc_list_move_to_tail(&direct->published, &operation->link);
    smipc_channel_publish(direct->channel, operation->number);
    announce(direct);
    smipc_stages_fill_ahead(work);
    return true;
}

/* A rank that waits for a few bytes to be copied launches its kernel ahead, as for a message. */
static bool suits_waiter(const smipc_direct_t *direct, const smipc_collective_t *collective)
{
    const size_t length = collective->buffer[SMIPC_RECEIVE].length;

    return !direct->overlaps && collective->pattern != SMIPC_REDUCTION && length != 0 &&
           length <= smipc_tuning.waiter_batch_max;
}

void smipc_direct_start(smipc_direct_t *direct, smipc_collective_t *collective)
{
    operation_t *operation = NULL;

    if (smipc_list_has_items(&direct->spare)) {
        operation = ucs_list_extract_head(&direct->spare, operation_t, link);
    } else {
        operation = smipc_allocate(sizeof(*operation));
        smipc_work_init(&operation->work, direct->rank, direct->size);
    }
    operation->collective = collective;
    operation->number = ++direct->number;
    operation->suits_waiter = suits_waiter(direct, collective);
    if (operation->suits_waiter) {
        smipc_waiter_expect();
    }
    smipc_collective_reach(collective, SMIPC_UNDECIDED);
    ucs_list_add_tail(&direct->queued, &operation->link);
}

static void end(smipc_direct_t *direct, operation_t *operation, smipc_outcome_t outcome)
{
    smipc_work_end(&operation->work);
    if (operation->suits_waiter) {
        smipc_waiter_forget();
    }
    direct->scratch_size -= operation->scratch_size;
    ucs_list_del(&operation->link);
    ucs_list_add_head(&direct->spare, &operation->link);
    announce(direct);
    smipc_collective_reach(operation->collective, outcome);
}

static void choose_algorithm(smipc_plan_t *plan)
{
    const smipc_problem_t problem = {plan->pattern, plan->longest, plan};

    smipc_plan_adopt(plan, smipc_algorithms[smipc_choose_algorithm(&problem)]->within_node);
}

static state_t gather(const smipc_direct_t *direct, operation_t *operation)
{
    smipc_plan_t *plan = &operation->work.plan;
    const smipc_turnout_t turnout =
        smipc_channel_poll(direct->channel, operation->number, plan->args);
    bool is_with_cpu = true;
    bool lacks_scratch = false;
    bool has_bad_buffer = false;

    if (turnout != SMIPC_ALL_PUBLISHED) {
        return turnout == SMIPC_SOME_MISSING ? GATHERING : DECLINING;
    }
    for (int rank = 0; rank < plan->size; rank++) {
        is_with_cpu = is_with_cpu && plan->args[rank]->is_with_cpu;
        lacks_scratch = lacks_scratch || plan->args[rank]->lacks_scratch;
        has_bad_buffer = has_bad_buffer || plan->args[rank]->has_bad_buffer;
    }
    if (has_bad_buffer) {
        return REFUSING;
    }
    if (is_with_cpu) {
        return DECLINING;
    }
    smipc_collective_reach(operation->collective, SMIPC_UNDER_WAY);
    if (lacks_scratch) {
        return FALLING_BACK;
    }
    smipc_plan_make(plan);
    choose_algorithm(plan);
    return MAPPING;
}

/* No buffer is written before every worker has said that it can do its part. */
static state_t map(smipc_work_t *work)
{
    const smipc_plan_t *plan = &work->plan;
    state_t next = MOVING;

    if (smipc_plan_is_worker(plan, work->rank) &&
        atomic_load_explicit(&work->own->verdict, memory_order_relaxed) == SMIPC_NO_VERDICT) {
        atomic_store_explicit(&work->own->verdict, smipc_work_map(work), memory_order_release);
    }
    for (uint64_t rest = plan->workers; rest != 0; rest &= rest - 1) {
        const smipc_verdict_t verdict =
            atomic_load_explicit(&plan->args[__builtin_ctzll(rest)]->verdict, memory_order_acquire);

        if (verdict == SMIPC_CANNOT_MAP) {
            return FALLING_BACK;
        }
        next = verdict == SMIPC_NO_VERDICT ? MAPPING : next;
    }
    return next;
}

static smipc_status_t final_status(const smipc_work_t *work)
{
    smipc_status_t status =
        work->plan.is_mismatched ? SMIPC_TRUNCATED : atomic_load(&work->own->status);

    for (int rank = 0; rank < work->plan.size && status == SMIPC_OK; rank++) {
        const smipc_status_t theirs = atomic_load(&work->plan.args[rank]->status);

        status = theirs > SMIPC_TRUNCATED ? SMIPC_PEER_FAILED : theirs;
    }
    return status;
}

/* True if anything has happened. */
static bool advance(smipc_direct_t *direct, operation_t *operation)
{
    smipc_work_t *work = &operation->work;
    const state_t before = operation->state;
    bool has_acted = false;

    if (operation->state == GATHERING) {
        operation->state = gather(direct, operation);
    }
    if (operation->state == MAPPING) {
        operation->state = map(work);
    }
    if (operation->state == DECLINING && !smipc_work_has_copies_in_flight(work)) {
        end(direct, operation, SMIPC_DECLINED);
        return true;
    }
    if (operation->state == REFUSING && !smipc_work_has_copies_in_flight(work)) {
        smipc_collective_refuse(operation->collective);
        end(direct, operation, SMIPC_DONE);
        return true;
    }
    if (operation->state == FALLING_BACK && !smipc_work_has_copies_in_flight(work)) {
        smipc_work_use_pinned_memory(work);
        choose_algorithm(&work->plan);
        operation->state = MOVING;
    }
    if (operation->state == MOVING) {
        has_acted = smipc_stages_step(work);
        if (smipc_stages_are_done(work)) {
            if (!operation->collective->is_part) {
                smipc_counters.direct_collectives++;
                smipc_counters.scratch_collectives += smipc_scratch_is_held(&work->scratch) ? 1 : 0;
            }
            operation->collective->status = final_status(work);
            end(direct, operation, SMIPC_DONE);
            return true;
        }
    }
    return has_acted || operation->state != before;
}

int smipc_direct_progress(smipc_direct_t *direct)
{
    operation_t *operation = NULL;
    operation_t *next = NULL;
    int events = 0;

    while (smipc_list_has_items(&direct->queued) && publish_next(direct)) {
        events++;
    }
    ucs_list_for_each_safe(operation, next, &direct->published, link)
    {
        events += advance(direct, operation);
    }
    return events;
}
