/* Carries out an action in a process that reaches all its memory: the origin, the target, or the
 * rank that owns their GPU. */
#ifndef SMIPC_RMA_TASK_H
#define SMIPC_RMA_TASK_H

#include "gpu/move.h"
#include "rma/window.h"

typedef enum smipc_rma_step {
    SMIPC_RMA_WAITING, /* for the target's lock on atomics */
    SMIPC_RMA_UPDATING,
    SMIPC_RMA_FETCHING,
    SMIPC_RMA_STORING
} smipc_rma_step_t;

typedef struct smipc_rma_task {
    /* The caller sets these, after smipc_rma_task_init. */
    smipc_mapping_t target;
    smipc_mapping_t ends[SMIPC_RMA_ROLES];

    smipc_rma_member_t *member;
    const smipc_rma_action_t *action;
    smipc_status_t status;
    smipc_rma_step_t step;
    ucs_list_link_t link;
    struct smipc_rma_update *update;
    smipc_move_t move;
} smipc_rma_task_t;

/* The action must stay until the task has ended. */
void smipc_rma_task_init(smipc_rma_task_t *task, smipc_window_t *window,
                         const smipc_rma_action_t *action);
/* Closes the ends of a task that is not carried out. */
void smipc_rma_task_drop(smipc_rma_task_t *task);
/* True once it has ended, and has closed its ends. Tasks keep no order among themselves. */
bool smipc_rma_task_advance(smipc_rma_task_t *task);

#endif
