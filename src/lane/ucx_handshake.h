/* Makes and closes the direct connections of ucx_direct.h.
 *
 * Each end offers its address, connects to the other's, and says so. Once both have, each sends a
 * test message on the new connection, and uses it only when the other reports that message. All
 * else goes by UCP, which goes on serving alone if any step fails. */
#ifndef SMIPC_LANE_UCX_HANDSHAKE_H
#define SMIPC_LANE_UCX_HANDSHAKE_H

#include "lane/ucx_direct.h"

/* NULL until the first direct connection needs it. All of them share it. */
extern smipc_uct_transport_t *smipc_ucx_transport;

/* In MPI_Init, whether or not the lane is used. */
void smipc_ucx_handshakes_register(void);
/* Outside UCX's callbacks. */
void smipc_ucx_handshakes_progress(void);
/* Has some direct connection yet to deliver what it was given? */
bool smipc_ucx_directs_are_sending(void);
void smipc_ucx_directs_stop(void);

#endif
