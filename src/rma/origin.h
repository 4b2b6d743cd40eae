/* This rank's operations, from their call until they are complete at the target. */
#ifndef SMIPC_RMA_ORIGIN_H
#define SMIPC_RMA_ORIGIN_H

#include "rma/window.h"

void smipc_rma_origin_start(void);
/* Returns the number of events. */
int smipc_rma_origin_progress(void);
void smipc_rma_origin_stop(void);

/* The buffers must be bound. Unless this returns SMIPC_OK, nothing has been or will be done. */
smipc_status_t smipc_rma_issue(smipc_window_t *window, const smipc_rma_access_t *access);

/* Have the operations up to this serial number ended? */
bool smipc_rma_is_flushed(const smipc_rma_member_t *member, uint64_t serial);
bool smipc_rma_is_all_flushed(const smipc_window_t *window, uint64_t serial);
/* The first failure since the last such call. */
smipc_status_t smipc_rma_take_failure(smipc_rma_member_t *member);
smipc_status_t smipc_rma_take_any_failure(smipc_window_t *window);

#endif
