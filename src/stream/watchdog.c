#include "config.h"

#include "stream/watchdog.h"

#include "shm/segment.h"
#include "util/runtime.h"
#include "util/tuning.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change = PTHREAD_COND_INITIALIZER;
static UCS_LIST_HEAD(all_watched);
static bool is_running;
static pthread_t thread;
static smipc_chunk_t *life_chunk;

static void require(int error, const char *call)
{
    errno = error;
    smipc_require(error == 0, call);
}

#define PTHREAD(name, ...) require(pthread_##name(__VA_ARGS__), "pthread_" #name)

static void explain(smipc_stream_t *stream)
{
    const smipc_failure_t failure = smipc_stream_failure(stream->watch);
    const unsigned self = (unsigned)smipc_runtime.self;

    if (failure == SMIPC_FAILURE_NONE || stream->has_told_failure) {
        return;
    }
    stream->has_told_failure = true;
    if (failure == SMIPC_FAILURE_TIMEOUT) {
        smipc_warn("stream-timeout", self, (double)smipc_tuning.stream_timeout / SMIPC_SECOND);
    } else {
        smipc_warn(failure == SMIPC_FAILURE_PEER       ? "stream-peer-failed"
                   : failure == SMIPC_FAILURE_ORPHANED ? "stream-orphaned"
                   : failure == SMIPC_FAILURE_OVERLAP  ? "stream-overlap"
                                                       : "stream-not-enqueued",
                   self);
    }
}

/* Unlocking a dead owner's mutex leaves it unrecoverable, which tells the other ranks too. */
static bool has_died(pthread_mutex_t *life)
{
    const int result = pthread_mutex_trylock(life);

    if (result == 0 || result == EOWNERDEAD) {
        PTHREAD(mutex_unlock, life);
    }
    return result == EOWNERDEAD || result == ENOTRECOVERABLE;
}

static void look_after(smipc_watched_t *watched, uint64_t now)
{
    smipc_stream_watch_t *watch = watched->stream->watch;
    const uint64_t sleeps = __atomic_load_n(&watch->sleeps, __ATOMIC_RELAXED);

    __atomic_store_n(&watch->heartbeat, now, __ATOMIC_RELAXED);
    if (__atomic_load_n(&watch->gate, __ATOMIC_RELAXED) != 0 || sleeps != watched->sleeps) {
        watched->sleeps = sleeps;
        watched->asleep_since = now;
    } else if (now - watched->asleep_since > smipc_tuning.stream_timeout) {
        smipc_stream_fail(watch, SMIPC_FAILURE_TIMEOUT);
    }
    for (size_t i = 0; i < watched->neighbour_count; i++) {
        if (smipc_stream_failure(watch) == SMIPC_FAILURE_NONE &&
            has_died(watched->neighbours[i].life)) {
            smipc_warn("stream-peer-died", watched->neighbours[i].rank);
            smipc_stream_fail(watch, SMIPC_FAILURE_PEER);
        }
    }
    /* This also ends the kernel that a dead neighbour has left behind. */
    if (smipc_stream_failure(watch) != SMIPC_FAILURE_NONE) {
        explain(watched->stream);
        smipc_stream_fail(watch, SMIPC_FAILURE_PEER);
        for (size_t i = 0; i < watched->neighbour_count; i++) {
            smipc_stream_fail(watched->neighbours[i].watch, SMIPC_FAILURE_PEER);
        }
    }
}

static void nap(uint64_t until)
{
    const struct timespec limit = {(time_t)(until / SMIPC_SECOND), (long)(until % SMIPC_SECOND)};

    if (smipc_list_has_items(&all_watched)) {
        const int result = pthread_cond_clockwait(&change, &mutex, CLOCK_MONOTONIC, &limit);

        require(result == ETIMEDOUT ? 0 : result, "pthread_cond_clockwait");
    } else {
        PTHREAD(cond_wait, &change, &mutex);
    }
}

static void *run(void *life)
{
    (void)prctl(PR_SET_NAME, "smipc-watchdog"); /* or else it has the program's */
    PTHREAD(mutex_lock, life);
    PTHREAD(mutex_lock, &mutex);
    is_running = true;
    PTHREAD(cond_broadcast, &change);
    while (is_running) {
        const uint64_t now = smipc_now();
        smipc_watched_t *each = NULL;

        ucs_list_for_each(each, &all_watched, link)
        {
            look_after(each, now);
        }
        nap(now + smipc_tuning.stream_watch_interval);
    }
    PTHREAD(mutex_unlock, &mutex);
    PTHREAD(mutex_unlock, life);
    return NULL;
}

static void start(pthread_mutex_t *life)
{
    pthread_mutexattr_t attributes;
    sigset_t all;
    sigset_t programs;

    PTHREAD(mutexattr_init, &attributes);
    PTHREAD(mutexattr_setpshared, &attributes, PTHREAD_PROCESS_SHARED);
    PTHREAD(mutexattr_setrobust, &attributes, PTHREAD_MUTEX_ROBUST);
    PTHREAD(mutex_init, life, &attributes);
    PTHREAD(mutexattr_destroy, &attributes);
    sigfillset(&all);
    PTHREAD(sigmask, SIG_SETMASK, &all, &programs);
    PTHREAD(create, &thread, NULL, run, life);
    PTHREAD(sigmask, SIG_SETMASK, &programs, NULL);
    PTHREAD(mutex_lock, &mutex);
    while (!is_running) {
        PTHREAD(cond_wait, &change, &mutex);
    }
    PTHREAD(mutex_unlock, &mutex);
}

uint64_t smipc_watchdog_start(void)
{
    if (life_chunk == NULL) {
        life_chunk = smipc_segment_get_chunk(sizeof(pthread_mutex_t));
        start(smipc_segment_at(life_chunk->address));
    }
    return life_chunk->address;
}

void smipc_watchdog_stop(void)
{
    if (life_chunk == NULL) {
        return;
    }
    PTHREAD(mutex_lock, &mutex);
    is_running = false;
    PTHREAD(cond_broadcast, &change);
    PTHREAD(mutex_unlock, &mutex);
    PTHREAD(join, thread, NULL);
    smipc_pool_put(life_chunk);
    life_chunk = NULL;
}

void smipc_watchdog_add(smipc_watched_t *watched)
{
    PTHREAD(mutex_lock, &mutex);
    watched->asleep_since = smipc_now();
    ucs_list_add_tail(&all_watched, &watched->link);
    PTHREAD(cond_broadcast, &change);
    PTHREAD(mutex_unlock, &mutex);
}

void smipc_watchdog_remove(smipc_watched_t *watched)
{
    PTHREAD(mutex_lock, &mutex);
    look_after(watched, smipc_now());
    ucs_list_del(&watched->link);
    PTHREAD(mutex_unlock, &mutex);
}

void smipc_watchdog_explain(smipc_stream_t *stream)
{
    PTHREAD(mutex_lock, &mutex);
    explain(stream);
    PTHREAD(mutex_unlock, &mutex);
}
