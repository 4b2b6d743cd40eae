/* The copies and reductions that one rank makes in a direct collective. See coll/node/plan.h. */
#ifndef SMIPC_COLL_NODE_STAGES_H
#define SMIPC_COLL_NODE_STAGES_H

#include "coll/node/work.h"

/* Starts on the first bank, which needs nothing of the others. */
void smipc_stages_fill_ahead(smipc_work_t *work);
/* Starts what has become possible. True if that was anything. */
bool smipc_stages_step(smipc_work_t *work);
/* Has this rank its result, and are the others done with its memory? */
bool smipc_stages_are_done(const smipc_work_t *work);

/* For an algorithm's `move`: one reduction in a round, or one copy for each pair of ranks. */

/* Reduces these bytes of all ranks' operands, for the ranks that this one serves. */
void smipc_stages_reduce(smipc_work_t *work, uint64_t round, smipc_piece_t slice);
/* Copies the round's part of what one rank sends to another, which this one serves. */
void smipc_stages_copy(smipc_work_t *work, uint64_t round, int from, int to);

#endif
