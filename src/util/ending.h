/* Stops the kernels that poll before the process ends. A GPU reports a fault for a process that
 * goes while its kernel runs, and under MPS that fault also kills the daemon's other clients. */
#ifndef SMIPC_UTIL_ENDING_H
#define SMIPC_UTIL_ENDING_H

#include "util/base.h"

typedef enum smipc_ending {
    SMIPC_ENDING_EXIT, /* exit handlers of the program's may follow, and may still use MPI */
    SMIPC_ENDING_FINAL
} smipc_ending_t;

/* A static object of a module that launches such kernels. */
typedef struct smipc_ending_hook {
    /* Returns once they have ended. It may run in a signal handler, and in several threads. */
    void (*stop_kernels)(smipc_ending_t ending);
    struct smipc_ending_hook *next;
    bool is_added;
} smipc_ending_hook_t;

/* Has the hook called at exit, and on each signal that would end the process with no handler. Call
 * it under the engine's lock and after cuInit, so that the driver's exit handler runs later. */
void smipc_ending_add_hook(smipc_ending_hook_t *hook);

/* Calls the hooks, for a caller that is about to end the process. */
void smipc_ending_stop_kernels(void);

/* Ends the process with the status that exit was given, and without the remaining exit handlers. */
_Noreturn void smipc_ending_cut_short(void);

/* Safe in a signal handler, and not shortened by one. */
void smipc_ending_sleep(uint64_t nanoseconds);

#endif
