/* Turns sends and receives into steps. */
#ifndef SMIPC_STREAM_REQUESTS_H
#define SMIPC_STREAM_REQUESTS_H

#include "stream/waits.h"

/* The packed bytes [position, position + length) of a buffer, to or from a rank. The tag of a
 * receive may be SMIPC_ANY, and so may its rank if all ranks have streams. */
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

#endif
