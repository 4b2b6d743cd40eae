/* The thread that sees to it that no stream waits for ever. It takes neither the engine's lock nor
 * the driver's, so nothing that is stuck can hold it up, and it has no part in any transfer. */
#ifndef SMIPC_STREAM_WATCHDOG_H
#define SMIPC_STREAM_WATCHDOG_H

#include "stream/stream.h"

#include <pthread.h>

/* A rank whose kernels a stream may wait for. */
typedef struct smipc_neighbour {
    int rank;
    pthread_mutex_t *life;
    smipc_stream_watch_t *watch;
} smipc_neighbour_t;

/* The caller sets the first three. */
typedef struct smipc_watched {
    smipc_stream_t *stream;
    smipc_neighbour_t *neighbours;
    size_t neighbour_count;
    ucs_list_link_t link;
    uint64_t sleeps;
    uint64_t asleep_since;
} smipc_watched_t;

/* Starts the thread if need be. Returns the segment offset of this process's `life`, a robust mutex
 * that the thread holds: the kernel marks it when the process dies, in any PID namespace. */
uint64_t smipc_watchdog_start(void);
void smipc_watchdog_stop(void);

void smipc_watchdog_add(smipc_watched_t *watched);
void smipc_watchdog_remove(smipc_watched_t *watched);
/* Says why the stream has failed, unless that has been said. Needs no lock. */
void smipc_watchdog_explain(smipc_stream_t *stream);

#endif
