/* A collective across nodes, as a pipeline of rounds. In each, a direct collective collects the
 * node's data, the node's leaders exchange it with those of the other nodes, and another direct
 * collective spreads what they have got. Every node has as many leaders as the smallest has ranks.
 *
 * It serves total reductions, broadcasts and allgathers, all of contiguous buffers. */
#ifndef SMIPC_COLL_CLUSTER_HIERARCHY_H
#define SMIPC_COLL_CLUSTER_HIERARCHY_H

#include "coll/collective.h"
#include "coll/messages.h"

typedef struct smipc_hierarchy smipc_hierarchy_t;

smipc_hierarchy_t *smipc_hierarchy_create(smipc_comm_t *comm, int rank, uint32_t series);
void smipc_hierarchy_destroy(smipc_hierarchy_t *hierarchy);
bool smipc_hierarchy_has_topology(const smipc_hierarchy_t *hierarchy);
/* `names` has every rank's smipc_node_name. */
void smipc_hierarchy_set_topology(smipc_hierarchy_t *hierarchy, const smipc_name_t *names,
                                  bool overlaps);

/* Chooses the algorithm, and takes the scratch memory. False if this rank cannot take part. All
 * ranks must get the same `length` of the data, and `method` of dividing and moving it. */
bool smipc_hierarchy_reserve(smipc_hierarchy_t *hierarchy, smipc_collective_t *collective,
                             uint64_t *length, uint64_t *method);
/* False, on every rank, if a node has too many. */
bool smipc_hierarchy_begin(smipc_hierarchy_t *hierarchy);
/* False if nothing has happened. */
bool smipc_hierarchy_advance(smipc_hierarchy_t *hierarchy);
bool smipc_hierarchy_is_done(const smipc_hierarchy_t *hierarchy);
/* After any reservation. */
void smipc_hierarchy_release(smipc_hierarchy_t *hierarchy);

#endif
