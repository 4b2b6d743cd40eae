/* A stream of the program's, as the stream-ordered calls use it. Its calls come from one thread at
 * a time, and drop the engine's lock around whatever may block. */
#ifndef SMIPC_STREAM_STREAM_H
#define SMIPC_STREAM_STREAM_H

#include "stream/launch.h"
#include "stream/watch.h"
#include "util/containers.h"
#include "util/pool.h"

typedef struct smipc_stream_callbacks {
    void (*unlock)(void);
    void (*lock)(void);
    void (*start_progress_thread)(void); /* without the lock */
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
    uint64_t indices_in_use[SMIPC_STREAM_STEPS / 64];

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
