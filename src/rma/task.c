#include "config.h"

#include "rma/task.h"

#include "rma/update.h"
#include "util/background.h"
#include "util/tuning.h"

void smipc_rma_task_init(smipc_rma_task_t *task, smipc_window_t *window,
                         const smipc_rma_action_t *action)
{
    task->target.context = NULL;
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        task->ends[role].context = NULL;
    }
    task->member = &window->members[action->target];
    task->action = action;
    task->status = SMIPC_OK;
    task->step = SMIPC_RMA_WAITING;
}

void smipc_rma_task_drop(smipc_rma_task_t *task)
{
    smipc_gpu_unmap(&task->target);
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        smipc_gpu_unmap(&task->ends[role]);
    }
}

static bool overlaps_others(const smipc_rma_task_t *task)
{
    const smipc_rma_task_t *other = NULL;

    ucs_list_for_each(other, &task->member->atomics, link)
    {
        if (smipc_rma_overlap(task->action, other->action)) {
            return true;
        }
    }
    return false;
}

/* One process at a time does atomics on a target, but several at once if they lie apart. Others may
 * be waiting, so the progress thread finishes them if the program leaves MPI. */
static bool try_lock(smipc_rma_task_t *task)
{
    smipc_rma_member_t *member = task->member;
    _Atomic bool *lock = &member->control->atomics_lock;

    if (!smipc_list_has_items(&member->atomics)) {
        if (atomic_load_explicit(lock, memory_order_relaxed) ||
            atomic_exchange_explicit(lock, true, memory_order_acquire)) {
            return false;
        }
        member->atomics_admitted = 0;
        smipc_background_hold();
    } else if (member->atomics_admitted >= smipc_tuning.rma_atomics_per_lock ||
               overlaps_others(task)) {
        return false;
    }
    member->atomics_admitted++;
    ucs_list_add_tail(&member->atomics, &task->link);
    return true;
}

static void unlock(smipc_rma_task_t *task)
{
    smipc_rma_member_t *member = task->member;

    ucs_list_del(&task->link);
    if (!smipc_list_has_items(&member->atomics)) {
        atomic_store_explicit(&member->control->atomics_lock, false, memory_order_release);
        smipc_background_release();
    }
}

static void start_move(smipc_rma_task_t *task, smipc_rma_step_t step)
{
    const smipc_place_t target = {&task->target, 0};

    task->step = step;
    if (step == SMIPC_RMA_FETCHING) {
        smipc_move_start(&task->move, target, (smipc_place_t){&task->ends[SMIPC_RMA_RESULT], 0},
                         task->action->length);
    } else {
        smipc_move_start(&task->move, (smipc_place_t){&task->ends[SMIPC_RMA_OPERAND], 0}, target,
                         task->action->length);
    }
}

static void begin(smipc_rma_task_t *task)
{
    const smipc_rma_action_t *action = task->action;

    if (action->kind >= SMIPC_RMA_COMBINE) {
        task->step = SMIPC_RMA_UPDATING;
        task->update = smipc_rma_update_start(action, &task->target, task->ends,
                                              task->member->window->combine);
    } else {
        start_move(task, smipc_rma_has(action, SMIPC_RMA_RESULT) ? SMIPC_RMA_FETCHING
                                                                 : SMIPC_RMA_STORING);
    }
}

static bool have_moves_ended(smipc_rma_task_t *task)
{
    while (smipc_move_advance(&task->move)) {
        task->status = task->move.copy.status;
        if (task->status != SMIPC_OK || task->step == SMIPC_RMA_STORING ||
            !smipc_rma_has(task->action, SMIPC_RMA_OPERAND)) {
            return true;
        }
        start_move(task, SMIPC_RMA_STORING);
    }
    return false;
}

bool smipc_rma_task_advance(smipc_rma_task_t *task)
{
    const bool is_atomic = smipc_rma_is_atomic(task->action);

    if (task->step == SMIPC_RMA_WAITING) {
        if (is_atomic && !try_lock(task)) {
            return false;
        }
        begin(task);
    }
    if (task->step == SMIPC_RMA_UPDATING ? !smipc_rma_update_advance(task->update, &task->status)
                                         : !have_moves_ended(task)) {
        return false;
    }
    if (is_atomic) {
        unlock(task);
    }
    smipc_rma_task_drop(task);
    return true;
}
