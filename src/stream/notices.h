/* Tells of a stream's failure to the ranks that the watchdog cannot reach, such as those of other
 * nodes. They would otherwise wait for its messages for ever. */
#ifndef SMIPC_STREAM_NOTICES_H
#define SMIPC_STREAM_NOTICES_H

#include "stream/ports.h"

/* From now on a notice fails the communicator's stream. A rank that waits for such a peer has a
 * proxy operation, so the progress thread is running to receive it. */
void smipc_stream_notices_listen(smipc_stream_comm_t *comm);
/* If the stream has failed, sends the notices of its communicators, once. */
void smipc_stream_notices_send(smipc_stream_t *stream);
/* Stops listening. False if a notice is still under way, so that the communicator must stay. */
bool smipc_stream_notices_drop(smipc_stream_comm_t *comm);

#endif
