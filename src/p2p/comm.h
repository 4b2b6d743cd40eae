/* A communicator. A message can arrive before its communicator is opened, and waits in it. */
#ifndef SMIPC_P2P_COMM_H
#define SMIPC_P2P_COMM_H

#include "p2p/peer.h"

/* Set in a context that is a digest of a longer id, and so can equal another by chance. */
#define SMIPC_CONTEXT_DIGEST (UINT32_C(1) << 31)

typedef struct smipc_comm {
    smipc_matcher_t matcher;
    smipc_peer_t **peers; /* by rank, looked up on first use */
    void *communicator;   /* the runtime's; NULL unless open */
    int size;
    uint32_t context;
} smipc_comm_t;

/* For the two inline functions below. */
extern smipc_comm_t *smipc_comm_last_used;
smipc_comm_t *smipc_comm_look_up(uint32_t context) __attribute__((returns_nonnull));
smipc_peer_t *smipc_comm_look_up_peer(smipc_comm_t *comm, int rank)
    __attribute__((returns_nonnull, cold));

/* Opens it. */
void smipc_comm_attach(smipc_comm_t *comm, void *communicator, int size);
/* It must hold no unexpected message. */
void smipc_comm_destroy(smipc_comm_t *comm);
/* Start `cursor` at 0. Returns NULL after the last. */
smipc_comm_t *smipc_comm_next(size_t *cursor);
bool smipc_comm_includes(const smipc_comm_t *comm, smipc_name_t name);
void smipc_comms_stop(void);

static inline smipc_comm_t *smipc_comm_numbered(uint32_t context)
{
    smipc_comm_t *last = smipc_comm_last_used;

    return last != NULL && last->context == context ? last : smipc_comm_look_up(context);
}

static inline smipc_peer_t *smipc_comm_peer(smipc_comm_t *comm, int rank)
{
    return comm->peers[rank] != NULL ? comm->peers[rank] : smipc_comm_look_up_peer(comm, rank);
}

#endif
