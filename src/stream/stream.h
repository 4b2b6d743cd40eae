/* A stream of the program's, as the stream-ordered calls use it. Its calls come from one thread at
 * a time, and drop the engine's lock around whatever may block. */
#ifndef SMIPC_STREAM_STREAM_H
#define SMIPC_STREAM_STREAM_H

#include "stream/launch.h"
#include "stream/lists.h"
#include "stream/loans.h"
#include "stream/watch.h"
#include "util/containers.h"
#include "util/pool.h"

#include <pthread.h>

enum {
    SMIPC_RECENT_ALLOCATIONS = 251,
    SMIPC_WAITS_TO_LOAN = 8 /* after so many, a peer has probably mapped a new allocation */
};

typedef struct smipc_recent_allocation {
    uint64_t id;
    uint64_t first_wait;
} smipc_recent_allocation_t;

typedef struct smipc_stream_callbacks {
    void (*unlock)(void);
    void (*lock)(void);
    /* These are called without the lock. */
    void (*start_progress_thread)(void);
    void (*wake_progress_thread)(void); /* it never blocks */
    int (*progress)(void);
} smipc_stream_callbacks_t;

extern smipc_stream_callbacks_t smipc_stream_callbacks;

/* Pinned memory for a message that the CPU has a part in. */
typedef struct smipc_stream_staging {
    struct smipc_stream_staging *next;
    uint64_t address;
    size_t size;
    bool is_taken;
} smipc_stream_staging_t;

typedef struct smipc_stream {
    smipc_user_stream_t gpu;
    size_t references;
    ucs_list_link_t comms;
    smipc_exchange_head_t head; /* what all its launches share */
    smipc_stream_watch_t *watch;
    uint64_t watch_offset;
    smipc_chunk_t *calls_chunk;
    smipc_stream_staging_t *stagings;
    uint32_t last_receipt;
    /* What the watchdog has already warned of. */
    bool has_told_failure;
    bool has_told_delay;

    ucs_list_link_t requests; /* posted, and not yet waited for */
    smipc_step_t *steps;      /* those that the next wait launches */
    size_t step_count;
    size_t step_capacity;
    size_t new_step_count;
    uint64_t indices_in_use[SMIPC_STREAM_STEPS / 64];
    uint64_t waits;
    smipc_recent_allocation_t recent_allocations[SMIPC_RECENT_ALLOCATIONS];
    uint64_t counted_staged;
    /* The last captured hold, and what it follows. */
    smipc_capture_mark_t hold;
    smipc_capture_mark_t before_hold;

    /* While it has requests that no wait has asked for. */
    ucs_list_link_t pending_link;
    pthread_t poster;
    uint64_t next_poke; /* 0 until the program is seen in MPI */
    uint64_t poke_interval;
    uint32_t poke_receipt;

    smipc_lists_t lists;
    smipc_loan_copies_t loan_copies;

    ucs_list_link_t calling_link; /* among the streams that have proxy operations */
    ucs_list_link_t proxy_ops;
    uint32_t doorbells_taken;
} smipc_stream_t;

/* NULL after an error has been reported. */
smipc_stream_t *smipc_stream_open(void *handle);
/* With the last reference, nothing of it may be running. */
void smipc_stream_release(smipc_stream_t *stream);

/* A staging buffer is free again once its wait has been enqueued, since whatever takes it next
 * comes later in the stream. NULL after an error has been reported. */
smipc_stream_staging_t *smipc_stream_take_staging(smipc_stream_t *stream, size_t size);

/* These need no lock. The first enqueues a receipt, for the second to look for. */
bool smipc_stream_ask_receipt(smipc_stream_t *stream, uint32_t *receipt);
bool smipc_stream_has_receipt(const smipc_stream_t *stream, uint32_t receipt);

#endif
