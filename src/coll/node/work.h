/* The memory that one rank works on in a direct collective: its buffers, its scratch, and its
 * mappings of the others'. */
#ifndef SMIPC_COLL_NODE_WORK_H
#define SMIPC_COLL_NODE_WORK_H

#include "coll/node/plan.h"
#include "gpu/copy.h"
#include "gpu/scratch.h"

/* Filling, working or draining. Each does one round at a time. */
typedef struct smipc_stage {
    struct smipc_work *work;
    uint64_t begun; /* rounds */
    smipc_gpu_copy_t *copies;
    size_t capacity;
    size_t count;
    size_t in_flight;
} smipc_stage_t;

/* A rank's memory as this one reaches it. A mapping is open if it has a context. */
typedef struct smipc_reachable {
    smipc_mapping_t buffer[SMIPC_SIDES];
    smipc_mapping_t scratch;
} smipc_reachable_t;

typedef struct smipc_work {
    const smipc_collective_t *collective;
    smipc_gpu_context_t *context;
    smipc_args_t *own;
    int rank;
    smipc_plan_t plan;
    smipc_scratch_t scratch;
    smipc_stage_t fill;
    smipc_stage_t move;
    smipc_stage_t drain;
    smipc_reduction_t reduction;
    smipc_reachable_t *ranks;
} smipc_work_t;

/* For a team's rank. It serves one collective after another. */
void smipc_work_init(smipc_work_t *work, int rank, int size);
void smipc_work_destroy(smipc_work_t *work);

/* Describes the bound buffers in `own`, and takes the scratch memory that they need. */
void smipc_work_begin(smipc_work_t *work, const smipc_collective_t *collective, smipc_args_t *own);
/* For a worker, once the plan is made. SMIPC_NO_VERDICT if an exporter has yet to answer. */
smipc_verdict_t smipc_work_map(smipc_work_t *work);
/* Starts over, with a new plan that has no algorithm yet. No copy may be in flight. */
void smipc_work_use_pinned_memory(smipc_work_t *work);
bool smipc_work_has_copies_in_flight(const smipc_work_t *work);
void smipc_work_end(smipc_work_t *work);

/* Does nothing with SMIPC_OK. The others see it too. */
void smipc_work_fail(smipc_work_t *work, smipc_status_t status);
/* Does this rank, as a worker, write that rank's result? */
bool smipc_work_serves(const smipc_work_t *work, int rank);
/* The buffer, or the scratch that stands in for it. */
smipc_mapping_t *smipc_work_mapping_of(smipc_work_t *work, int rank, int side);
/* Once that rank has filled its first bank. */
void smipc_work_map_pinned(smipc_work_t *work, int rank);

#endif
