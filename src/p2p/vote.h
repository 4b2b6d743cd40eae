/* A dissemination barrier of a communicator's ranks that also gives each the bitwise OR of all
 * their words. It takes log2(ranks) rounds of one header, which needs no matching. */
#ifndef SMIPC_P2P_VOTE_H
#define SMIPC_P2P_VOTE_H

#include "p2p/comm.h"

enum {
    SMIPC_VOTE_WORDS = 5
};

typedef struct smipc_vote smipc_vote_t;

void smipc_votes_start(void);
void smipc_votes_stop(void);

/* It serves one vote after another. Those of different series do not mix. */
smipc_vote_t *smipc_vote_open(smipc_comm_t *comm, int rank, uint32_t series);
void smipc_vote_close(smipc_vote_t *vote);

void smipc_vote_begin(smipc_vote_t *vote, const uint64_t words[SMIPC_VOTE_WORDS]);
/* True, once, when all ranks have begun. `words` then has the result. */
bool smipc_vote_advance(smipc_vote_t *vote, uint64_t words[SMIPC_VOTE_WORDS]);

#endif
