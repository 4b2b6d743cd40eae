/* A communicator that was made from a session has an id of 128 bits, and an envelope has room for
 * 32. So each process gives such an id an alias, which serves as its context there. Before the
 * first message to a peer, the sender tells it which id the alias stands for. */
#ifndef SMIPC_P2P_ALIAS_H
#define SMIPC_P2P_ALIAS_H

#include "p2p/peer.h"

/* Set in every alias. Other contexts are Open MPI's indices, which all ranks share. */
#define SMIPC_ALIAS_BIT (UINT32_C(1) << 31)

static inline bool smipc_is_alias(uint32_t context)
{
    return (context & SMIPC_ALIAS_BIT) != 0;
}

void smipc_aliases_start(void);
void smipc_aliases_stop(void);

/* This process's alias, which the id keeps until it is released. */
uint32_t smipc_alias_of(smipc_long_id_t id);
smipc_long_id_t smipc_alias_id(uint32_t alias);
void smipc_alias_release(uint32_t alias);

void smipc_alias_announce(smipc_peer_t *peer, uint32_t alias);
/* This process's alias for one that the peer has announced. */
uint32_t smipc_alias_translate(const smipc_peer_t *peer, uint32_t theirs);

#endif
