#ifndef SMIPC_BENCH_FAIL_H
#define SMIPC_BENCH_FAIL_H

#include <stddef.h>

enum smipc_exit_status {
    SMIPC_EXIT_WRONG_DATA = 1,
    SMIPC_EXIT_USAGE = 2,
    SMIPC_EXIT_FAILURE = 3,
};

/* Prints the message and ends the whole job. */
_Noreturn void smipc_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* realloc that ends the job when memory runs out. */
void *smipc_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

/* Sets an environment variable unless it is set, and ends the job when memory runs out. */
void smipc_default_variable(const char *name, const char *value);

#endif
