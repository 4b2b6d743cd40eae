/* The reduction kernel needs both operands packed and aligned in its context, and the CPU needs
 * them in host memory. One that is not there goes through a copy, piece by piece. */
#include "config.h"

#include "rma/update.h"

#include "gpu/copy.h"
#include "gpu/gpu.h"
#include "gpu/scratch.h"
#include "reduce/arithmetic.h"
#include "util/counters.h"
#include "util/tuning.h"

#include <string.h>

enum {
    OLD = SMIPC_RMA_RESULT /* the copy of the target's data */
};

typedef enum stage {
    IDLE,
    LOADING,
    COMBINING,
    STORING
} stage_t;

struct smipc_rma_update {
    const smipc_rma_action_t *action;
    const smipc_mapping_t *target;
    const smipc_mapping_t *ends;
    smipc_rma_combiner_t combine;
    bool uses_kernel;
    size_t step;
    size_t position;
    size_t piece;
    stage_t stage;
    smipc_status_t status;
    smipc_scratch_t copies[SMIPC_RMA_ROLES];
    int move_count;
    smipc_move_t moves[SMIPC_RMA_ROLES];
    bool is_reducing;
    smipc_gpu_copy_t launch;
    smipc_reduction_t reduction;
};

static bool suits_kernel(const smipc_rma_update_t *update, const smipc_mapping_t *end)
{
    const smipc_view_t *view = &end->view;

    return end->context == update->target->context && smipc_shape_is_contiguous(&view->shape) &&
           view->origin % smipc_arithmetic_alignment(&update->action->arithmetic) == 0;
}

static size_t step_within(const smipc_rma_action_t *action, size_t limit)
{
    const size_t element = action->arithmetic.element_size;

    return smipc_min(action->length, smipc_max(limit - limit % element, element));
}

static bool take_device_copy(smipc_rma_update_t *update, int role)
{
    return smipc_scratch_take(&update->copies[role], update->target->context, update->step,
                              SMIPC_SCRATCH_DEVICE);
}

static void give_back_copies(smipc_rma_update_t *update)
{
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        smipc_scratch_put(&update->copies[role]);
    }
}

/* A few bytes are not worth a further launch, nor a context switch. */
static bool prepare_kernel(smipc_rma_update_t *update)
{
    const smipc_rma_action_t *action = update->action;

    if (action->kind != SMIPC_RMA_COMBINE || update->target->context == NULL) {
        return false;
    }

    const bool copies_target = !suits_kernel(update, update->target);
    const bool copies_operand = !suits_kernel(update, &update->ends[SMIPC_RMA_OPERAND]);
    const bool has_copies = copies_target || copies_operand;

    if (action->length <= smipc_tuning.rma_cpu_max &&
        (has_copies || !smipc_owner_is_self(update->target->context))) {
        return false;
    }
    update->step = has_copies ? step_within(action, smipc_tuning.rma_scratch_max) : action->length;
    if ((copies_target && !take_device_copy(update, OLD)) ||
        (copies_operand && !take_device_copy(update, SMIPC_RMA_OPERAND))) {
        give_back_copies(update);
        return false;
    }
    return true;
}

static void prepare_cpu(smipc_rma_update_t *update)
{
    const smipc_rma_action_t *action = update->action;
    const size_t growth = smipc_arithmetic_is_16_bit_float(&action->arithmetic) ? 2 : 1;

    update->step = step_within(action, smipc_tuning.host_reduce_step);
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        if (role == OLD || smipc_rma_has(action, role)) {
            smipc_scratch_take(&update->copies[role], NULL, growth * update->step,
                               SMIPC_SCRATCH_HOST);
        }
    }
}

smipc_rma_update_t *smipc_rma_update_start(const smipc_rma_action_t *action,
                                           const smipc_mapping_t *target,
                                           const smipc_mapping_t *ends,
                                           smipc_rma_combiner_t combine)
{
    smipc_rma_update_t *update = smipc_allocate(sizeof(*update));

    memset(update, 0, offsetof(smipc_rma_update_t, moves));
    update->action = action;
    update->target = target;
    update->ends = ends;
    update->combine = combine;
    update->is_reducing = false;
    update->uses_kernel = prepare_kernel(update);
    if (update->uses_kernel) {
        smipc_counters.rma_gpu_accumulates++;
    } else {
        prepare_cpu(update);
    }
    return update;
}

static smipc_place_t piece_of(const smipc_rma_update_t *update, const smipc_mapping_t *end)
{
    return (smipc_place_t){end, update->position};
}

static smipc_place_t copy_of(const smipc_rma_update_t *update, int role)
{
    return (smipc_place_t){&update->copies[role].mapping, 0};
}

static void move(smipc_rma_update_t *update, smipc_place_t from, smipc_place_t to)
{
    smipc_move_start(&update->moves[update->move_count++], from, to, update->piece);
}

static void load(smipc_rma_update_t *update)
{
    update->piece = smipc_min(update->step, update->action->length - update->position);
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        if (smipc_scratch_is_held(&update->copies[role])) {
            move(update, piece_of(update, role == OLD ? update->target : &update->ends[role]),
                 copy_of(update, role));
        }
    }
}

static uint64_t address_on_gpu(const smipc_rma_update_t *update, int role,
                               const smipc_mapping_t *in_place)
{
    return smipc_scratch_is_held(&update->copies[role]) ? update->copies[role].buffer.origin
                                                        : in_place->view.origin + update->position;
}

static void reduced(smipc_gpu_copy_t *launch)
{
    smipc_rma_update_t *update = launch->user_data;

    update->is_reducing = false;
    update->status = launch->status;
}

static void combine_on_gpu(smipc_rma_update_t *update)
{
    const uint64_t old = address_on_gpu(update, OLD, update->target);

    update->reduction.head = (smipc_reduction_head_t){
        .arithmetic = update->action->arithmetic, .ranks = 2, .end = update->piece};
    update->reduction.rank[0] = (smipc_operand_t){old, old, 0, update->piece};
    update->reduction.rank[1] = (smipc_operand_t){
        .input = address_on_gpu(update, SMIPC_RMA_OPERAND, &update->ends[SMIPC_RMA_OPERAND])};
    update->is_reducing = true;
    update->launch.done = reduced;
    update->launch.user_data = update;
    /* Another GPU, or a network card, may be the next to read it. */
    smipc_gpu_reduce(&update->launch, update->target->context, &update->reduction, false);
}

static void *address_on_host(const smipc_rma_update_t *update, int role)
{
    return (void *)update->copies[role].buffer.origin;
}

/* The new values replace the operand's copy. False if the target keeps its own. */
static bool combine_on_cpu(const smipc_rma_update_t *update)
{
    const smipc_rma_action_t *action = update->action;
    void *const operands[] = {address_on_host(update, OLD),
                              address_on_host(update, SMIPC_RMA_OPERAND)};

    if (action->kind == SMIPC_RMA_COMPARE_AND_SWAP) {
        return memcmp(operands[0], address_on_host(update, SMIPC_RMA_COMPARAND), update->piece) ==
               0;
    }
    if (action->kind == SMIPC_RMA_COMBINE) {
        smipc_reduce_on_cpu(&action->arithmetic, SMIPC_TOTAL, operands, 2, update->piece);
    } else {
        update->combine(action->library_op, action->library_type, operands[0], operands[1],
                        update->piece / action->arithmetic.element_size);
    }
    return true;
}

static void store(smipc_rma_update_t *update)
{
    if (update->uses_kernel) {
        if (smipc_scratch_is_held(&update->copies[OLD])) {
            move(update, copy_of(update, OLD), piece_of(update, update->target));
        }
    } else if (combine_on_cpu(update)) {
        move(update, copy_of(update, SMIPC_RMA_OPERAND), piece_of(update, update->target));
    }
}

/* The kernel overwrites the old values, and the CPU widens those of 16-bit floats in place.
 * Otherwise they share a batch with the new ones. */
static void fetch_if_due(smipc_rma_update_t *update)
{
    const stage_t due = update->uses_kernel                                             ? LOADING
                        : smipc_arithmetic_is_16_bit_float(&update->action->arithmetic) ? COMBINING
                                                                                        : STORING;

    if (update->stage == due && smipc_rma_has(update->action, SMIPC_RMA_RESULT)) {
        move(update, update->uses_kernel ? piece_of(update, update->target) : copy_of(update, OLD),
             piece_of(update, &update->ends[SMIPC_RMA_RESULT]));
    }
}

static bool has_finished_stage(smipc_rma_update_t *update)
{
    bool have_ended = !update->is_reducing;

    for (int i = 0; i < update->move_count; i++) {
        have_ended = smipc_move_advance(&update->moves[i]) && have_ended;
    }
    for (; have_ended && update->move_count > 0; update->move_count--) {
        if (update->moves[update->move_count - 1].copy.status != SMIPC_OK) {
            update->status = SMIPC_GPU_FAILED;
        }
    }
    return have_ended;
}

bool smipc_rma_update_advance(smipc_rma_update_t *update, smipc_status_t *status)
{
    while (has_finished_stage(update)) {
        if (update->stage == STORING) {
            update->position += update->piece;
            update->stage = IDLE;
        }
        if (update->status != SMIPC_OK || update->position == update->action->length) {
            *status = update->status;
            give_back_copies(update);
            free(update);
            return true;
        }
        update->stage++;
        if (update->stage == LOADING) {
            load(update);
        } else if (update->stage == STORING) {
            store(update);
        } else if (update->uses_kernel) {
            combine_on_gpu(update);
        }
        fetch_if_due(update);
    }
    return false;
}
