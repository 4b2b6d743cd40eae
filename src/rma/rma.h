/* Starts, drives and stops one-sided communication. */
#ifndef SMIPC_RMA_RMA_H
#define SMIPC_RMA_RMA_H

#include <stddef.h>

void smipc_rma_start(void);
void smipc_rma_stop(void);

/* For the function below. */
extern size_t smipc_rma_window_count;
int smipc_rma_progress_windows(void);

/* Returns the number of events. The copies that it submits have yet to be launched. */
static inline int smipc_rma_progress(void)
{
    return smipc_rma_window_count != 0 ? smipc_rma_progress_windows() : 0;
}

#endif
