/* Finds the peer that --peer names, and starts it. */
#ifndef SMIPC_BENCH_PEER_CHOICE_H
#define SMIPC_BENCH_PEER_CHOICE_H

#include "tools/bench/peer.h"

/* NULL if this build has no such peer. */
const struct smipc_peer *smipc_peer_named(const char *name);

bool smipc_peer_runs(const struct smipc_peer *peer, const struct smipc_point *point);

/* Collective. All later buffers lie in the peer's memory, at the same offsets on every rank. */
void smipc_peer_start(const struct smipc_options *options, int ranks);

#endif
