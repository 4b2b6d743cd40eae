/* What blocking and other calls share on their way to the engine's collectives. */
#ifndef SMIPC_MCA_COLL_DIRECT_H
#define SMIPC_MCA_COLL_DIRECT_H

#include "mca/coll/coll.h"

#include "engine/collectives.h"

/* A call in the engine's terms. A persistent one keeps this from start to start. */
struct smipc_coll_plan {
    smipc_collective_t collective;
    struct smipc_mpi_buffer stretch[SMIPC_SIDES];
};

struct smipc_coll_teams {
    smipc_locality_t locality;
    smipc_team_t *team[SMIPC_SERIES_PERSISTENT]; /* each NULL at first */
    bool has_compared_sizes;
    smipc_exchange_t *with; /* for blocking calls; NULL at first */
};

/* direct.c */
struct smipc_coll_teams *smipc_coll_teams_of(struct smipc_coll_module *module);
/* Must the call be put to a team? Every rank finds the same. */
bool smipc_coll_is_for_team(const struct smipc_coll_call *call);
/* If so, a rank gets that team. That of a persistent call is new, and the caller's to leave. */
smipc_team_t *smipc_coll_team_for(const struct smipc_coll_call *call);
/* Or within a node, it abstains by this, which for a persistent call holds for every start. */
void smipc_coll_abstain(const struct smipc_coll_call *call);
smipc_team_t *smipc_coll_team_of_series(struct smipc_coll_module *module, uint32_t series);
void smipc_coll_leave_teams(struct smipc_coll_module *module);
/* Rewrites the call as smipc_coll_rewrite() does. `is_staged` says whether that sends GPU data
 * through the host. Ends the job if other ranks would wait for a call that cannot be staged. */
bool smipc_coll_stage(struct smipc_coll_call *call, struct smipc_staging **staging,
                      bool *is_staged);
/* `outcome` is the team's, or SMIPC_UNSUITABLE if the call was put to none. */
void smipc_coll_count_staged(const struct smipc_coll_call *call, smipc_outcome_t outcome);

/* describe.c */
bool smipc_coll_abstains(const struct smipc_coll_call *call);
/* For a rank that does not. The collective's `with` must have room for every rank. */
void smipc_coll_describe(const struct smipc_coll_call *call, struct smipc_coll_plan *plan);
/* Before each start, since an address may have been freed and allocated anew. */
smipc_collective_t *smipc_coll_look_at_memory(const struct smipc_coll_call *call,
                                              struct smipc_coll_plan *plan);

#endif
