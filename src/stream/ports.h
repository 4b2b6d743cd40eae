/* A stream's communicator. Each rank has one allocation, which holds a port for every rank of its
 * node, its place in the team, scratch memory and an outbox. The ranks tell each other of it in two
 * rounds. */
#ifndef SMIPC_STREAM_PORTS_H
#define SMIPC_STREAM_PORTS_H

#include "gpu/ipc.h"
#include "p2p/comm.h"
#include "shm/segment.h"
#include "stream/loans.h"
#include "stream/watchdog.h"

enum {
    SMIPC_NO_PLACE = -1
};

/* What a rank tells all the others. All zero for one without a stream. */
typedef struct smipc_stream_offer {
    smipc_region_t region;
    uint64_t scratch_size;
    uint64_t context; /* a pointer of its own */
    uint64_t watch;   /* a segment offset, as are the next two */
    uint64_t life;
    uint64_t flags;
    int32_t notice_tag;
    bool is_exported;
    bool sleeps;
} smipc_stream_offer_t;

typedef struct smipc_stream_peer {
    uint64_t port;   /* 0 if the progress thread carries its messages */
    uint64_t theirs; /* the port at its end */
    bool wakes;
    int place;          /* among the ports, or SMIPC_NO_PLACE */
    int32_t notice_tag; /* of the message that tells it of a failure; 0 if it has no stream */
    smipc_mapping_t mapping;
    smipc_borrower_t borrower;
    uint64_t watch; /* a segment offset, as is `flags` */
    uint64_t flags;
    /* For the wait that is being put together. */
    uint16_t new_sends;
    bool is_awaited[2]; /* a receive from it, and a send that it must fetch */
} smipc_stream_peer_t;

/* A communicator's words in the segment. */
typedef struct smipc_stream_flags {
    uint64_t is_truncated; /* a message has been */
    bool reaches_all;      /* this rank does, through ports */
} smipc_stream_flags_t;

typedef struct smipc_stream_comm {
    ucs_list_link_t link;     /* in its stream's list, once it is settled */
    ucs_list_link_t all_link; /* likewise, in that of the process */
    smipc_stream_t *stream;
    smipc_comm_t *comm; /* for the progress thread's messages, and no others */
    /* The program's own, on which ranks that have no stream make ordinary calls. The caller sets
     * it before the first message, and keeps it alive if there are such ranks. */
    smipc_comm_t *program_comm;
    bool has_ordinary_ranks;
    bool has_portless_ranks;
    int rank;
    smipc_stream_peer_t *peers;
    int port_count;
    uint64_t memory;
    size_t inbox_size;
    smipc_buffer_t scratch; /* of the same length on all ranks */
    uint64_t outbox;
    size_t outbox_size;
    size_t outbox_used;
    size_t outbox_users;
    uint64_t team;    /* 0 unless all ranks reach each other through ports */
    bool wakes;       /* another rank of that team sleeps */
    unsigned sharers; /* the ranks on this GPU */
    bool sleeps;      /* its process takes turns on the GPU, so no kernel may poll */
    smipc_chunk_t *flags;
    smipc_watched_t watched;
    /* How long the stream had waited when a stray was first seen, or 0; and in which wait. */
    uint64_t stray_since;
    uint64_t stray_wait;
    struct smipc_notice *awaited_notice;
    size_t notices; /* that one, and those that are being sent */
    bool has_sent_notices;
} smipc_stream_comm_t;

extern ucs_list_link_t smipc_stream_comms;

/* NULL after an error has been reported. */
smipc_stream_comm_t *smipc_ports_offer(smipc_stream_t *stream, smipc_comm_t *comm, int rank,
                                       smipc_stream_offer_t *offer);
/* Says for each rank whether its ports are within reach. False after an error has been reported. */
bool smipc_ports_map(smipc_stream_comm_t *comm, const smipc_stream_offer_t *offers, bool *reaches);
/* With what each rank has said of this one. */
void smipc_ports_settle(smipc_stream_comm_t *comm, const bool *is_reached);
/* Nothing of it may be running. */
void smipc_ports_close(smipc_stream_comm_t *comm);

static inline uint64_t *smipc_ports_truncated(const smipc_stream_comm_t *comm)
{
    return &((smipc_stream_flags_t *)smipc_segment_at(comm->flags->address))->is_truncated;
}

static inline size_t smipc_ports_pitch(const smipc_stream_comm_t *comm)
{
    return SMIPC_PORT_INBOX + comm->inbox_size;
}

static inline bool smipc_ports_have_sleepers(const smipc_stream_comm_t *comm)
{
    return comm->sleeps || comm->wakes;
}

/* The ranks that share the work of a reduction. */
static inline uint32_t smipc_ports_workers(const smipc_stream_comm_t *comm)
{
    const uint32_t size = (uint32_t)comm->comm->size;

    return smipc_ports_have_sleepers(comm) && comm->sharers == size ? 1 : size;
}

/* What a reduction of the team passes through the scratch memory at a time. */
static inline size_t smipc_ports_round_size(const smipc_stream_comm_t *comm)
{
    return comm->scratch.length - comm->scratch.length % SMIPC_REDUCE_GRAIN;
}

/* A rank's smipc_stream_team_t, as this one reaches it. */
static inline uint64_t smipc_ports_team_of(const smipc_stream_comm_t *comm, int rank)
{
    return comm->peers[rank].theirs +
           (size_t)(comm->port_count - comm->peers[comm->rank].place) * smipc_ports_pitch(comm);
}

#endif
