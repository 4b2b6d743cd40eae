/* When a rank may access another: locks, post and start, and what a fence keeps back. None of these
 * waits, and the caller completes an epoch's operations before it closes it. */
#ifndef SMIPC_RMA_EPOCH_H
#define SMIPC_RMA_EPOCH_H

#include "rma/window.h"

void smipc_rma_epochs_start(void);
/* Returns the number of events. */
int smipc_rma_epochs_progress(void);
void smipc_rma_epochs_stop(void);

/* Is there an access epoch on the member? */
bool smipc_rma_may_access(const smipc_rma_member_t *member);
/* `is_awaited` if the program may wait for the operation before the epoch ends. */
void smipc_rma_note_access(smipc_rma_member_t *member, bool is_awaited);
/* May the epoch's operations be carried out now? Asking also works towards that. */
bool smipc_rma_is_open(smipc_rma_member_t *member);

/* Is this rank free to open an epoch of another kind than it has? */
bool smipc_rma_has_no_epoch(const smipc_window_t *window);

/* Without MPS, the GPU's owner makes the copies of all that share it. It is known only once they
 * have all come, so a fence's operations are kept for the closing one. */
void smipc_rma_enter_fence(smipc_window_t *window);
/* True once they have been let go. */
bool smipc_rma_release_fence_operations(smipc_window_t *window);
void smipc_rma_leave_fence(smipc_window_t *window, bool opens_epoch);

void smipc_rma_begin_lock(smipc_rma_member_t *member, smipc_rma_lock_t lock);
bool smipc_rma_is_locked(const smipc_rma_member_t *member);
/* The epoch is closed at once, or else when the member has answered. */
void smipc_rma_begin_unlock(smipc_rma_member_t *member);

void smipc_rma_begin_access(smipc_rma_member_t *member, bool awaits_post);
/* For a member that is open. */
void smipc_rma_end_access(smipc_rma_member_t *member, bool has_failed);
/* Counts the member's completion as awaited. */
void smipc_rma_expose_to(smipc_rma_member_t *member, bool notifies);

#endif
