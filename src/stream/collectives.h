/* Stream-ordered collectives, made of the stream's own messages. So they take any memory and reach
 * any rank, and the ranks need agree on nothing but the arguments. */
#ifndef SMIPC_STREAM_COLLECTIVES_H
#define SMIPC_STREAM_COLLECTIVES_H

#include "stream/ports.h"

typedef enum smipc_stream_collective_kind {
    SMIPC_STREAM_ALLREDUCE,
    SMIPC_STREAM_BCAST,
    SMIPC_STREAM_ALLGATHER,
    SMIPC_STREAM_ALLTOALL
} smipc_stream_collective_kind_t;

/* A buffer of blocks holds those of all ranks, in order. A broadcast is in place. */
typedef struct smipc_stream_collective {
    smipc_stream_collective_kind_t kind;
    smipc_buffer_t send; /* in place, the same as the other */
    smipc_buffer_t receive;
    bool is_in_place;
    bool is_captured;
    int root;
    smipc_arithmetic_t arithmetic;
} smipc_stream_collective_t;

/* A bad buffer leaves the stream as it was. After any other error the stream has failed. */
smipc_status_t smipc_stream_collective_enqueue(smipc_stream_comm_t *comm,
                                               smipc_stream_collective_t *collective);

#endif
