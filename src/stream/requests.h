/* Turns sends and receives into steps, and a wait into the launches that do them. */
#ifndef SMIPC_STREAM_REQUESTS_H
#define SMIPC_STREAM_REQUESTS_H

#include "stream/proxy.h"

typedef struct smipc_stream_request smipc_stream_request_t;

/* The packed bytes [position, position + length) of a buffer, to or from a rank. */
typedef struct smipc_stream_message {
    const smipc_buffer_t *buffer;
    size_t position;
    size_t length;
    int rank;
    int tag;
    bool is_send;
    bool is_captured;
} smipc_stream_message_t;

/* Makes a buffer fit for the calls below. */
smipc_status_t smipc_requests_adopt(const smipc_stream_t *stream, smipc_buffer_t *buffer);
/* It starts with the stream's next wait. NULL after an error has been reported. */
smipc_stream_request_t *smipc_requests_post(smipc_stream_comm_t *comm,
                                            const smipc_stream_message_t *message);
/* Adds it to the next wait, which frees it. `report` may be NULL. */
void smipc_requests_await(smipc_stream_request_t *request, const smipc_stream_report_t *report);
/* Enqueues that wait, and then `reduction` unless it is NULL. If this fails, so does the stream. */
smipc_status_t smipc_requests_launch(smipc_stream_t *stream,
                                     const smipc_stream_reduction_t *reduction);
/* Forgets a communicator's requests. Their steps cannot be taken back, so the stream fails. */
void smipc_requests_abandon(smipc_stream_comm_t *comm);

#endif
