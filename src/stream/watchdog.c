#include "config.h"

#include "stream/watchdog.h"

#include "shm/segment.h"
#include "util/ending.h"
#include "util/runtime.h"
#include "util/tuning.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

_Atomic bool smipc_stall_is_news;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change; /* it exists while the thread does */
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
    const smipc_failure_t failure = smipc_watch_failure(stream->watch);

    if (failure == SMIPC_FAILURE_NONE || failure == SMIPC_FAILURE_ENDING ||
        failure == SMIPC_FAILURE_STRAY || stream->has_told_failure) {
        return;
    }
    stream->has_told_failure = true;
    smipc_warn(failure == SMIPC_FAILURE_PEER         ? "stream-peer-failed"
               : failure == SMIPC_FAILURE_OVERLAP    ? "stream-overlap"
               : failure == SMIPC_FAILURE_STALE_LOAN ? "stream-stale-loan"
                                                     : "stream-not-enqueued",
               (unsigned)smipc_runtime.self);
}

/* Nobody else locks the mutex, so the mark stays for the other ranks and for the
 * owner's kernels. */
static bool has_died(const pthread_mutex_t *life)
{
    _Static_assert(offsetof(pthread_mutex_t, __data.__lock) == 0, "kernels read the first word");

    return (__atomic_load_n(&life->__data.__lock, __ATOMIC_ACQUIRE) & FUTEX_OWNER_DIED) != 0;
}

static void look_for_deaths(const smipc_watched_t *watched)
{
    smipc_stream_watch_t *watch = watched->stream->watch;

    for (size_t i = 0; i < watched->neighbour_count; i++) {
        if (smipc_watch_failure(watch) == SMIPC_FAILURE_NONE &&
            has_died(watched->neighbours[i].life)) {
            smipc_warn("stream-peer-died", watched->neighbours[i].rank);
            smipc_watch_fail(watch, SMIPC_FAILURE_PEER);
        }
    }
}

static void time_wait(smipc_watched_t *watched, uint64_t elapsed)
{
    smipc_stream_t *stream = watched->stream;
    const uint64_t began =
        smipc_max(__atomic_load_n(&stream->watch->sleeps, __ATOMIC_RELAXED),
                  __atomic_load_n(&stream->watch->polling_since, __ATOMIC_RELAXED));
    const bool is_same_wait = smipc_watch_is_waiting(stream->watch) && began == watched->wait_began;

    watched->wait_began = began;
    watched->waited = is_same_wait ? watched->waited + elapsed : 0;
    if (watched->waited >= smipc_tuning.stream_stray_timeout) {
        smipc_stall_is_news = true;
    }
    if (watched->waited > smipc_tuning.stream_timeout && !stream->has_told_delay) {
        stream->has_told_delay = true;
        smipc_warn("stream-long-wait", (unsigned)smipc_runtime.self,
                   (double)smipc_tuning.stream_timeout / SMIPC_SECOND);
    }
}

/* A failure ends the waits of all the stream's communicators, so one fatal handler is enough. */
static bool is_fatal(const smipc_stream_t *stream)
{
    const smipc_watched_t *each = NULL;

    ucs_list_for_each(each, &all_watched, link)
    {
        if (each->stream == stream && each->handler.is_fatal != NULL &&
            each->handler.is_fatal(each->handler.argument)) {
            return true;
        }
    }
    return false;
}

/* Where a peer is the cause, the launcher gets the time to end the job with that peer's status. */
static void handle_failure(const smipc_watched_t *watched, smipc_failure_t failure)
{
    smipc_stream_t *stream = watched->stream;

    explain(stream);
    smipc_watch_fail(stream->watch, failure); /* a kernel that fails does not raise the semaphore */
    for (size_t i = 0; i < watched->neighbour_count; i++) {
        smipc_watch_fail(watched->neighbours[i].watch, SMIPC_FAILURE_PEER);
    }
    if (!smipc_watch_is_held(stream->watch)) {
        return;
    }
    if (!is_fatal(stream)) {
        smipc_watch_release(stream->watch);
    } else if (failure != SMIPC_FAILURE_PEER || watched->held >= smipc_tuning.stream_abort_delay) {
        smipc_fatal("stream-fatal", (unsigned)smipc_runtime.self);
    }
}

static void look_after(smipc_watched_t *watched, uint64_t elapsed)
{
    look_for_deaths(watched);

    const smipc_failure_t failure = smipc_watch_failure(watched->stream->watch);

    if (failure == SMIPC_FAILURE_NONE) {
        time_wait(watched, elapsed);
        return;
    }
    if (failure != SMIPC_FAILURE_ENDING) {
        handle_failure(watched, failure);
    } else if (watched->held >= smipc_tuning.stream_exit_timeout) {
        /* An exit handler is probably waiting for the stream, which will never be released. */
        smipc_warn("stream-held-at-exit", (unsigned)smipc_runtime.self);
        smipc_ending_cut_short();
    }
    watched->held += elapsed;
}

static void nap(uint64_t until)
{
    const struct timespec limit = {(time_t)(until / SMIPC_SECOND), (long)(until % SMIPC_SECOND)};

    if (smipc_list_has_items(&all_watched)) {
        const int result = pthread_cond_timedwait(&change, &mutex, &limit);

        require(result == ETIMEDOUT ? 0 : result, "pthread_cond_timedwait");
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
    for (uint64_t before = smipc_now(); is_running;) {
        const uint64_t now = smipc_now();
        /* The time for which the process was stopped does not count. */
        const uint64_t elapsed = smipc_min(now - before, 2 * smipc_tuning.stream_watch_interval);
        smipc_watched_t *each = NULL;

        ucs_list_for_each(each, &all_watched, link)
        {
            look_after(each, elapsed);
        }
        /* A program that replays a graph may never be in MPI. */
        if (smipc_list_has_items(&all_watched) &&
            (smipc_loans_need_progress() || smipc_streams_are_stalled())) {
            smipc_stream_callbacks.wake_progress_thread();
        }
        before = now;
        nap(now + smipc_tuning.stream_watch_interval);
    }
    PTHREAD(mutex_unlock, &mutex);
    PTHREAD(mutex_unlock, life);
    return NULL;
}

static void start(pthread_mutex_t *life)
{
    pthread_condattr_t timing;
    pthread_mutexattr_t attributes;
    sigset_t all;
    sigset_t programs;

    PTHREAD(condattr_init, &timing);
    PTHREAD(condattr_setclock, &timing, CLOCK_MONOTONIC);
    PTHREAD(cond_init, &change, &timing);
    PTHREAD(condattr_destroy, &timing);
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
    smipc_watches_stop();
    if (life_chunk == NULL) {
        return;
    }
    PTHREAD(mutex_lock, &mutex);
    is_running = false;
    PTHREAD(cond_broadcast, &change);
    PTHREAD(mutex_unlock, &mutex);
    PTHREAD(join, thread, NULL);
    PTHREAD(cond_destroy, &change);
    smipc_pool_put(life_chunk);
    life_chunk = NULL;
}

void smipc_watchdog_add(smipc_watched_t *watched)
{
    PTHREAD(mutex_lock, &mutex);
    ucs_list_add_tail(&all_watched, &watched->link);
    PTHREAD(cond_broadcast, &change);
    PTHREAD(mutex_unlock, &mutex);
}

void smipc_watchdog_remove(smipc_watched_t *watched)
{
    PTHREAD(mutex_lock, &mutex);
    look_after(watched, 0);
    ucs_list_del(&watched->link);
    PTHREAD(mutex_unlock, &mutex);
}

void smipc_watchdog_set_handler(smipc_watched_t *watched, smipc_error_handler_t handler)
{
    PTHREAD(mutex_lock, &mutex);
    watched->handler = handler;
    PTHREAD(mutex_unlock, &mutex);
}

void smipc_watchdog_explain(smipc_stream_t *stream)
{
    while (smipc_watch_failure(stream->watch) == SMIPC_FAILURE_ENDING) {
        pause();
    }
    PTHREAD(mutex_lock, &mutex);
    explain(stream);
    PTHREAD(mutex_unlock, &mutex);
}
