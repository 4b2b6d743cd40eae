/* Times the requests of rendezvous for pml_smipc_stats. A request may outlast its transfer, while a
 * lane or the GPU still copies, so the time ends with the request. */
#ifndef SMIPC_P2P_TIMING_H
#define SMIPC_P2P_TIMING_H

#include "p2p/request.h"
#include "util/counters.h"

/* Takes the place of the request's `done` until it completes, and so costs other requests nothing.
 */
void smipc_timing_begin(smipc_request_t *request, bool is_send);
void smipc_timing_set_path(const smipc_request_t *request, smipc_path_t path);
/* For a request that never completes, since its owner keeps a hold. It need not have been timed. */
void smipc_timing_end(const smipc_request_t *request);
void smipc_timings_discard(void);

#endif
