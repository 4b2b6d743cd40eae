#include "config.h"

#include "engine/lock.h"

#include "lane/ucx.h"
#include "util/background.h"

smipc_mpi_callbacks_t smipc_mpi_callbacks;

pthread_mutex_t smipc_mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
bool smipc_is_locking;
pthread_t smipc_main_thread;
_Atomic pthread_t smipc_lock_holder;

static _Atomic bool is_held_in_background;

void smipc_unlock_quietly(void)
{
    smipc_set_lock_holder(0);
    if (smipc_is_locking) {
        smipc_require(pthread_mutex_unlock(&smipc_mutex) == 0, "pthread_mutex_unlock");
    }
}

static void unlock_and_report(void)
{
    ucs_list_link_t completed;

    smipc_list_take_all(&completed, &smipc_completed_requests);
    smipc_unlock_quietly();
    while (smipc_list_has_items(&completed)) {
        smipc_mpi_callbacks.complete(
            ucs_list_extract_head(&completed, smipc_request_t, match.link));
    }
}

/* The launcher may take long to find an address, so other threads go on meanwhile. */
static inline void connect_sought(void (*drop_lock)(void), void (*take_lock)(void))
{
    for (smipc_endpoint_t *sought;
         smipc_runtime.is_threaded && (sought = smipc_ucx_take_sought()) != NULL;) {
        drop_lock();

        void *address = smipc_runtime.find_ucx_address(sought->name);

        take_lock();
        smipc_ucx_connect(sought, address);
    }
}

void smipc_unlock_and_report(void)
{
    connect_sought(unlock_and_report, smipc_lock);
    unlock_and_report();
}

static bool take_free_mutex(void)
{
    const bool is_taken = pthread_mutex_trylock(&smipc_mutex) == 0;

    if (is_taken) {
        smipc_set_lock_holder(pthread_self());
    }
    return is_taken;
}

/* The progress thread may share the caller's core, and could not finish while the caller spins. */
bool smipc_try_mutex(void)
{
    if (take_free_mutex()) {
        return true;
    }

    const bool should_wait = atomic_load_explicit(&is_held_in_background, memory_order_relaxed);

    if (should_wait) {
        smipc_lock();
    }
    return should_wait;
}

/* Below MPI_THREAD_MULTIPLE, MPI calls may go without the lock. */
bool smipc_lock_from_outside(bool may_wait)
{
    const pthread_t self = pthread_self();
    const bool is_main = pthread_equal(self, smipc_main_thread) != 0;

    if (!(smipc_runtime.is_threaded || (smipc_runtime.is_funneled && is_main)) ||
        pthread_equal(self, atomic_load_explicit(&smipc_lock_holder, memory_order_relaxed)) != 0) {
        return false;
    }
    if (may_wait) {
        smipc_lock();
    }
    return may_wait || smipc_try_lock();
}

static void mark_background(bool is_in_background)
{
    smipc_is_in_background = is_in_background;
    atomic_store_explicit(&is_held_in_background, is_in_background, memory_order_relaxed);
}

static void lock_in_background(void)
{
    smipc_lock();
    mark_background(true);
}

static void unlock_in_background(void)
{
    mark_background(false);
    smipc_unlock_quietly();
}

bool smipc_background_try_lock(void)
{
    const bool is_taken = take_free_mutex();

    if (is_taken) {
        mark_background(true);
    }
    return is_taken;
}

void smipc_background_unlock(void)
{
    connect_sought(unlock_in_background, lock_in_background);
    unlock_in_background();
}
