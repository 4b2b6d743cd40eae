/* Stream-ordered calls, as the public library makes them. Those on one stream must come from one
 * thread at a time. stream/ says what each does. */
#ifndef SMIPC_ENGINE_STREAMS_H
#define SMIPC_ENGINE_STREAMS_H

#include "stream/collectives.h"
#include "stream/requests.h"

smipc_stream_t *smipc_stream_wrap(void *handle);
void smipc_stream_free(smipc_stream_t *stream);

smipc_stream_comm_t *smipc_stream_comm_offer(smipc_stream_t *stream, smipc_comm_t *comm, int rank,
                                             smipc_stream_offer_t *offer);
bool smipc_stream_comm_map(smipc_stream_comm_t *comm, const smipc_stream_offer_t *offers,
                           bool *reaches);
void smipc_stream_comm_settle(smipc_stream_comm_t *comm, const bool *is_reached);
/* For a stream that has failed: says why, and tells the peers that the watchdog cannot. */
void smipc_stream_announce_failure(smipc_stream_t *stream);
/* Waits until nothing of it is running. Requests that were not waited for fail the stream. */
void smipc_stream_comm_drain(smipc_stream_comm_t *comm);
/* After that. False if a message is stuck, which keeps its communicator and datatype in use. */
bool smipc_stream_comm_close(smipc_stream_comm_t *comm);

/* For the whole of `buffer`, which takes the place of the message's own. */
smipc_status_t smipc_stream_post(smipc_stream_comm_t *comm, smipc_buffer_t *buffer,
                                 smipc_stream_message_t message, smipc_stream_request_t **request);
void smipc_stream_await(smipc_stream_request_t *request, const smipc_stream_report_t *report);
smipc_status_t smipc_stream_launch(smipc_stream_t *stream);
smipc_status_t smipc_stream_run(smipc_stream_comm_t *comm, smipc_stream_collective_t *collective);

#endif
