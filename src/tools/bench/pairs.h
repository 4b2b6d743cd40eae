/* What the tests between pairs of ranks share. */
#ifndef SMIPC_BENCH_PAIRS_H
#define SMIPC_BENCH_PAIRS_H

#include "tools/bench/payload.h"

enum {
    SMIPC_TAG_DATA,
    SMIPC_TAG_CONTROL
};

#define SMIPC_PAIR_TEST .paired = true, .erase = smipc_payload_erase, .verify = smipc_pair_verify

void smipc_pair_open_buffers(struct smipc_trial *trial, bool sends, bool receives);
void smipc_pair_ping_pong(struct smipc_trial *trial);

/* Returns once the partner has called it too. */
void smipc_pair_meet(const struct smipc_trial *trial);

/* Whether the receive buffer, if there is one, holds what the partner sends. */
bool smipc_pair_verify(const struct smipc_trial *trial);

#endif
