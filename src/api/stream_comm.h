/* Streams and their communicators, as MPI's objects. */
#ifndef SMIPC_API_STREAM_COMM_H
#define SMIPC_API_STREAM_COMM_H

#include "ompi_config.h"

#include "api/smipc_stream.h"
#include "api/stream_types.h"
#include "engine/streams.h"

struct smipc_mpix_stream {
    smipc_stream_t *core; /* NULL if it is no CUDA stream */
    size_t references;
    size_t requests;                   /* not yet waited for */
    bool were_captured;                /* those requests */
    _Atomic bool has_reported_failure; /* to the program */
};

typedef struct smipc_api_comm {
    ucs_list_link_t link;
    MPI_Comm comm;               /* MPI_COMM_NULL once the program has freed it */
    MPI_Errhandler last_handler; /* what it had then; only compared, since it may be gone */
    MPI_Comm inner; /* the same ranks, for messages that must not match the program's */
    MPIX_Stream stream;
    smipc_stream_comm_t *core;
    smipc_held_types_t types;
    size_t requests;
} smipc_api_comm_t;

/* An enqueued call, by its MPI name. */
typedef struct smipc_api_call {
    const char *name;
    MPI_Comm comm;
    smipc_api_comm_t *state;
    bool is_captured;
} smipc_api_call_t;

/* Keeps a datatype for as long as the stream needs it. Its last wait must have been enqueued. */
void smipc_api_hold_type(const smipc_api_call_t *call, MPI_Datatype type);

/* All of these hand an error to the communicator's handler, and return it. */

/* Finds `state`, unless it is set, and `is_captured`. Fails if nothing can be enqueued now. */
int smipc_api_begin(smipc_api_call_t *call);
int smipc_api_raise(const smipc_api_call_t *call, int error);
int smipc_api_raise_status(const smipc_api_call_t *call, smipc_status_t status);
/* With a message that gives the reason. */
int smipc_api_refuse(const smipc_api_call_t *call, int error, const char *reason);
int smipc_api_check_root(const smipc_api_call_t *call, int root);
int smipc_api_check_elements(const smipc_api_call_t *call, int count, MPI_Datatype type);
/* Checks a buffer's arguments, and describes `blocks` times `count` elements. */
int smipc_api_describe(const smipc_api_call_t *call, const void *address, int count, int blocks,
                       MPI_Datatype type, smipc_buffer_t *buffer);
/* The same for a datatype that has been checked. */
int smipc_api_describe_all(const smipc_api_call_t *call, const void *address, size_t count,
                           MPI_Datatype type, smipc_buffer_t *buffer);

#endif
