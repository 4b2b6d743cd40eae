/* The receiver's side of a pipelined message. */
#ifndef SMIPC_P2P_REASSEMBLY_H
#define SMIPC_P2P_REASSEMBLY_H

#include "p2p/transfer.h"

/* The type of a fragment whose data the lane carries. */
extern uint8_t smipc_data_type;

void smipc_reassembly_start(void);

/* Starts to put a fragment's data into the request's buffer. False if that is out of reach, and has
 * been asked for again. */
typedef bool (*smipc_deliver_fn_t)(smipc_request_t *request,
                                   const smipc_fragment_header_t *fragment,
                                   const smipc_arrival_t *arrival);

/* The body of any fragment's handler. The message counts under the path of its first fragment. */
void smipc_reassemble(const smipc_arrival_t *arrival, smipc_path_t path,
                      smipc_deliver_fn_t deliver);

#endif
