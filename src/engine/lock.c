#include "config.h"

#include "engine/lock.h"

#include "util/background.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

smipc_mpi_callbacks_t smipc_mpi_callbacks;

pthread_t smipc_main_thread;
_Atomic bool smipc_is_locking;
_Atomic bool smipc_is_entered;
_Atomic pthread_t smipc_mutex_holder;

static pthread_mutex_t mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static _Atomic bool is_held_in_background;

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0);
}

/* Without membarrier, as in some sandboxes, a second thread could not end the bias safely. */
static bool may_be_biased(void)
{
    const long commands = membarrier(MEMBARRIER_CMD_QUERY);

    return commands >= 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0;
}

void smipc_lock_start(void)
{
    smipc_main_thread = pthread_self();
    smipc_is_locking = smipc_runtime.is_threaded && !may_be_biased();
}

/* After the barrier, either this thread sees the flag or the main thread sees that the bias is
 * over. Below MPI_THREAD_MULTIPLE, the caller is the only thread in MPI. */
static SMIPC_NOINLINE void end_bias(void)
{
    smipc_is_locking = true;
    smipc_require(!smipc_runtime.is_threaded ||
                      (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 &&
                       membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0),
                  "membarrier");
    while (atomic_load_explicit(&smipc_is_entered, memory_order_acquire)) {
        sched_yield();
    }
}

static void enter_with_mutex(void)
{
    if (!atomic_load_explicit(&smipc_is_locking, memory_order_relaxed)) {
        end_bias();
    }
    atomic_store_explicit(&smipc_mutex_holder, pthread_self(), memory_order_relaxed);
}

void smipc_take_mutex(void)
{
    smipc_require(pthread_mutex_lock(&mutex) == 0, "pthread_mutex_lock");
    enter_with_mutex();
}

void smipc_unlock_quietly(void)
{
    if (atomic_load_explicit(&smipc_mutex_holder, memory_order_relaxed) == 0) {
        atomic_store_explicit(&smipc_is_entered, false, memory_order_release);
    } else {
        atomic_store_explicit(&smipc_mutex_holder, 0, memory_order_relaxed);
        smipc_require(pthread_mutex_unlock(&mutex) == 0, "pthread_mutex_unlock");
    }
}

void smipc_lock_end_bias(void)
{
    smipc_take_mutex();
    smipc_unlock_quietly();
}

void smipc_lock_admit_threads(void)
{
    if (smipc_runtime.is_threaded) {
        return;
    }
    if (!may_be_biased()) {
        smipc_lock_end_bias();
    }
    smipc_lock();
    smipc_runtime.is_threaded = true;
    smipc_runtime.is_single_threaded = smipc_runtime.is_funneled = false;
    smipc_unlock_quietly();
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
    for (smipc_endpoint_t *sought; (sought = smipc_ucx_take_sought()) != NULL;) {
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
    const bool is_taken = pthread_mutex_trylock(&mutex) == 0;

    if (is_taken) {
        enter_with_mutex();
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
        (is_main && smipc_is_entered) || pthread_equal(self, smipc_mutex_holder) != 0) {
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
