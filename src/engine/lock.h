/* The one lock. The layers beneath run under it and never take it. */
#ifndef SMIPC_ENGINE_LOCK_H
#define SMIPC_ENGINE_LOCK_H

#include "p2p/request.h"
#include "util/runtime.h"

#include <pthread.h>
#include <stdatomic.h>

/* What the engine calls in the MPI library, always without the lock. */
typedef struct smipc_mpi_callbacks {
    void (*complete)(smipc_request_t *request); /* may start or free requests */
    void (*progress)(void);                     /* of all its components, smipc among them */
} smipc_mpi_callbacks_t;

extern smipc_mpi_callbacks_t smipc_mpi_callbacks;
extern pthread_mutex_t smipc_mutex;
/* Under MPI_THREAD_MULTIPLE, and once the progress thread has been started. */
extern bool smipc_is_locking;

/* The thread that has started the engine. */
extern pthread_t smipc_main_thread;
/* 0 if there is none. Without locking, the main thread stands for whichever is in the engine. */
extern _Atomic pthread_t smipc_lock_holder;

static inline void smipc_set_lock_holder(pthread_t thread)
{
    atomic_store_explicit(&smipc_lock_holder, thread, memory_order_relaxed);
}

static inline void smipc_lock(void)
{
    if (smipc_is_locking) {
        smipc_require(pthread_mutex_lock(&smipc_mutex) == 0, "pthread_mutex_lock");
        smipc_set_lock_holder(pthread_self());
    } else {
        smipc_set_lock_holder(smipc_main_thread);
    }
}

bool smipc_try_mutex(void);

/* False if another of the program's threads holds the lock. */
static inline bool smipc_try_lock(void)
{
    if (smipc_is_locking) {
        return smipc_try_mutex();
    }
    smipc_set_lock_holder(smipc_main_thread);
    return true;
}

void smipc_unlock_and_report(void);

/* Also reports the requests that have completed. */
static inline void smipc_unlock(void)
{
    if (smipc_is_locking || smipc_list_has_items(&smipc_completed_requests)) {
        smipc_unlock_and_report();
    } else {
        smipc_set_lock_holder(0);
    }
}

/* For a thread in a driver call, which smipc itself may have made. False if that thread holds the
 * lock, if it cannot be kept apart from MPI calls, or if it would have to wait and may not. */
bool smipc_lock_from_outside(bool may_wait);
/* Leaves the requests that have ended to the next MPI call. */
void smipc_unlock_quietly(void);

/* The progress thread's pair. Completing a request is not safe there below MPI_THREAD_MULTIPLE, so
 * those that have ended stay listed. */
bool smipc_background_try_lock(void);
void smipc_background_unlock(void);

#endif
