/* Hands what arrives on the UCX lane upward, in the order in which it was sent. */
#ifndef SMIPC_LANE_UCX_RECEIVE_H
#define SMIPC_LANE_UCX_RECEIVE_H

#include "lane/ucx_connection.h"

/* The connections with arrivals that have yet to be handed on. */
extern ucs_list_link_t smipc_ucx_deferring;

void smipc_ucx_receive_start(const smipc_lane_callbacks_t *callbacks, size_t job_size);
/* The module's `arrived`. */
void smipc_ucx_receive(const void *wire, size_t wire_size, void *data, size_t length, bool is_rndv);
/* UCT's handlers, for a direct connection. */
ucs_status_t smipc_ucx_receive_following(void *unused, void *message, size_t size, unsigned flags);
ucs_status_t smipc_ucx_receive_numbered(void *unused, void *message, size_t size, unsigned flags);
/* The connection of such a message. */
smipc_ucx_connection_t *smipc_ucx_direct_sender(const void *message);
/* Outside UCX's callbacks: hands on those whose turn has come. */
void smipc_ucx_dispatch_deferred(void);
/* Before UCX stops. */
void smipc_ucx_receive_stop(void);

#endif
