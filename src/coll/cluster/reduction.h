/* What the reductions across nodes share. The node's total of a round's data is scattered over its
 * leaders. Each totals its slice with its like on the other nodes, which is the algorithm's part,
 * and then the slices are spread within the node.
 *
 * 16-bit floats are widened first and narrowed last, so that they are rounded once. */
#ifndef SMIPC_COLL_CLUSTER_REDUCTION_H
#define SMIPC_COLL_CLUSTER_REDUCTION_H

#include "coll/cluster/round.h"

/* For an algorithm whose messages hold up to one of so many shares of a slice, which is 1 or 2. */
size_t smipc_reduction_scratch_size(const smipc_collective_t *whole, size_t shares);

/* This leader's slice, and the place for a message of that length. */
smipc_buffer_t smipc_reduction_slice(const smipc_round_t *round);
smipc_buffer_t smipc_reduction_arrival(const smipc_round_t *round, uint64_t length);
/* result = first op second, for parts of those two. */
void smipc_reduction_combine(smipc_round_t *round, const smipc_buffer_t *first,
                             const smipc_buffer_t *second, const smipc_buffer_t *result);

uint64_t smipc_reduction_rounds(const smipc_round_t *round);
void smipc_reduction_prepare(smipc_round_t *round);
bool smipc_reduction_collect(smipc_round_t *round);
bool smipc_reduction_spread(smipc_round_t *round);
void smipc_reduction_conclude(smipc_round_t *round);

/* All of a smipc_cluster_steps_t but `scratch_size` and `exchange`. */
#define SMIPC_REDUCTION_STEPS                                                                      \
    .rounds = smipc_reduction_rounds, .prepare = smipc_reduction_prepare,                          \
    .collect = smipc_reduction_collect, .spread = smipc_reduction_spread,                          \
    .conclude = smipc_reduction_conclude

#endif
