/* A barrier of a communicator's ranks that also gives each the bitwise OR of all their words. It
 * takes log2(ranks) steps of one small message each way. */
#ifndef SMIPC_COLL_VOTE_H
#define SMIPC_COLL_VOTE_H

#include "coll/messages.h"

enum {
    SMIPC_VOTE_WORDS = 5
};

typedef struct smipc_vote {
    smipc_coll_step_t step;
    int distance; /* of the next step */
    size_t count;
    uint64_t words[SMIPC_VOTE_WORDS]; /* in the end, the result */
    uint64_t incoming[SMIPC_VOTE_WORDS];
} smipc_vote_t;

/* It serves one vote after another, on the last tag of the series. */
void smipc_vote_init(smipc_vote_t *vote, smipc_comm_t *comm, int rank, uint32_t series);
/* All ranks give the same number of words. */
void smipc_vote_begin(smipc_vote_t *vote, const uint64_t *words, size_t count);
/* True once all ranks have begun. */
bool smipc_vote_advance(smipc_vote_t *vote);

/* A step of Bruck's allgather, which the vote is too: `out` goes to the rank `distance` before this
 * one, and `in` comes from the rank as far after it. */
void smipc_vote_shift(smipc_vote_t *vote, void *out, void *in, size_t length);
/* True once that step's messages have ended. */
bool smipc_vote_has_shifted(smipc_vote_t *vote);

#endif
