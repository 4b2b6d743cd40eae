/* Who does what in a direct collective. Every rank works that out alike from the arguments.
 *
 * Data that the others cannot reach goes in rounds through its rank's scratch memory, which holds
 * two banks. The rank fills a bank, the workers copy or reduce, and after a reduction the rank
 * drains the result from the same bank. Without any scratch there is one round. */
#ifndef SMIPC_COLL_NODE_PLAN_H
#define SMIPC_COLL_NODE_PLAN_H

#include "coll/node/channel.h"

enum {
    SMIPC_BANKS = 2
};

/* A set of ranks is a word with a bit for each. */
typedef struct smipc_plan {
    smipc_pattern_t pattern;
    smipc_medium_t medium;
    int size;
    uint64_t step; /* the bytes of each piece in one round */
    /* From smipc_plan_make on: */
    uint64_t longest; /* of all ranks' pieces */
    uint64_t rounds;
    bool is_mismatched; /* the operands differ in length */
    bool has_pcie;      /* some link is; these two are false in pinned memory */
    bool has_gaps;      /* some GPUs are known not to reach each other; only then: */
    uint64_t leaders;
    uint64_t out_of_reach[SMIPC_TEAM_LIMIT]; /* of each rank */
    /* From smipc_plan_adopt on; NULL until then: */
    const struct smipc_node_steps *steps;
    uint64_t workers; /* a bit for each rank */
    const smipc_args_t *args[SMIPC_TEAM_LIMIT];
} smipc_plan_t;

struct smipc_work;

/* The ranks whose memory a worker needs. */
typedef struct smipc_partners {
    uint64_t side[SMIPC_SIDES];
    uint64_t inboxes;
} smipc_partners_t;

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

    /* The rest may be NULL. */

    /* For one that passes data on from worker to worker, and has no private buffers: sets the
     * plan's step and rounds. No round then starts before all workers have ended the last. */
    void (*cut)(smipc_plan_t *plan);
    /* Unless a worker needs just the ranks that it serves, and those that send to them. */
    smipc_partners_t (*partners)(const struct smipc_work *work);
    /* For coll/node/pairs.h: the workers that share what one rank sends to another. */
    uint64_t (*carriers)(const smipc_plan_t *plan, int from, int to);
} smipc_node_steps_t;

static inline uint64_t smipc_rank_bit(int rank)
{
    return (uint64_t)1 << rank;
}

static inline bool smipc_ranks_include(uint64_t ranks, int rank)
{
    return (ranks >> rank & 1) != 0;
}

/* What one of some ranks gets when they share a piece. */
static inline smipc_piece_t smipc_share_of(smipc_piece_t whole, uint64_t ranks, int rank)
{
    return ranks == smipc_rank_bit(rank)
               ? whole
               : smipc_piece_share(whole, __builtin_popcountll(ranks),
                                   __builtin_popcountll(ranks & (smipc_rank_bit(rank) - 1)));
}

/* Enough to fill the first bank before the others have come. */
void smipc_plan_set_medium(smipc_plan_t *plan, smipc_medium_t medium);
/* Once all arguments are in. */
void smipc_plan_make(smipc_plan_t *plan);
void smipc_plan_adopt(smipc_plan_t *plan, const smipc_node_steps_t *steps);

/* Of the ranks on this rank's GPU, the one that should do their work. */
int smipc_plan_leader_of(const smipc_plan_t *plan, int rank);
/* The one that should fetch what this rank receives. */
int smipc_plan_fetcher_of(const smipc_plan_t *plan, int rank);

/* Sets of ranks. */
uint64_t smipc_plan_all(const smipc_plan_t *plan);
uint64_t smipc_plan_ranks_on(const smipc_plan_t *plan, uint64_t gpu);
uint64_t smipc_plan_receivers(const smipc_plan_t *plan);
uint64_t smipc_plan_leaders(const smipc_plan_t *plan);
/* The leaders that reach every rank. */
uint64_t smipc_plan_hubs(const smipc_plan_t *plan);
/* Those that should share a reduction. */
uint64_t smipc_plan_reducers(const smipc_plan_t *plan);

/* The bytes that a link carries in the time that a further round costs. */
uint64_t smipc_round_cost(bool is_pcie);
/* Into how many parts to cut data that takes two hops, each in a round of its own. */
uint64_t smipc_plan_best_parts(const smipc_plan_t *plan);
/* An inbox has two banks, each with a slot of this size for every rank. */
uint64_t smipc_inbox_slot(int size, uint64_t longest);

/* Is that side of a rank's data out of the other ranks' reach? */
static inline bool smipc_plan_is_private(const smipc_plan_t *plan, const smipc_args_t *args,
                                         int side)
{
    return plan->medium == SMIPC_BY_PINNED_MEMORY || args->is_private[side];
}

/* Is that of any rank's? */
bool smipc_plan_has_private(const smipc_plan_t *plan, int side);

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
    return smipc_ranks_include(plan->workers, rank);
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
