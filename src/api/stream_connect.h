/* The rounds in which the ranks of a communicator tell each other of their ports. */
#ifndef SMIPC_API_STREAM_CONNECT_H
#define SMIPC_API_STREAM_CONNECT_H

#include "api/stream_object.h"

/* Collective over the call's communicator, whose ranks `inner` gets. A rank without a CUDA stream
 * takes part too. Then, and after an error, `core` is NULL and there is no `inner` to free. */
int smipc_api_connect(const smipc_api_call_t *call, MPIX_Stream stream, MPI_Comm *inner,
                      smipc_stream_comm_t **core);

#endif
