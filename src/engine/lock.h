/* The one lock. The layers beneath run under it and never take it.
 *
 * Most programs that ask for MPI_THREAD_MULTIPLE call MPI from one thread, so the lock is biased:
 * the main thread only raises a flag, until a second thread comes. From then on all take
 * a mutex. */
#ifndef SMIPC_ENGINE_LOCK_H
#define SMIPC_ENGINE_LOCK_H

#include "lane/ucx.h"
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
/* The thread that has started the engine. */
extern pthread_t smipc_main_thread;
/* The bias has ended. */
extern _Atomic bool smipc_is_locking;
/* The flag. Below MPI_THREAD_MULTIPLE any of the program's threads may raise it. */
extern _Atomic bool smipc_is_entered;
/* The thread that is in the engine by way of the mutex, or 0. */
extern _Atomic pthread_t smipc_mutex_holder;

/* Needs smipc_runtime. */
void smipc_lock_start(void);
/* Raises smipc_runtime to MPI_THREAD_MULTIPLE. If it was lower, no other of the program's threads
 * may be in MPI meanwhile. */
void smipc_lock_admit_threads(void);
/* Before a thread of smipc's own first takes the lock. The caller must not hold it. */
void smipc_lock_end_bias(void);

static inline bool smipc_lock_is_biased_to_caller(void)
{
    return !atomic_load_explicit(&smipc_is_locking, memory_order_relaxed) &&
           (!smipc_runtime.is_threaded || pthread_equal(pthread_self(), smipc_main_thread) != 0);
}

/* The thread that ends the bias has the kernel supply the memory barrier that is missing here. */
static inline bool smipc_enter_by_bias(void)
{
    if (!smipc_lock_is_biased_to_caller()) {
        return false;
    }
    atomic_store_explicit(&smipc_is_entered, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&smipc_is_locking, memory_order_relaxed)) {
        atomic_store_explicit(&smipc_is_entered, false, memory_order_release);
        return false;
    }
    return true;
}

void smipc_take_mutex(void);
bool smipc_try_mutex(void);

static inline void smipc_lock(void)
{
    if (!smipc_enter_by_bias()) {
        smipc_take_mutex();
    }
}

/* False if another of the program's threads holds the lock. */
static inline bool smipc_try_lock(void)
{
    return smipc_enter_by_bias() || smipc_try_mutex();
}

void smipc_unlock_and_report(void);

/* Also reports the requests that have completed. */
static inline void smipc_unlock(void)
{
    if (smipc_list_has_items(&smipc_ucx_sought) ||
        atomic_load_explicit(&smipc_mutex_holder, memory_order_relaxed) != 0 ||
        smipc_list_has_items(&smipc_completed_requests)) {
        smipc_unlock_and_report();
    } else {
        atomic_store_explicit(&smipc_is_entered, false, memory_order_release);
    }
}

static inline void smipc_unlock_at_end_of_scope(const bool *unused)
{
    (void)unused;
    smipc_unlock();
}

/* Makes one call into a lower layer under the lock, and has that call's value. */
#define SMIPC_LOCKED(call)                                                                         \
    __extension__({                                                                                \
        __attribute__((cleanup(smipc_unlock_at_end_of_scope), unused)) const bool smipc_is_held =  \
            (smipc_lock(), true);                                                                  \
        call;                                                                                      \
    })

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
