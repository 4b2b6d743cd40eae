/* Who does what in a direct collective. Every rank works that out alike from the arguments.
 *
 * Data that the others cannot reach goes in rounds through its rank's scratch memory, which holds
 * two banks. The rank fills a bank, the workers copy or reduce, and after a reduction the rank
 * drains the result from the same bank. Without any scratch there is one round. */
#ifndef SMIPC_COLL_NODE_PLAN_H
#define SMIPC_COLL_NODE_PLAN_H

#include "coll/node/channel.h"

typedef struct smipc_plan {
    smipc_pattern_t pattern;
    smipc_medium_t medium;
    int size;
    uint64_t step; /* the bytes of each piece in one round */
    /* From smipc_plan_make on: */
    uint64_t longest; /* of all ranks' pieces */
    uint64_t rounds;
    bool is_mismatched; /* the operands differ in length */
    /* From smipc_plan_adopt on; NULL until then: */
    const struct smipc_node_steps *steps;
    uint64_t workers; /* a bit for each rank */
    const smipc_args_t *args[SMIPC_TEAM_LIMIT];
} smipc_plan_t;

struct smipc_work;

/* What an algorithm within a node defines. */
typedef struct smipc_node_steps {
    /* A bit for each rank that copies or reduces. */
    uint64_t (*workers)(const smipc_plan_t *plan);
    /* Does the worker write into the buffer of this rank, which receives something? A private
     * buffer can have only its own rank as such. In a reduction it may be NULL instead: every
     * worker then writes to every rank, and to its scratch if the buffer is private. */
    bool (*serves)(const smipc_plan_t *plan, int worker, int rank);
    /* Starts a worker's part of a round, through coll/node/stages.h. */
    void (*move)(struct smipc_work *work, uint64_t round);
} smipc_node_steps_t;

/* Enough to fill the first bank before the others have come. */
void smipc_plan_set_medium(smipc_plan_t *plan, smipc_medium_t medium);
/* Once all arguments are in. */
void smipc_plan_make(smipc_plan_t *plan);
void smipc_plan_adopt(smipc_plan_t *plan, const smipc_node_steps_t *steps);

/* Of the ranks on this rank's GPU, the one that should do their work. */
int smipc_plan_leader_of(const smipc_plan_t *plan, int rank);

/* Is that side of a rank's data out of the other ranks' reach? */
static inline bool smipc_plan_is_private(const smipc_plan_t *plan, const smipc_args_t *args,
                                         int side)
{
    return plan->medium == SMIPC_BY_PINNED_MEMORY || args->is_private[side];
}

/* What a round covers of a reduction's operands. */
static inline smipc_piece_t smipc_plan_part(const smipc_plan_t *plan, const smipc_args_t *args,
                                            uint64_t round)
{
    return smipc_piece_part((smipc_piece_t){0, args->longest}, plan->step, round);
}

static inline bool smipc_plan_reduces(const smipc_plan_t *plan)
{
    return plan->pattern == SMIPC_REDUCTION;
}

static inline bool smipc_plan_is_worker(const smipc_plan_t *plan, int rank)
{
    return (plan->workers >> rank & 1) != 0;
}

/* Does that side of a rank's data go through its scratch? */
bool smipc_plan_uses_scratch(const smipc_plan_t *plan, const smipc_args_t *args, int side);
/* Does either? */
bool smipc_plan_has_scratch(const smipc_plan_t *plan, const smipc_args_t *args);
size_t smipc_plan_scratch_size(const smipc_plan_t *plan, uint64_t longest);
/* Where in a rank's scratch a round's part for the rank `to` lies. */
uint64_t smipc_plan_bank(const smipc_plan_t *plan, const smipc_args_t *args, uint64_t round,
                         int to);

#endif
