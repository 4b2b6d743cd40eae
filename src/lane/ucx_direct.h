/* Small messages on UCT directly. UCP's active messages take twice the instructions of UCT's, so a
 * peer that gets many bursts is given a second connection, on the transport that UCP chose for it.
 * The two share one sequence of numbers, which puts their messages back in order. ucx_handshake.c
 * makes the connection, and ucx_wire.h has the format. */
#ifndef SMIPC_LANE_UCX_DIRECT_H
#define SMIPC_LANE_UCX_DIRECT_H

#include "lane/ucx_connection.h"
#include "util/tuning.h"

/* Values of the tuning's ucx_direct. */
enum {
    SMIPC_UCX_DIRECT_OFF = 0,
    SMIPC_UCX_DIRECT_ON_TCP = 2
};

/* The connections that have something for smipc_ucx_handshakes_progress to do. */
extern ucs_list_link_t smipc_ucx_handshaking;
/* The number of the lane's progress calls. A burst lies between two. */
extern uint32_t smipc_ucx_progress_calls;

/* Is the transport that UCP chose one on which a message costs so little that it matters how it is
 * sent? UCP's endpoint must exist. */
bool smipc_ucx_is_fast(const smipc_ucx_connection_t *connection, smipc_uct_name_t *name);

/* For a small message that has gone by UCP. */
static inline void smipc_ucx_direct_note_send(smipc_ucx_connection_t *connection)
{
    smipc_ucx_direct_t *direct = &connection->direct;

    if (direct->burst_start != smipc_ucx_progress_calls) {
        direct->burst_start = smipc_ucx_progress_calls;
        direct->burst_length = 0;
    } else if (++direct->burst_length >= smipc_tuning.burst_length &&
               ++direct->sent_in_bursts == smipc_tuning.ucx_direct_after) {
        smipc_list_add_once(&smipc_ucx_handshaking, &direct->link);
    }
}

/* A message that overtook one which UCP still holds would be complete, and its sender free to leave
 * MPI, while the receiver could not take it. */
static inline bool smipc_ucx_direct_takes(const smipc_ucx_connection_t *connection, size_t length)
{
    return length < connection->direct.limit && connection->operations_in_ucp == 0;
}

/* Sends what UCP would have been given. UCS_ERR_NO_RESOURCE if there is no room now. */
ucs_status_t smipc_ucx_direct_send(smipc_ucx_connection_t *connection, const smipc_ucx_wire_t *wire,
                                   size_t wire_size, const void *data, size_t length);

/* Lets messages take the connection, and stops that. */
void smipc_ucx_direct_open(smipc_ucx_connection_t *connection, const uct_iface_attr_t *attributes);
void smipc_ucx_direct_shut(smipc_ucx_connection_t *connection);

#endif
