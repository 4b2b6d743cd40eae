/* Stream-ordered calls, as the public library makes them. Those on one stream must come from one
 * thread at a time. stream/ says what each does. */
#ifndef SMIPC_ENGINE_STREAMS_H
#define SMIPC_ENGINE_STREAMS_H

#include "engine/lock.h"
#include "stream/collectives.h"
#include "stream/requests.h"

smipc_stream_t *smipc_stream_wrap(void *handle);

/* For a stream that has failed: says why, and tells the peers that the watchdog cannot. */
void smipc_stream_announce_failure(smipc_stream_t *stream);
/* Waits until nothing of it is running. Requests that were not waited for fail the stream. */
void smipc_stream_comm_drain(smipc_stream_comm_t *comm);
/* After that. False if a message is stuck, which keeps its communicator and datatype in use. */
bool smipc_stream_comm_close(smipc_stream_comm_t *comm);

/* For the whole of `buffer`, which takes the place of the message's own. */
smipc_status_t smipc_stream_post(smipc_stream_comm_t *comm, smipc_buffer_t *buffer,
                                 smipc_stream_message_t message, smipc_stream_request_t **request);

#endif
