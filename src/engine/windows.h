/* One-sided communication, as the osc component calls it. Safe from any thread. */
#ifndef SMIPC_ENGINE_WINDOWS_H
#define SMIPC_ENGINE_WINDOWS_H

#include "engine/lock.h"
#include "rma/exposure.h"
#include "rma/sync.h"

void smipc_windows_start(void);

/* The caller sets all of `own` but `control`, and gathers it from all ranks for smipc_window_open.
 * `comm` must serve nothing else. Unless the window is dynamic, it is first given its memory by
 * smipc_rma_attach. */
smipc_window_t *smipc_window_create(smipc_comm_t *comm, int rank, bool is_dynamic,
                                    smipc_rma_combiner_t combine, smipc_rma_member_info_t *own);
/* Collective. If any rank is not ready, returns false on all, and the window is gone. */
bool smipc_window_open(smipc_window_t *window, const smipc_rma_member_info_t *infos, bool is_ready);
/* Collective. Ends the epochs that the program has left open. */
smipc_status_t smipc_window_free(smipc_window_t *window);

/* Has the progress thread answer the other ranks while the program is outside MPI. Only a dynamic
 * window needs to be told. */
void smipc_window_serve(smipc_window_t *window);

/* Unless this returns SMIPC_OK, nothing is done. The layouts must stay until the window is idle. */
smipc_status_t smipc_window_access(smipc_window_t *window, smipc_rma_access_t *access);

#endif
