/* Direct collectives, as the coll component calls them. Safe from any thread. */
#ifndef SMIPC_ENGINE_COLLECTIVES_H
#define SMIPC_ENGINE_COLLECTIVES_H

#include "coll/direct.h"

/* The answer is the same on all ranks of an intracommunicator. */
bool smipc_team_is_possible(smipc_comm_t *comm);
/* One rank creates the control block, and all join with what it got. */
uint64_t smipc_team_create_control(const smipc_comm_t *comm);
smipc_team_t *smipc_team_join(const smipc_comm_t *comm, int rank, uint64_t control);
void smipc_team_leave(smipc_team_t *team);

/* For each collective, every rank calls this or smipc_direct_decline. False if a rank has
 * declined, in which case no buffer has been touched. */
bool smipc_team_run(smipc_team_t *team, smipc_collective_t *collective, smipc_status_t *status);
/* Counts as one such collective. */
void smipc_team_barrier(smipc_team_t *team);

#endif
