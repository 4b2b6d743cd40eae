/* A stream's watch: the words in the segment by which it is failed, held and released, and by which
 * its kernels are stopped when the process ends. Only the first two functions need the lock. */
#ifndef SMIPC_STREAM_WATCH_H
#define SMIPC_STREAM_WATCH_H

#include "stream/kernels/exchange_args.h"

/* Returns the segment offset of a new watch. It is never given back, since a peer may raise its
 * semaphore or report a failure at any later time. */
uint64_t smipc_watch_create(void);
/* Before the segment is unmapped. */
void smipc_watches_stop(void);

/* Ends the stream's waits for good, and holds the stream behind them. The first cause stays. */
void smipc_watch_fail(smipc_stream_watch_t *watch, smipc_failure_t cause);
/* Lets a stream that has failed go on, without the data of its waits. */
void smipc_watch_release(smipc_stream_watch_t *watch);

bool smipc_watch_is_held(const smipc_stream_watch_t *watch);
/* Does the stream sleep, or has its kernel been polling for a few milliseconds? */
bool smipc_watch_is_waiting(const smipc_stream_watch_t *watch);

static inline smipc_failure_t smipc_watch_failure(const smipc_stream_watch_t *watch)
{
    return (smipc_failure_t)(__atomic_load_n(&watch->failure, __ATOMIC_ACQUIRE) >>
                             SMIPC_FAILURE_SHIFT);
}

#endif
