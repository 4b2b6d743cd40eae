/* A communicator. A message can arrive before its communicator is opened, and waits in it. */
#ifndef SMIPC_P2P_COMM_H
#define SMIPC_P2P_COMM_H

#include "p2p/alias.h"

typedef struct smipc_comm {
    smipc_matcher_t matcher;
    smipc_peer_t **peers;      /* by rank, looked up on first use */
    smipc_peer_t **addressees; /* those that know its context; `peers` itself but for an alias */
    void *communicator;        /* the runtime's; NULL unless open */
    int size;
    uint32_t context; /* the same on all ranks, unless it is an alias */
} smipc_comm_t;

/* For the inline functions below. */
extern smipc_comm_t *smipc_comm_last_used;
smipc_comm_t *smipc_comm_look_up(uint32_t context) __attribute__((returns_nonnull));
smipc_peer_t *smipc_comm_look_up_peer(smipc_comm_t *comm, int rank)
    __attribute__((returns_nonnull, cold));
smipc_peer_t *smipc_comm_look_up_addressee(smipc_comm_t *comm, int rank)
    __attribute__((returns_nonnull, cold));

/* Opens it. */
void smipc_comm_attach(smipc_comm_t *comm, void *communicator, int size);
/* It must hold no unexpected message. */
void smipc_comm_destroy(smipc_comm_t *comm);
/* Start `cursor` at 0. Returns NULL after the last. */
smipc_comm_t *smipc_comm_next(size_t *cursor);
bool smipc_comm_includes(const smipc_comm_t *comm, smipc_name_t name);
/* The same on all its ranks. */
uint64_t smipc_comm_digest(const smipc_comm_t *comm);
void smipc_comms_stop(void);

static inline smipc_comm_t *smipc_comm_numbered(uint32_t context)
{
    smipc_comm_t *last = smipc_comm_last_used;

    return last != NULL && last->context == context ? last : smipc_comm_look_up(context);
}

/* For the context in an envelope that has arrived. */
static inline smipc_comm_t *smipc_comm_meant_by(const smipc_peer_t *peer, uint32_t context)
{
    return smipc_comm_numbered(smipc_is_alias(context) ? smipc_alias_translate(peer, context)
                                                       : context);
}

static inline smipc_peer_t *smipc_comm_peer(smipc_comm_t *comm, int rank)
{
    return comm->peers[rank] != NULL ? comm->peers[rank] : smipc_comm_look_up_peer(comm, rank);
}

/* The same, for a peer that is to get an envelope. */
static inline smipc_peer_t *smipc_comm_addressee(smipc_comm_t *comm, int rank)
{
    return comm->addressees[rank] != NULL ? comm->addressees[rank]
                                          : smipc_comm_look_up_addressee(comm, rank);
}

#endif
