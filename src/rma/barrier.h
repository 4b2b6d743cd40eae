/* A dissemination barrier over a window's ranks, which also tells all whether any raised a flag. */
#ifndef SMIPC_RMA_BARRIER_H
#define SMIPC_RMA_BARRIER_H

#include "rma/window.h"

void smipc_rma_barriers_start(void);

void smipc_rma_barrier_enter(smipc_window_t *window, bool raises_flag);
/* True once all ranks have entered. */
bool smipc_rma_barrier_advance(smipc_window_t *window);
/* Returns whether any raised the flag. */
bool smipc_rma_barrier_leave(smipc_window_t *window);

#endif
