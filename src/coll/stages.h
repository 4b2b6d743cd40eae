/* The copies and reductions that one rank makes in a direct collective. See coll/plan.h. */
#ifndef SMIPC_COLL_STAGES_H
#define SMIPC_COLL_STAGES_H

#include "coll/work.h"

/* Starts on the first window, which needs nothing of the others. */
void smipc_stages_fill_ahead(smipc_work_t *work);
/* Starts what has become possible. True if that was anything. */
bool smipc_stages_step(smipc_work_t *work);
/* Has this rank its result, and are the others done with its memory? */
bool smipc_stages_are_done(const smipc_work_t *work);

#endif
