/* A call of smipc_stream.h: its errors, and the checks of its arguments. */
#ifndef SMIPC_API_STREAM_CALL_H
#define SMIPC_API_STREAM_CALL_H

#include "ompi_config.h"

#include "api/smipc_stream.h"
#include "gpu/buffer.h"

typedef struct smipc_api_call {
    const char *name;
    MPI_Comm comm;
    struct smipc_api_comm *state;
    bool is_captured;
} smipc_api_call_t;

/* All of these hand an error to the communicator's handler, and return it. */

int smipc_api_raise(const smipc_api_call_t *call, int error);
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
