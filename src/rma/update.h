/* Reads a target's data, combines or compares it with an operand, and writes it back. */
#ifndef SMIPC_RMA_UPDATE_H
#define SMIPC_RMA_UPDATE_H

#include "gpu/move.h"
#include "rma/access.h"

typedef struct smipc_rma_update smipc_rma_update_t;

/* `ends` are by role. All must stay until it has ended, and no other atomic may touch the bytes. */
smipc_rma_update_t *smipc_rma_update_start(const smipc_rma_action_t *action,
                                           const smipc_mapping_t *target,
                                           const smipc_mapping_t *ends,
                                           smipc_rma_combiner_t combine);
/* True, with the status, once it has ended and has been freed. */
bool smipc_rma_update_advance(smipc_rma_update_t *update, smipc_status_t *status);

#endif
