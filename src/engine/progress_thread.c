/* A rank is usually bound to one core, on which the program may spin in the CUDA driver. So the
 * thread naps between polls: the scheduler lets a thread that wakes go ahead of one that spins. */
#include "config.h"

#include "engine/progress_thread.h"

#include "engine/lock.h"
#include "engine/progress.h"
#include "stream/loans.h"
#include "stream/watchdog.h"
#include "util/background.h"
#include "util/settings.h"
#include "util/tuning.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
    TIMER_SLACK = SMIPC_US /* by default the kernel may add 50 us to each nap */
};

static pthread_mutex_t start_mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool has_tried;
static _Atomic bool should_stop;
static _Atomic pid_t running_in; /* 0 if there is no thread; a forked child has none either */
static _Atomic uint64_t summoned_until;
static pthread_t thread;
static sem_t alarm_bell;

static struct timespec timespec_of(uint64_t nanoseconds)
{
    return (struct timespec){(time_t)(nanoseconds / SMIPC_SECOND),
                             (long)(nanoseconds % SMIPC_SECOND)};
}

static void nap_for(uint64_t nanoseconds)
{
    const struct timespec length = timespec_of(nanoseconds);

    smipc_require(nanosleep(&length, NULL) == 0 || errno == EINTR, "nanosleep");
}

static void wake(void)
{
    smipc_require(sem_post(&alarm_bell) == 0, "sem_post");
}

static void sleep_until_held(void)
{
    if (!smipc_background_try_lock()) {
        return;
    }

    const bool is_idle = !smipc_background_is_held();

    smipc_background_wake_by(is_idle ? wake : NULL);
    smipc_background_unlock();
    while (is_idle && sem_wait(&alarm_bell) != 0) {
        smipc_require(errno == EINTR, "sem_wait");
    }
}

static bool has_work(void)
{
    return !should_stop && (smipc_settings.progress_thread || smipc_background_is_held() ||
                            smipc_now() < summoned_until || smipc_loans_need_progress() ||
                            smipc_streams_are_stalled());
}

/* Polls for as long as one event follows another, up to a limit. True if there were any. */
static bool serve(uint64_t start)
{
    const uint64_t polls = smipc_program_polls();
    uint64_t deadline = start;
    uint64_t now = start;
    bool has_events = false;

    do {
        const int events = smipc_progress_in_background();

        now = smipc_now();
        if (events != 0) {
            has_events = true;
            deadline = smipc_min(now + smipc_tuning.thread_spin, start + smipc_tuning.thread_burst);
        }
    } while (now < deadline && has_work() && smipc_program_polls() == polls);
    return has_events;
}

static void *run(void *unused)
{
    uint64_t nap = smipc_tuning.thread_nap_min;
    uint64_t polls = smipc_program_polls();
    uint64_t holds = smipc_background_holds_taken();
    uint64_t last_needed = smipc_now();
    uint64_t last_event = last_needed;

    /* Without these it only wakes later, and has the program's name. */
    (void)prctl(PR_SET_TIMERSLACK, (unsigned long)TIMER_SLACK);
    (void)prctl(PR_SET_NAME, "smipc-progress");
    while (!should_stop) {
        const uint64_t now = smipc_now();
        const uint64_t earlier_polls = polls;
        const uint64_t earlier_holds = holds;

        polls = smipc_program_polls();
        holds = smipc_background_holds_taken();

        /* An MPI_Test now and then does not count. */
        const bool is_program_polling = (polls - earlier_polls) * smipc_tuning.thread_nap_min > nap;

        if (holds != earlier_holds || has_work()) {
            last_needed = now;
        } else if (now - last_needed > smipc_tuning.thread_linger) {
            sleep_until_held();
            last_needed = smipc_now();
            polls = smipc_program_polls();
            continue;
        }
        if (!is_program_polling && ((has_work() && serve(now)) || holds != earlier_holds)) {
            last_event = smipc_now();
        }
        nap = !is_program_polling && now <= last_event + smipc_tuning.thread_alert_time
                  ? smipc_tuning.thread_nap_min
                  : smipc_min(2 * nap, smipc_tuning.thread_nap_max);
        nap_for(nap);
    }
    return unused;
}

/* False if there is no thread to wait for. */
static bool tell_to_stop(void)
{
    if (atomic_exchange(&running_in, 0) != getpid() || pthread_equal(thread, pthread_self()) != 0) {
        return false;
    }
    should_stop = true;
    wake();
    return true;
}

/* Without MPI_Finalize, the libraries that the thread calls would be torn down beneath it. It may
 * be stuck in one of them, which must not keep the process from ending. */
static void stop_at_exit(void)
{
    struct timespec deadline;

    if (tell_to_stop() && clock_gettime(CLOCK_REALTIME, &deadline) == 0) {
        deadline.tv_sec += (time_t)smipc_divide_up(smipc_tuning.finalize_timeout, SMIPC_SECOND);
        (void)pthread_timedjoin_np(thread, NULL, &deadline);
    }
}

/* Returns an error number. The program's signals are for its own threads; a fault is not. */
static int create(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked;
    sigset_t programs;

    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++) {
        sigdelset(&blocked, faults[i]);
    }
    smipc_require(sem_init(&alarm_bell, 0, 0) == 0, "sem_init");
    smipc_require(pthread_sigmask(SIG_SETMASK, &blocked, &programs) == 0, "pthread_sigmask");

    const int error = pthread_create(&thread, NULL, run, NULL);

    smipc_require(pthread_sigmask(SIG_SETMASK, &programs, NULL) == 0, "pthread_sigmask");
    return error;
}

static SMIPC_NOINLINE void start_once(void)
{
    smipc_require(pthread_mutex_lock(&start_mutex) == 0, "pthread_mutex_lock");
    if (!has_tried) {
        smipc_lock_end_bias();
        should_stop = false;

        const int error = create();

        if (error == 0) {
            running_in = getpid();
            smipc_require(atexit(stop_at_exit) == 0, "atexit");
        } else {
            smipc_warn("no-progress-thread", strerror(error));
        }
        has_tried = true;
    }
    smipc_require(pthread_mutex_unlock(&start_mutex) == 0, "pthread_mutex_unlock");
}

void smipc_progress_thread_start(void)
{
    if (!atomic_load_explicit(&has_tried, memory_order_acquire)) {
        start_once();
    }
}

/* The caller cannot tell which of its polls is the last, so a deadline ends the thread's work. The
 * hold only wakes it. */
void smipc_progress_thread_summon(void)
{
    smipc_progress_thread_start();
    smipc_lock();
    summoned_until = smipc_now() + smipc_tuning.thread_linger;
    smipc_background_hold();
    smipc_background_release();
    smipc_unlock();
}

void smipc_progress_thread_wake(void)
{
    if (pthread_mutex_trylock(&start_mutex) != 0) {
        return;
    }
    if (running_in == getpid()) {
        wake();
    }
    smipc_require(pthread_mutex_unlock(&start_mutex) == 0, "pthread_mutex_unlock");
}

void smipc_progress_thread_stop(void)
{
    /* Nobody may ring a bell that is gone. */
    smipc_require(pthread_mutex_lock(&start_mutex) == 0, "pthread_mutex_lock");

    const bool is_stopping = tell_to_stop();

    smipc_require(pthread_mutex_unlock(&start_mutex) == 0, "pthread_mutex_unlock");
    if (is_stopping) {
        smipc_require(pthread_join(thread, NULL) == 0, "pthread_join");
        smipc_background_wake_by(NULL);
        smipc_require(sem_destroy(&alarm_bell) == 0, "sem_destroy");
    }
    has_tried = false;
}
