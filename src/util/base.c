#include "config.h"

#include "util/base.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static void show_topic(const char *topic, va_list arguments)
{
    (void)arguments;
    fprintf(stderr, "smipc: %s\n", topic);
}

smipc_reporter_t smipc_reporter = {show_topic, abort};

void smipc_warn(const char *topic, ...)
{
    va_list arguments;

    va_start(arguments, topic);
    smipc_reporter.show(topic, arguments);
    va_end(arguments);
}

void smipc_fatal(const char *topic, ...)
{
    va_list arguments;

    va_start(arguments, topic);
    smipc_reporter.show(topic, arguments);
    va_end(arguments);
    smipc_reporter.end_job();
    abort();
}

void smipc_fatal_call(const char *call)
{
    smipc_fatal("system-call", call, strerror(errno));
}

static void *checked(void *memory, size_t size)
{
    if (memory == NULL) {
        smipc_fatal("out-of-memory", size);
    }
    return memory;
}

void *smipc_allocate(size_t size)
{
    return checked(malloc(smipc_max(size, 1)), size);
}

void *smipc_allocate_zeroed(size_t size)
{
    return checked(calloc(1, smipc_max(size, 1)), size);
}

void *smipc_reallocate(void *memory, size_t size)
{
    return checked(realloc(memory, smipc_max(size, 1)), size);
}

uint64_t smipc_now(void)
{
    struct timespec now;

    smipc_require(clock_gettime(CLOCK_MONOTONIC, &now) == 0, "clock_gettime");
    return (uint64_t)now.tv_sec * SMIPC_SECOND + (uint64_t)now.tv_nsec;
}

/* With an operation that does not exist, the system call only reads its argument, unless that is
 * null. */
bool smipc_is_readable(uintptr_t address)
{
    const uintptr_t word = address - address % sizeof(uint64_t);
    const int saved = errno;
    const bool has_faulted =
        syscall(SYS_rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) != 0 && errno == EFAULT;

    errno = saved;
    return word != 0 && !has_faulted;
}
