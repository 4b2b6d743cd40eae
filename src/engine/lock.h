/* The one lock. The layers beneath run under it and never take it. */
#ifndef SMIPC_ENGINE_LOCK_H
#define SMIPC_ENGINE_LOCK_H

#include "p2p/request.h"
#include "util/runtime.h"

#include <pthread.h>

/* What the engine calls in the MPI library, always without the lock. */
typedef struct smipc_mpi_callbacks {
    void (*complete)(smipc_request_t *request); /* may start or free requests */
    void (*progress)(void);                     /* of all its components, smipc among them */
} smipc_mpi_callbacks_t;

extern smipc_mpi_callbacks_t smipc_mpi_callbacks;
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

#endif
