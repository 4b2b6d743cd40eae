/* The memory in a window: each rank's regions, and how its neighbours find and map them. */
#ifndef SMIPC_RMA_EXPOSURE_H
#define SMIPC_RMA_EXPOSURE_H

#include "rma/window.h"

/* For a contiguous buffer that has not been bound. */
smipc_status_t smipc_rma_attach(smipc_window_t *window, const smipc_buffer_t *buffer);
smipc_status_t smipc_rma_detach(smipc_window_t *window, uintptr_t base);
/* Waits for the program's plain copies to its own regions, before other ranks may access them. */
smipc_status_t smipc_rma_settle(const smipc_window_t *window);
/* Tells the window of a bound buffer's context, in which it may then map the others' memory. */
void smipc_rma_offer_context(smipc_window_t *window, const smipc_buffer_t *buffer);

/* For a window that is not dynamic: maps the neighbours' memory, to stay. SMIPC_MAPPED means that
 * no access of this rank's will need its target. */
smipc_map_result_t smipc_rma_pin(smipc_window_t *window);
void smipc_rma_unpin(smipc_window_t *window);

/* Does the action start and end in regions of its target? Another node's dynamic window is given
 * the benefit of the doubt. The target checks the rest, in smipc_rma_own_part. */
bool smipc_rma_is_in_range(const smipc_window_t *window, const smipc_rma_action_t *action);
/* For an action on this rank. False if it is out of range. */
bool smipc_rma_own_part(const smipc_window_t *window, const smipc_rma_action_t *action,
                        smipc_layout_t *layout, smipc_buffer_t *part);
/* False, with no end to close, if this process cannot reach that memory now. */
bool smipc_rma_reach(smipc_window_t *window, const smipc_rma_action_t *action,
                     smipc_layout_t *layout, smipc_mapping_t *end);

#endif
