/* All the protocols as one. */
#ifndef SMIPC_P2P_PROTOCOLS_TABLE_H
#define SMIPC_P2P_PROTOCOLS_TABLE_H

#include "p2p/protocol.h"

/* The first protocol of a kind that applies, after `previous` unless that is NULL. NULL if none. */
const smipc_protocol_t *smipc_protocol_next(const smipc_transfer_t *transfer,
                                            smipc_protocol_kind_t kind,
                                            const smipc_protocol_t *previous);

/* Those of all protocols that have one, in order, and then NULL. */
extern smipc_describe_t *smipc_describers[];
/* That of the first protocol to have one. NULL while transfers are traced. */
extern smipc_take_at_once_t *smipc_take_at_once;

/* Each calls that function of every protocol that has it. */
void smipc_protocols_start(void);
void smipc_protocols_stop(void);
int smipc_protocols_gpu_progress(uint64_t now);

#endif
