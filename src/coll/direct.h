/* Collectives that work directly on the device buffers of a communicator within one node.
 *
 * The ranks publish their buffers through a control block in the segment, and one rank for each GPU
 * does the work of all that share it. No rank knows beforehand what memory the others pass. One
 * that cannot take part declines, which costs it a single store, and then everybody takes the
 * ordinary algorithm.
 *
 * engine/collectives.h describes these functions, which need the lock but for smipc_direct_decline
 * and smipc_direct_barrier. */
#ifndef SMIPC_COLL_DIRECT_H
#define SMIPC_COLL_DIRECT_H

#include "coll/collective.h"
#include "p2p/comm.h"

typedef struct smipc_team smipc_team_t;

bool smipc_direct_is_possible(smipc_comm_t *comm);
uint64_t smipc_direct_create_control(const smipc_comm_t *comm);
smipc_team_t *smipc_direct_join(const smipc_comm_t *comm, int rank, uint64_t control);
void smipc_direct_leave(smipc_team_t *team);
void smipc_direct_decline(smipc_team_t *team);
void smipc_direct_barrier(smipc_team_t *team, smipc_wait_fn_t wait);
bool smipc_direct_run(smipc_team_t *team, smipc_collective_t *collective, smipc_wait_fn_t wait,
                      smipc_status_t *status);

/* Gives back the control blocks that outlived their teams. */
void smipc_direct_stop(void);

#endif
