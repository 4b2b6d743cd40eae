/* The engine's lock, and the state that all its parts share. */
#ifndef SMIPC_ENGINE_LOCK_H
#define SMIPC_ENGINE_LOCK_H

#include "engine/engine.h"

#include <pthread.h>

extern smipc_runtime_t smipc_runtime;
extern pthread_mutex_t smipc_mutex;

static inline void smipc_lock(void)
{
    if (smipc_runtime.is_threaded) {
        smipc_require(pthread_mutex_lock(&smipc_mutex) == 0, "pthread_mutex_lock");
    }
}

/* False if another thread holds the lock. */
static inline bool smipc_try_lock(void)
{
    return !smipc_runtime.is_threaded || pthread_mutex_trylock(&smipc_mutex) == 0;
}

void smipc_unlock_and_report(void);

/* Also reports the requests that have completed. */
static inline void smipc_unlock(void)
{
    if (smipc_runtime.is_threaded || smipc_list_has_items(&smipc_completed_requests)) {
        smipc_unlock_and_report();
    }
}

/* The same for a call that starts a request, which these prepare and let go of. */
void smipc_begin_request(smipc_request_t *request);
void smipc_end_request(smipc_request_t *request);

#endif
