/* A window, and what this rank knows of each rank in it. */
#ifndef SMIPC_RMA_WINDOW_H
#define SMIPC_RMA_WINDOW_H

#include "gpu/ipc.h"
#include "p2p/comm.h"
#include "p2p/vote.h"
#include "rma/access.h"

enum {
    SMIPC_RMA_NO_RANK = -1
};

/* A rank's part in the segment, through which the node's ranks do without its CPU. */
typedef struct smipc_rma_control {
    _Alignas(SMIPC_CACHE_LINE) _Atomic uint32_t epoch_lock; /* rma/epoch.c's */
    _Atomic uint64_t exclusive_wanted_at; /* when sharers first kept a rank from that lock, or 0 */
    _Alignas(SMIPC_CACHE_LINE) _Atomic bool atomics_lock; /* rma/task.c's */
    _Alignas(SMIPC_CACHE_LINE) _Atomic uint64_t fences;   /* that it has entered */
    /* The table of attached regions, which rma/exposure.c keeps. */
    _Alignas(SMIPC_CACHE_LINE) _Atomic bool regions_lock;
    uint64_t regions;
    uint64_t region_count;
} smipc_rma_control_t;

/* What each rank tells the others when the window is made. */
typedef struct smipc_rma_member_info {
    uint64_t base;
    uint64_t size;
    uint64_t unit;    /* of displacements */
    uint64_t control; /* a segment offset */
    uint64_t context; /* by which that rank knows the window */
} smipc_rma_member_info_t;

/* This rank's access epoch on a member, unless that is a fence's. */
typedef enum smipc_rma_epoch {
    SMIPC_RMA_CLOSED,
    SMIPC_RMA_AWAITS_POST,
    SMIPC_RMA_STARTED,
    SMIPC_RMA_WANTS_LOCK, /* and has not asked for it yet */
    SMIPC_RMA_AWAITS_LOCK,
    SMIPC_RMA_LOCKED,
    SMIPC_RMA_UNLOCKING
} smipc_rma_epoch_t;

typedef enum smipc_rma_lock {
    SMIPC_RMA_SHARED,
    SMIPC_RMA_EXCLUSIVE,
    SMIPC_RMA_UNCHECKED /* the program has promised that no other lock conflicts */
} smipc_rma_lock_t;

typedef struct smipc_rma_member {
    struct smipc_window *window;
    int rank;
    smipc_rma_member_info_t info;
    smipc_peer_t *peer;
    smipc_rma_control_t *control; /* NULL unless it shares the segment */
    uint64_t unmappable;          /* the id of its last allocation that would not open */

    /* rma/epoch.c's */
    smipc_rma_epoch_t epoch;
    smipc_rma_lock_t lock;
    unsigned posts; /* of its, that no epoch has used yet */
    /* In use while the member waits for this rank's lock. */
    smipc_rma_lock_t wanted_lock;
    ucs_list_link_t waiting_link;

    /* rma/origin.c's: this rank's operations on it, each list oldest first */
    ucs_list_link_t started;
    ucs_list_link_t queued;
    size_t started_count;
    ucs_list_link_t busy_link;
    smipc_status_t failure; /* the first that has not been reported */

    /* rma/task.c's: the tasks that share this process's hold on its atomics_lock */
    ucs_list_link_t atomics;
    size_t atomics_admitted;
} smipc_rma_member_t;

/* A member that shares the segment, as this rank itself does. */
typedef struct smipc_rma_neighbour {
    smipc_rma_member_t *member;
    smipc_mapping_t pin; /* keeps its memory mapped */
} smipc_rma_neighbour_t;

typedef struct smipc_window {
    smipc_comm_t *comm; /* its own */
    int rank;
    bool is_dynamic;
    bool is_held; /* the progress thread serves it */
    smipc_rma_combiner_t combine;
    smipc_gpu_context_t *context; /* in which it maps the others' memory; NULL until one is seen */
    smipc_chunk_t *control;
    smipc_rma_member_t *members;
    smipc_rma_neighbour_t *neighbours;
    int neighbour_count;
    size_t unsent; /* headers that wait for room in a lane */

    /* rma/exposure.c's */
    smipc_buffer_t *regions; /* in the order of their addresses */
    smipc_chunk_t *table;    /* the same for the neighbours */
    size_t empty_regions;

    /* rma/epoch.c's */
    bool is_in_fence;
    bool has_fence_operations;
    bool is_hurried; /* they are not kept for the closing fence */
    int worker;      /* during that fence, the rank that is asked to make this one's copies */
    bool is_started;
    int *started_ranks; /* while it is; ends with SMIPC_RMA_NO_RANK */
    bool is_all_locked;
    int open_members;
    bool is_posted;
    int completes_awaited;
    smipc_status_t exposure_status;
    smipc_vote_t *vote;

    /* rma/origin.c's */
    uint64_t last_serial;
    size_t operations; /* that have not ended */
    size_t failed_members;
} smipc_window_t;

/* How every message to a window starts. */
typedef struct smipc_rma_notice {
    smipc_header_t header;
    uint32_t context;
    int32_t source;
    uint32_t value;
} smipc_rma_notice_t;

/* Fills in `own->control`. No message may be sent to the window before all ranks have made it. */
smipc_window_t *smipc_rma_window_create(smipc_comm_t *comm, int rank, bool is_dynamic,
                                        smipc_rma_combiner_t combine, smipc_rma_member_info_t *own);
void smipc_rma_window_introduce(smipc_window_t *window, const smipc_rma_member_info_t *infos);
/* Has the progress thread answer the other ranks from now on. */
void smipc_rma_window_hold(smipc_window_t *window);
void smipc_rma_window_destroy(smipc_window_t *window);
void smipc_rma_windows_stop(void);

/* Sends a header that counts as unsent until it has left. */
void smipc_rma_send(smipc_rma_member_t *to, const smipc_header_t *header);
void smipc_rma_notify(smipc_rma_member_t *to, uint8_t type, uint8_t flags, uint32_t value);
/* For a message that starts with a notice. */
smipc_rma_member_t *smipc_rma_sender_of(const smipc_arrival_t *arrival)
    __attribute__((returns_nonnull));

static inline smipc_rma_member_t *smipc_rma_self(const smipc_window_t *window)
{
    return &window->members[window->rank];
}

/* Keeps the first failure. */
static inline void smipc_rma_note(smipc_status_t *first, smipc_status_t status)
{
    *first = *first == SMIPC_OK ? status : *first;
}

#endif
