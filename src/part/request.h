/* One end of a partitioned message. docs/design-partitioned.md describes the protocol, and
 * smipc_prequest.h the terms. Everything in this folder needs the engine's lock. */
#ifndef SMIPC_PART_REQUEST_H
#define SMIPC_PART_REQUEST_H

#include "p2p/comm.h"
#include "part/device/smipc_prequest.h"

/* What the program has asked for. */
typedef struct smipc_part_plan {
    const void *owner;  /* the program's handle */
    smipc_comm_t *comm; /* NULL for no peer */
    int rank;
    int own_rank;
    int32_t tag;
    bool is_send;
    size_t partitions;
    smipc_buffer_t buffer; /* of all of them */
} smipc_part_plan_t;

/* Why a request has failed. Kernels report their own as error classes. */
typedef enum smipc_part_failure {
    SMIPC_PART_FINE,
    SMIPC_PART_WRONG_CALL = SMIPC_DEVICE_ERR_REQUEST,
    SMIPC_PART_WRONG_PARTITION = SMIPC_DEVICE_ERR_ARG,
    SMIPC_PART_PEER_FAILED = SMIPC_DEVICE_ERR_OTHER,
    SMIPC_PART_WRONG_SIZE, /* the two ends differ in their bytes */
    SMIPC_PART_BAD_BUFFER,
    SMIPC_PART_GPU_FAILED
} smipc_part_failure_t;

typedef struct smipc_part {
    smipc_part_plan_t plan; /* all zero in a receive that only the sender has made yet */
    smipc_peer_t *peer;
    uint64_t id; /* the sender's number for the message */
    ucs_list_link_t unmatched_link;
    ucs_list_link_t busy_link;
    uint64_t digest; /* of the communicator */
    int32_t tag;
    bool is_matched; /* a sender counts as matched at once */
    bool is_closed;  /* by the program */
    bool is_released;
    bool is_peer_closed;
    smipc_part_failure_t failure;
    bool is_failure_known; /* to the program */

    size_t pieces;
    size_t piece_size;
    uint64_t round;     /* the last that the host has started */
    bool is_active;     /* that one has not ended */
    size_t unfinished;  /* no piece before this one is */
    uint64_t *finished; /* for each piece, the last round that the host has carried */
    uint64_t *taken_up; /* and the last that it has begun to send, or to stage */
    size_t ready_count; /* pieces of this round that the host has made ready */
    uint64_t burst_end; /* until then, they collect */

    ucs_list_link_t waiting_runs;
    ucs_list_link_t running_runs;
    ucs_list_link_t ended_runs;

    /* For kernels. */
    struct smipc_part_link *link;
    smipc_part_board_t *board; /* NULL until this end has memory for them */
    void *staging;             /* NULL unless this end's kernels take part */
    uint64_t wanted_round;     /* the latest that a receiver's kernels have been seen in */
} smipc_part_t;

/* The requests that progress has to look at. */
extern ucs_list_link_t smipc_busy_parts;

static inline void smipc_part_mark_busy(smipc_part_t *part)
{
    smipc_list_add_once(&smipc_busy_parts, &part->busy_link);
}

static inline smipc_word_t *smipc_part_marks(const smipc_part_t *part)
{
    return (smipc_word_t *)(part->board + 1);
}

/* For each partition, the last round that has left the staging buffer. */
static inline smipc_word_t *smipc_part_unstaged(const smipc_part_t *part)
{
    return smipc_part_marks(part) + part->pieces;
}

/* If `own` partitions cover the same bytes as `others`, one of them overlaps these. */
typedef struct smipc_part_range {
    size_t first;
    size_t end;
} smipc_part_range_t;

static inline smipc_part_range_t smipc_part_overlap(size_t partition, size_t own, size_t others)
{
    return (smipc_part_range_t){partition * others / own,
                                smipc_divide_up((partition + 1) * others, own)};
}

/* Has a piece been sent, or arrived, in the round that the host has started? */
bool smipc_part_is_finished(const smipc_part_t *part, size_t piece);

/* Ends the request's waits for good, at both ends. The first cause stays. */
void smipc_part_fail(smipc_part_t *part, smipc_part_failure_t cause);
void smipc_part_fail_with(smipc_part_t *part, smipc_status_t status);
/* Takes over what kernels have reported, and returns the request's failure. */
smipc_part_failure_t smipc_part_failure(smipc_part_t *part);

/* Messages. All are of one type, and start with this. */

typedef enum smipc_part_subject {
    SMIPC_PART_OPEN,    /* a send has been made */
    SMIPC_PART_RUN,     /* adjacent pieces follow, as an ordinary message */
    SMIPC_PART_OFFER,   /* memory for the other end to map */
    SMIPC_PART_VERDICT, /* it has been mapped, unless the flags say SMIPC_FAILED */
    SMIPC_PART_FAIL,
    SMIPC_PART_CLOSE /* this end's kernels no longer touch the other's memory */
} smipc_part_subject_t;

typedef struct smipc_part_header {
    smipc_header_t header;
    uint8_t subject;
    bool is_from_sender;
    uint64_t id;
} smipc_part_header_t;

extern uint8_t smipc_part_type;

/* Fills in the header, but for its flags, and sends the `size` bytes that start with it. */
void smipc_part_tell(const smipc_part_t *part, smipc_part_subject_t subject,
                     smipc_part_header_t *message, size_t size);

static inline void smipc_part_signal(const smipc_part_t *part, smipc_part_subject_t subject,
                                     uint8_t flags)
{
    smipc_part_header_t message = {.header.flags = flags};

    smipc_part_tell(part, subject, &message, sizeof(message));
}

/* Memory for the other end to map. The flags have SMIPC_FAILED if there is none. */
typedef struct smipc_part_offer {
    smipc_part_header_t part;
    uint64_t partitions;
    uint64_t context; /* a pointer of the offerer's */
    uint64_t board;   /* in the segment, as is `life` */
    uint64_t life;
    bool may_be_on_host;
    smipc_region_t state;
    smipc_region_t data; /* only a receiver's */
} smipc_part_offer_t;

typedef enum smipc_part_verdict {
    SMIPC_LINK_UNDECIDED,
    SMIPC_LINK_MAPPED,
    SMIPC_LINK_UNMAPPED
} smipc_part_verdict_t;

/* A request's memory for kernels, and how far the ends have got in mapping each other's. */
typedef struct smipc_part_link {
    bool is_asking; /* a sender has asked for the receiver's offer */
    bool is_asked;  /* this end's offer is wanted */
    bool has_offered;
    bool is_exposed; /* by that offer, to the other end's kernels */
    bool has_peer_offer;
    bool is_counted;
    smipc_part_verdict_t own_verdict;
    smipc_part_verdict_t peer_verdict;
    uint64_t deadline; /* for this end's verdict */
    smipc_part_offer_t peer_offer;
    size_t peer_partitions;
    smipc_chunk_t *state_chunk;
    smipc_chunk_t *board_chunk;
    smipc_buffer_t state;
    smipc_mapping_t peer_state;
    smipc_mapping_t peer_data;
} smipc_part_link_t;

static inline bool smipc_part_is_linked(const smipc_part_t *part)
{
    return part->link != NULL && part->link->own_verdict == SMIPC_LINK_MAPPED &&
           part->link->peer_verdict == SMIPC_LINK_MAPPED;
}

static inline smipc_gpu_context_t *smipc_part_context(const smipc_part_t *part)
{
    return part->plan.buffer.memory.context;
}

/* The offset, in a request's device memory, at which so many slots end. */
static inline uint64_t smipc_part_slots_end(size_t slots)
{
    return sizeof(smipc_part_head_t) + slots * sizeof(smipc_part_slot_t);
}

#endif
