/* The streams that a rank has in a communicator: one, or any number if it is multiplexed. */
#ifndef SMIPC_API_STREAM_SET_H
#define SMIPC_API_STREAM_SET_H

#include "api/stream_object.h"

typedef struct smipc_stream_set {
    int count;
    MPIX_Stream *streams;
    int *counts; /* of each rank; NULL unless it is multiplexed */
    /* The messages to a stream of index i > 0 travel on the communicator `channels[i - 1]`. */
    int channel_count;
    MPI_Comm *channels;
} smipc_stream_set_t;

/* Collective if `is_multiplexed`. Returns an MPI error, and then leaves nothing to close. */
int smipc_stream_set_open(smipc_stream_set_t *set, MPI_Comm comm, int count,
                          const MPIX_Stream *streams, bool is_multiplexed);
void smipc_stream_set_close(smipc_stream_set_t *set);

#endif
