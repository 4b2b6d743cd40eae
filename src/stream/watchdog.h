/* The thread that finds dead peers, and decides what becomes of a stream that has failed. It takes
 * neither the engine's lock nor the driver's, so nothing that is stuck can hold it up, and it has
 * no part in any transfer. */
#ifndef SMIPC_STREAM_WATCHDOG_H
#define SMIPC_STREAM_WATCHDOG_H

#include "stream/stream.h"

#include <pthread.h>
#include <stdatomic.h>

/* A rank whose kernels a stream may wait for. */
typedef struct smipc_neighbour {
    int rank;
    const pthread_mutex_t *life;
    smipc_stream_watch_t *watch;
} smipc_neighbour_t;

/* A communicator's error handler. The watchdog's thread asks whether it would end the job. */
typedef struct smipc_error_handler {
    bool (*is_fatal)(const void *argument);
    const void *argument;
} smipc_error_handler_t;

/* A communicator. The caller sets the first three fields, and zeroes the rest. */
typedef struct smipc_watched {
    smipc_stream_t *stream;
    smipc_neighbour_t *neighbours;
    size_t neighbour_count;
    ucs_list_link_t link;
    smipc_error_handler_t handler;
    _Atomic uint64_t wait_began; /* by the GPU's clock, so it only tells one wait from the next */
    _Atomic uint64_t waited;     /* nanoseconds in that wait */
    uint64_t held;               /* nanoseconds since the stream failed */
} smipc_watched_t;

/* The watchdog sets this at each look at a stream that has waited for long. Progress clears it. */
extern _Atomic bool smipc_stall_is_news;

static inline bool smipc_streams_are_stalled(void)
{
    return atomic_load_explicit(&smipc_stall_is_news, memory_order_relaxed);
}

/* Starts the thread if need be. Returns the segment offset of this process's `life`, a robust mutex
 * that the thread holds: Linux marks it when the process dies, in any PID namespace. */
uint64_t smipc_watchdog_start(void);
void smipc_watchdog_stop(void);

void smipc_watchdog_add(smipc_watched_t *watched);
void smipc_watchdog_remove(smipc_watched_t *watched);
/* Setting a handler and explaining need no lock. */
void smipc_watchdog_set_handler(smipc_watched_t *watched, smipc_error_handler_t handler);
/* Says why the stream has failed, unless that has been said. If it is because the process is
 * ending, this never returns: an error that the caller raised would change the exit status. */
void smipc_watchdog_explain(smipc_stream_t *stream);

#endif
