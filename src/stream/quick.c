#include "config.h"

#include "stream/quick.h"

#include <string.h>

enum {
    THREADS_MIN = 128,
    BYTES_PER_THREAD = 32, /* that a large copy gives each at least */
    LATE_LOAN_PARTS = 16,  /* blocks that are at hand for fragments, should they be needed */
    PIECE_MAX = 256 * SMIPC_REDUCE_GRAIN,
    FAR_BLOCKS = 64,       /* of a reduction, which saturate the links between GPUs */
    LENGTH_MAX = INT32_MAX /* a part's copy counts in 32 bits */
};

/* NULL if there are too many. */
static smipc_port_use_t *use_of(smipc_steps_t *launch, uint64_t port)
{
    size_t i = 0;

    while (i < launch->head.port_count && launch->port[i].port != port) {
        i++;
    }
    if (i == SMIPC_QUICK_PORTS) {
        return NULL;
    }
    if (i == launch->head.port_count) {
        launch->port[launch->head.port_count++] = (smipc_port_use_t){.port = port};
    }
    return &launch->port[i];
}

/* Wildcards and fragments need the passes. */
static bool is_usual(const smipc_step_t *step)
{
    if (step->kind == SMIPC_STEP_RECEIVE) {
        return step->tag != SMIPC_STEP_ANY_TAG && step->receive.ports == 0;
    }
    return step->kind == SMIPC_STEP_SEND &&
           (step->length <= SMIPC_EAGER_SLOT_SIZE ||
            (step->send.loan.address | step->send.loan.serial | step->send.outbox) != 0);
}

static bool count_ports(smipc_step_t *steps, smipc_steps_t *launch)
{
    for (size_t i = 0; i < launch->head.count; i++) {
        smipc_port_use_t *use = is_usual(&steps[i]) && steps[i].length <= LENGTH_MAX
                                    ? use_of(launch, steps[i].other)
                                    : NULL;

        if (use == NULL) {
            return false;
        }
        ++*(steps[i].kind == SMIPC_STEP_SEND ? &use->sends : &use->receives);
    }
    return true;
}

static void number_step(const smipc_step_t *steps, smipc_step_t *step, smipc_steps_t *launch)
{
    const bool is_send = step->kind == SMIPC_STEP_SEND;
    uint16_t ordinal = 0;

    for (const smipc_step_t *before = step; before-- != steps && ordinal == 0;) {
        if (before->tag == step->tag && before->other == step->other &&
            before->kind == step->kind) {
            ordinal = (is_send ? before->send.tag_ordinal : before->receive.ordinal) + 1;
        }
    }
    if (is_send) {
        step->send.tag_ordinal = ordinal;
    } else {
        step->receive.ordinal = ordinal;
        step->receive.fellows = (uint16_t)use_of(launch, step->other)->receives;
    }
}

/* The bytes that several blocks can share. */
static size_t divisible_bytes(const smipc_step_t *step)
{
    const bool copies = step->kind == SMIPC_STEP_RECEIVE || step->send.may_fill ||
                        (step->send.loan.address | step->send.loan.serial) == 0;

    return copies && step->length > SMIPC_EAGER_SLOT_SIZE ? step->length : 0;
}

/* The widest blocks that leave room for one for each step, and for more where steps are large. */
static unsigned choose_threads(const smipc_step_t *steps, size_t count, size_t threads)
{
    unsigned chosen = SMIPC_EXCHANGE_THREADS;
    size_t longest = 0;

    for (size_t i = 0; i < count; i++) {
        longest = smipc_max(longest, steps[i].length);
    }
    while (chosen > THREADS_MIN &&
           ((longest > SMIPC_EAGER_SLOT_SIZE ? 2 : 1) * count * chosen > threads ||
            longest <= chosen / 2 * sizeof(uint64_t))) {
        chosen /= 2;
    }
    return chosen;
}

bool smipc_quick_plan(smipc_step_t *steps, size_t threads, smipc_steps_t *launch,
                      smipc_grid_t *grid)
{
    const size_t count = launch->head.count;
    size_t bytes = 0;

    if (count > SMIPC_QUICK_STEPS || count * THREADS_MIN > threads || !count_ports(steps, launch)) {
        return false;
    }
    *grid = (smipc_grid_t){.threads = choose_threads(steps, count, threads)};
    for (size_t i = 0; i < count; i++) {
        bytes += divisible_bytes(&steps[i]);
    }

    const size_t spare = smipc_min(threads / grid->threads, SMIPC_QUICK_BLOCKS) - count;
    const size_t least = (size_t)grid->threads * BYTES_PER_THREAD;
    smipc_block_range_t *range = launch->range;

    /* The sends come first, so that no block that polls keeps them from starting. */
    for (size_t turn = 0; turn < 2 * count; turn++) {
        smipc_step_t *step = &steps[turn % count];
        const size_t own = divisible_bytes(step);

        if ((step->kind == SMIPC_STEP_SEND) != (turn < count)) {
            continue;
        }
        step->first_block = (uint16_t)grid->blocks;
        step->parts = (uint16_t)(own != 0 ? smipc_min(smipc_divide_up(own, least),
                                                      1 + spare * own / smipc_max(bytes, own))
                                          : 1);
        if (step->kind == SMIPC_STEP_RECEIVE || step->wakes) {
            number_step(steps, step, launch);
        } else if (step->send.loan.serial != 0 && step->length > SMIPC_MIB &&
                   count <= SMIPC_FEW_STEPS) {
            step->parts = LATE_LOAN_PARTS;
        }
        if (count > SMIPC_ARGUMENT_STEPS) {
            memset(&launch->step_of_block[grid->blocks], step->index, step->parts);
        } else {
            *range++ = (smipc_block_range_t){(uint16_t)(grid->blocks + step->parts), step->index};
        }
        grid->blocks += step->parts;
    }
    return true;
}

void smipc_quick_plan_team(const smipc_stream_comm_t *comm, const smipc_step_t *steps,
                           smipc_team_steps_t *launch, smipc_grid_t *grid)
{
    const uint32_t size = (uint32_t)comm->comm->size;
    const smipc_step_t *last = &steps[launch->head.count - 1];
    smipc_team_plan_t *plan = &launch->plan;

    SMIPC_ASSERT(size > 1);
    if (launch->head.count != size + 1 || size > SMIPC_QUICK_RANKS ||
        (last->kind == SMIPC_STEP_REDUCE && last->reduce.is_private)) {
        return;
    }
    plan->part = smipc_team_part_of(last, &steps[0]);
    plan->workers = (uint8_t)smipc_ports_workers(comm);
    plan->is_near = last->is_near;
    plan->wakes = comm->wakes;
    plan->is_staged = last->reduce.is_staged;
    for (size_t rank = 0; rank < size; rank++) {
        plan->team[rank] = steps[rank].peer;
        plan->loan[rank].input = steps[rank].join.input;
        plan->loan[rank].output = steps[rank].join.output;
    }
    if (last->kind == SMIPC_STEP_SUM) {
        launch->head.way = SMIPC_QUICK_SUM;
        *grid = (smipc_grid_t){(unsigned)smipc_divide_up(last->length, SMIPC_LINE_CHUNK),
                               SMIPC_LINE_CHUNK / sizeof(uint64_t)};
        return;
    }
    launch->head.way = SMIPC_QUICK_REDUCTION;
    grid->blocks = (unsigned)smipc_min(
        smipc_min(grid->blocks, last->is_near ? SIZE_MAX : FAR_BLOCKS),
        smipc_divide_up(last->length / smipc_ports_workers(comm) + 1, SMIPC_REDUCTION_TILE));
    plan->slice = smipc_slice_of(last->length, plan->part.rank, plan->workers);
    plan->piece = (uint32_t)smipc_min(
        smipc_round_up(plan->slice.length / grid->blocks + 1, SMIPC_REDUCE_GRAIN), PIECE_MAX);
}
