/* The messages that a rank has in flight for one step of a collective across nodes. */
#ifndef SMIPC_COLL_MESSAGES_H
#define SMIPC_COLL_MESSAGES_H

#include "p2p/comm.h"

enum {
    SMIPC_STEP_MESSAGES = 2,
    SMIPC_SERIES_TAGS = 4
};

typedef struct smipc_coll_message {
    smipc_request_t request;
    bool is_busy;
} smipc_coll_message_t;

typedef struct smipc_coll_step {
    smipc_comm_t *comm;
    int rank;
    int32_t tag;
    int count;
    smipc_coll_message_t messages[SMIPC_STEP_MESSAGES];
} smipc_coll_step_t;

/* `tag` is less than SMIPC_SERIES_TAGS. Steps that differ in it or in the series do not mix. */
void smipc_coll_step_init(smipc_coll_step_t *step, smipc_comm_t *comm, int rank, uint32_t series,
                          int tag);

/* These do nothing with an empty buffer. Unless `status` is OK the receiver gets an error. */
void smipc_coll_step_send(smipc_coll_step_t *step, int rank, smipc_buffer_t buffer,
                          smipc_status_t status);
void smipc_coll_step_receive(smipc_coll_step_t *step, int rank, smipc_buffer_t buffer);
/* True once no message is in flight. Sets `status` if one has failed. */
bool smipc_coll_step_finish(smipc_coll_step_t *step, smipc_status_t *status);

/* A part of a contiguous buffer. */
static inline smipc_buffer_t smipc_buffer_part(const smipc_buffer_t *whole, uint64_t position,
                                               uint64_t length)
{
    smipc_buffer_t part = *whole;

    part.origin += position;
    part.length = length;
    return part;
}

#endif
