/* The copies and reductions that one rank makes in a direct collective. See coll/node/plan.h. */
#ifndef SMIPC_COLL_NODE_STAGES_H
#define SMIPC_COLL_NODE_STAGES_H

#include "coll/node/work.h"
#include "gpu/move.h"

/* Starts on the first bank, which needs nothing of the others. */
void smipc_stages_fill_ahead(smipc_work_t *work);
/* Starts what has become possible. True if that was anything. */
bool smipc_stages_step(smipc_work_t *work);
/* Has this rank its result, and are the others done with its memory? */
bool smipc_stages_are_done(const smipc_work_t *work);

/* For an algorithm's `move`. A round of a reduction has room for one such and a copy for each rank,
 * and any other for a copy for each pair of ranks. These do nothing with no bytes. */

/* Reduces these bytes of all ranks' operands, for the ranks that this one serves. */
void smipc_stages_reduce(smipc_work_t *work, uint64_t round, smipc_piece_t slice);
/* The same, with the address for each rank that the positions in its operand are added to. */
void smipc_stages_reduce_from(smipc_work_t *work, uint64_t round, smipc_piece_t slice,
                              const uint64_t *inputs);
/* Of the round's part of what one rank sends to another, copies this worker's share. */
void smipc_stages_copy(smipc_work_t *work, uint64_t round, int from, int to, uint64_t sharers);
void smipc_stages_copy_between(smipc_work_t *work, smipc_place_t from, smipc_place_t to,
                               size_t length);

#endif
