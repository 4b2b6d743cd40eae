/* Reductions of a communicator whose ranks all reach each other through ports, in one launch and
 * without messages. */
#ifndef SMIPC_STREAM_TEAM_H
#define SMIPC_STREAM_TEAM_H

#include "stream/waits.h"

typedef struct smipc_team_reduction {
    const smipc_buffer_t *send;
    const smipc_buffer_t *receive; /* it gets the result's bytes [first, first + length) */
    size_t first;
    size_t length;
    smipc_arithmetic_t arithmetic;
    bool are_shares_whole; /* each rank gets all of the result, or none */
    bool is_captured;
} smipc_team_reduction_t;

/* For a communicator with a team, and operands that are not empty. The buffers have been adopted.
 * After an error the stream has failed. */
smipc_status_t smipc_stream_team_reduce(smipc_stream_comm_t *comm,
                                        const smipc_team_reduction_t *reduction);

#endif
