/* The request of an enqueued send or receive, as one of Open MPI's. */
#ifndef SMIPC_API_STREAM_REQUEST_H
#define SMIPC_API_STREAM_REQUEST_H

#include "api/stream_comm.h"

#include "ompi/request/request.h"

/* To Open MPI's own waits and tests an active one has ended with an error, so they neither hang nor
 * lie. */
typedef struct smipc_api_request {
    ompi_request_t super;
    smipc_api_comm_t *state;
    smipc_stream_request_t *core; /* NULL for MPI_PROC_NULL */
    MPI_Datatype type;
    smipc_buffer_t buffer;
    int rank;
    int tag;
    bool is_send;
    bool is_active; /* started, and not yet waited for */
    bool is_listed; /* in the call that is being checked */
} smipc_api_request_t;

/* What a send or receive call was given. */
typedef struct smipc_api_message {
    const void *address;
    int count;
    MPI_Datatype type;
    int rank;
    int tag;
    bool is_send;
} smipc_api_message_t;

/* Checks the message, and makes a request that is not active yet. Raises its error. */
int smipc_api_request_create(const smipc_api_call_t *call, const smipc_api_message_t *given,
                             bool is_persistent, MPI_Request *handle);
/* It must not be active. */
void smipc_api_request_destroy(MPI_Request handle);
/* NULL for a request of any other kind. */
smipc_api_request_t *smipc_api_request_of(MPI_Request handle);

/* A request cannot be taken back, so the stream fails if only some of them have started. */
smipc_status_t smipc_api_requests_start(const smipc_api_call_t *call, int count,
                                        const MPI_Request *handles);
/* Adds it to the next wait. One that is null or not active only gets an empty status. */
void smipc_api_request_await(MPI_Request handle, MPI_Status *status);
/* Enqueues that wait, and raises `earlier` or else its own error. The requests end whatever the
 * result, and only the persistent ones stay. */
int smipc_api_requests_launch(const smipc_api_call_t *call, int count, MPI_Request *handles,
                              smipc_status_t earlier);

#endif
