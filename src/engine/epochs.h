/* A window's synchronization calls, under MPI's names. Safe from any thread. Those that complete
 * operations return the first failure among them. */
#ifndef SMIPC_ENGINE_EPOCHS_H
#define SMIPC_ENGINE_EPOCHS_H

#include "rma/window.h"

enum {
    SMIPC_ALL_RANKS = -1
};

smipc_status_t smipc_window_fence(smipc_window_t *window, bool opens_epoch);

/* `is_checked` is false if the program has promised that the matching calls have been made. */
smipc_status_t smipc_window_start(smipc_window_t *window, const int *ranks, int count,
                                  bool is_checked);
smipc_status_t smipc_window_complete(smipc_window_t *window);
smipc_status_t smipc_window_post(smipc_window_t *window, const int *ranks, int count,
                                 bool is_checked);
smipc_status_t smipc_window_wait(smipc_window_t *window);
smipc_status_t smipc_window_test(smipc_window_t *window, bool *has_ended);

/* These three also take SMIPC_ALL_RANKS. */
smipc_status_t smipc_window_lock(smipc_window_t *window, int rank, smipc_rma_lock_t lock);
smipc_status_t smipc_window_unlock(smipc_window_t *window, int rank);
smipc_status_t smipc_window_flush(smipc_window_t *window, int rank);

smipc_status_t smipc_window_sync(smipc_window_t *window);

/* The rest are for this layer, under the lock, which they drop while they wait. */

/* Makes progress until `is_over` holds, and the window's headers have left. */
void smipc_window_await(smipc_window_t *window,
                        bool (*is_over)(smipc_window_t *window, void *argument), void *argument);
/* A barrier. Returns whether any rank has passed true. */
bool smipc_window_vote(smipc_window_t *window, bool vote);
smipc_status_t smipc_window_end_epochs(smipc_window_t *window);

#endif
