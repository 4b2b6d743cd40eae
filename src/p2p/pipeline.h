/* Issues the fragments of pipelined sends. A peer's sends go round robin, and each peer has a
 * budget of its own, so that a receiver outside MPI holds up nobody else. */
#ifndef SMIPC_P2P_PIPELINE_H
#define SMIPC_P2P_PIPELINE_H

#include "p2p/transfer.h"

/* The transfer may be finished at once. */
void smipc_pipeline_add(smipc_transfer_t *transfer);
int smipc_pipeline_progress(void);
void smipc_pipeline_stop(void);

#endif
