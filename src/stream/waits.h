/* Turns a stream's requests into the launches that do them. */
#ifndef SMIPC_STREAM_WAITS_H
#define SMIPC_STREAM_WAITS_H

#include "stream/steps.h"

/* Enqueues a wait for the requests that were added to it, and then `reduction` unless it is NULL.
 * If this fails, so does the stream. */
smipc_status_t smipc_requests_launch(smipc_stream_t *stream,
                                     const smipc_stream_reduction_t *reduction);
/* For a thread that is making progress in MPI. If it has left requests without a wait for a while,
 * a peer may be waiting for those, so this enqueues a kernel that takes them as far as they go. */
void smipc_requests_poke(void);
/* Forgets a communicator's requests. Their steps cannot be taken back, so the stream fails. */
void smipc_requests_abandon(smipc_stream_comm_t *comm);

/* Brings the counters up to date with the kernels', and gives back what they are done with. */
void smipc_stream_tidy(smipc_stream_t *stream);

#endif
