/* What an MPIX_Stream points to. */
#ifndef SMIPC_API_STREAM_OBJECT_H
#define SMIPC_API_STREAM_OBJECT_H

#include "api/stream_call.h"
#include "engine/streams.h"

struct smipc_mpix_stream {
    smipc_stream_t *core; /* NULL if it is no CUDA stream */
    _Atomic size_t references;
    size_t requests;                   /* not yet waited for */
    bool were_captured;                /* those requests */
    bool wants_thread;                 /* under the engine's lock */
    _Atomic bool has_reported_failure; /* to the program */
};

/* Both take MPIX_STREAM_NULL too. */
void smipc_api_stream_retain(MPIX_Stream stream);
void smipc_api_stream_release(MPIX_Stream stream);

#endif
