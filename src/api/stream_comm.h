/* The communicators that have streams. What smipc knows of one is an attribute of it. */
#ifndef SMIPC_API_STREAM_COMM_H
#define SMIPC_API_STREAM_COMM_H

#include "api/stream_set.h"
#include "api/stream_types.h"

typedef struct smipc_api_comm {
    ucs_list_link_t link;
    /* MPI_COMM_NULL once the program has freed it, and for a duplicate until its first use. */
    MPI_Comm comm;
    MPI_Errhandler last_handler; /* stands in meanwhile; only compared, since it may be gone */
    smipc_stream_set_t set;
    bool has_cuda_ranks; /* so a duplicate needs ports too */
    bool is_open;
    bool is_freed; /* by the program */
    size_t persistent_requests;

    /* For the enqueued calls. The first is NULL unless it is open and has a CUDA stream. */
    smipc_stream_comm_t *core;
    MPI_Comm inner;    /* the same ranks, for messages that must not match the program's */
    MPI_Comm retained; /* the program's, if the engine has been given it; or NULL */
    MPIX_Stream stream;
    smipc_held_types_t types;
    size_t requests; /* not yet waited for */
} smipc_api_comm_t;

/* Keeps a datatype for as long as the stream needs it. Its last wait must have been enqueued. */
void smipc_api_hold_type(const smipc_api_call_t *call, MPI_Datatype type);

/* A persistent request keeps its communicator open. The last to go may close it, and wait for the
 * GPU as MPI_Comm_free would have. */
void smipc_api_comm_add_persistent(smipc_api_comm_t *state);
void smipc_api_comm_drop_persistent(smipc_api_comm_t *state);

/* All of these hand an error to the communicator's handler, and return it. */

/* Sets the call's `state`, to NULL for an ordinary communicator. */
int smipc_api_find_state(smipc_api_call_t *call);
/* The same, and fails unless the communicator takes enqueued calls. */
int smipc_api_find_cuda_stream(smipc_api_call_t *call);
/* Finds `state`, unless it is set, and `is_captured`. Fails if nothing can be enqueued now. */
int smipc_api_begin(smipc_api_call_t *call);
int smipc_api_raise_status(const smipc_api_call_t *call, smipc_status_t status);

#endif
