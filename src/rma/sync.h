/* A window's synchronization calls, under MPI's names. They need the engine's lock, which is
 * dropped while they wait. Those that complete operations return the first failure among them. */
#ifndef SMIPC_RMA_SYNC_H
#define SMIPC_RMA_SYNC_H

#include "rma/window.h"

enum {
    SMIPC_ALL_RANKS = -1
};

smipc_status_t smipc_rma_win_fence(smipc_window_t *window, bool opens_epoch);

/* `is_checked` is false if the program has promised that the matching calls have been made. */
smipc_status_t smipc_rma_win_start(smipc_window_t *window, const int *ranks, int count,
                                   bool is_checked);
smipc_status_t smipc_rma_win_complete(smipc_window_t *window);
smipc_status_t smipc_rma_win_post(smipc_window_t *window, const int *ranks, int count,
                                  bool is_checked);
smipc_status_t smipc_rma_win_wait(smipc_window_t *window);
smipc_status_t smipc_rma_win_test(smipc_window_t *window, bool *has_ended);

/* `rank` may be SMIPC_ALL_RANKS. */
smipc_status_t smipc_rma_win_lock(smipc_window_t *window, int rank, smipc_rma_lock_t lock);
smipc_status_t smipc_rma_win_unlock(smipc_window_t *window, int rank);
smipc_status_t smipc_rma_win_flush(smipc_window_t *window, int rank);

smipc_status_t smipc_rma_win_sync(smipc_window_t *window);

/* How the engine makes progress for this layer. Both drop the lock meanwhile. */
typedef struct smipc_rma_callbacks {
    /* Once, in smipc alone or in all of the MPI library. */
    void (*poll)(bool in_whole_library);
    /* Until `is_over` holds, and the window's headers have left. */
    void (*await)(smipc_window_t *window, bool (*is_over)(smipc_window_t *window, void *argument),
                  void *argument);
} smipc_rma_callbacks_t;

extern smipc_rma_callbacks_t smipc_rma_callbacks;

/* A barrier. Returns whether any rank has passed true. */
bool smipc_rma_vote(smipc_window_t *window, bool vote);
smipc_status_t smipc_rma_end_epochs(smipc_window_t *window);

#endif
