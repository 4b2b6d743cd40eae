/* Collectives of ranks on several nodes, one after another.
 *
 * No rank knows what memory the others pass, so each collective starts with a vote. After the first
 * that passes, the ranks find out who shares a node. */
#ifndef SMIPC_COLL_CLUSTER_CLUSTER_H
#define SMIPC_COLL_CLUSTER_CLUSTER_H

#include "coll/collective.h"
#include "coll/topology.h"

typedef struct smipc_cluster smipc_cluster_t;

/* As their namesakes in coll/node/direct.h. Only what coll/cluster/hierarchy.h lists may be
 * started. */
smipc_cluster_t *smipc_cluster_create(smipc_comm_t *comm, int rank, uint32_t series, bool overlaps);
void smipc_cluster_destroy(smipc_cluster_t *cluster);
void smipc_cluster_start(smipc_cluster_t *cluster, smipc_collective_t *collective);
int smipc_cluster_progress(smipc_cluster_t *cluster);
bool smipc_cluster_is_idle(const smipc_cluster_t *cluster);

#endif
