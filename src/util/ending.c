#include "config.h"

#include "util/ending.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* What launchers, schedulers and terminals send, and what a closed pipe raises. */
static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                              SIGUSR2, SIGALRM, SIGXCPU, SIGPIPE};

static _Atomic(smipc_ending_hook_t *) hooks;
static _Atomic pid_t first_pid; /* a forked child shares the segment, but has none of the kernels */
static _Atomic int exit_status = EXIT_FAILURE;

static void call_hooks(smipc_ending_t ending)
{
    for (const smipc_ending_hook_t *hook = hooks; hook != NULL && first_pid == getpid();
         hook = hook->next) {
        hook->stop_kernels(ending);
    }
}

/* As a destructor it runs after all of the program's exit handlers. */
__attribute__((destructor)) void smipc_ending_stop_kernels(void)
{
    call_hooks(SMIPC_ENDING_FINAL);
}

static void on_process_exit(int status, void *unused)
{
    (void)unused;
    exit_status = status;
    call_hooks(SMIPC_ENDING_EXIT);
}

/* The signal is blocked until this returns, and then ends the process as it would have. */
static void on_signal(int number)
{
    const struct sigaction default_action = {.sa_handler = SIG_DFL};
    struct sigaction current;

    /* A later handler of the program's may call the one that it replaced, and expect to go on. */
    if (sigaction(number, NULL, &current) == 0 && current.sa_handler != on_signal &&
        current.sa_handler != SIG_DFL) {
        return;
    }
    smipc_ending_stop_kernels();
    if (sigaction(number, &default_action, NULL) != 0 || raise(number) != 0) {
        _exit(EXIT_FAILURE);
    }
}

/* A signal that the program handles or ignores need not end it, so that one is left alone. */
static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK | SA_RESTART};

    sigfillset(&action.sa_mask);
    for (size_t i = 0; i < sizeof(signals) / sizeof(signals[0]); i++) {
        struct sigaction current;

        smipc_require(sigaction(signals[i], NULL, &current) == 0, "sigaction");
        if (current.sa_handler == SIG_DFL) {
            smipc_require(sigaction(signals[i], &action, NULL) == 0, "sigaction");
        }
    }
}

void smipc_ending_add_hook(smipc_ending_hook_t *hook)
{
    if (hook->is_added) {
        return;
    }
    hook->is_added = true;
    hook->next = hooks;
    hooks = hook;
    if (hook->next == NULL) {
        first_pid = getpid();
        smipc_require(on_exit(on_process_exit, NULL) == 0, "on_exit");
        catch_signals();
    }
}

void smipc_ending_cut_short(void)
{
    (void)fflush(NULL); /* nobody is left to tell of an error */
    _exit(exit_status);
}

void smipc_ending_sleep(uint64_t nanoseconds)
{
    struct timespec left = {(time_t)(nanoseconds / SMIPC_SECOND),
                            (long)(nanoseconds % SMIPC_SECOND)};

    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}
