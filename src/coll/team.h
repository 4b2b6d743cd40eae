/* A communicator's ranks, for one series of collectives that all of them start in the same order.
 * The collectives are direct if the ranks share a node, and else hierarchical. */
#ifndef SMIPC_COLL_TEAM_H
#define SMIPC_COLL_TEAM_H

#include "coll/collective.h"
#include "p2p/comm.h"

typedef struct smipc_team smipc_team_t;

/* Where a communicator's ranks are. All ranks of an intracommunicator find the same. */
typedef enum smipc_locality {
    SMIPC_NO_TEAM,
    SMIPC_WITHIN_NODE,
    SMIPC_ACROSS_NODES
} smipc_locality_t;

/* Each persistent collective is a series of its own, numbered from the last of these on. */
enum {
    SMIPC_SERIES_BLOCKING,
    SMIPC_SERIES_NONBLOCKING,
    SMIPC_SERIES_ROLL, /* within a node, it has a place for each persistent collective set up */
    SMIPC_SERIES_PERSISTENT
};

smipc_locality_t smipc_team_locality(smipc_comm_t *comm);
/* Waits for nobody. A persistent series within a node needs the team of SMIPC_SERIES_ROLL. A rank
 * that would abstain from all of it abstains once there instead. Otherwise `roll` is NULL. */
smipc_team_t *smipc_team_create(smipc_comm_t *comm, int rank, smipc_locality_t locality,
                                uint32_t series, smipc_team_t *roll);
/* Within a node, a rank may do this early: it then abstains from every later collective. */
void smipc_team_destroy(smipc_team_t *team);

/* Binds the buffers. The collective must stay until it has ended, which may be at once. */
void smipc_team_start(smipc_team_t *team, smipc_collective_t *collective);

/* Within a node, these need no lock in the blocking series, or on the roll. */
void smipc_team_abstain(smipc_team_t *team);
bool smipc_team_have_all_come(const smipc_team_t *team);

extern ucs_list_link_t smipc_busy_teams;
int smipc_busy_teams_progress(void);
void smipc_teams_stop(void);

static inline int smipc_teams_progress(void)
{
    return smipc_list_has_items(&smipc_busy_teams) ? smipc_busy_teams_progress() : 0;
}

#endif
