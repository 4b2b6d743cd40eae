/* Statuses, memory, time and messages to the user. */
#ifndef SMIPC_UTIL_BASE_H
#define SMIPC_UTIL_BASE_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SMIPC_KIB = 1024,
    SMIPC_MIB = 1024 * 1024,
    SMIPC_CACHE_LINE = 64
};
enum {
    SMIPC_US = 1000,
    SMIPC_MS = 1000 * 1000,
    SMIPC_SECOND = 1000 * 1000 * 1000
};

typedef enum smipc_status {
    SMIPC_OK,
    SMIPC_TRUNCATED,
    SMIPC_BAD_BUFFER, /* freed, overrun, or of both host and device memory */
    SMIPC_GPU_FAILED,
    SMIPC_PEER_FAILED,
    /* The errors of a window. */
    SMIPC_OUT_OF_RANGE,
    SMIPC_WRONG_EPOCH,
    SMIPC_BAD_REGION, /* it overlaps another, is one too many, or was never attached */
} smipc_status_t;

/* A topic names a section of help-smipc.txt, whose format takes the arguments. */
typedef struct smipc_reporter {
    void (*show)(const char *topic, va_list arguments);
    void (*end_job)(void);
} smipc_reporter_t;

extern smipc_reporter_t smipc_reporter;

void smipc_warn(const char *topic, ...);
_Noreturn void smipc_fatal(const char *topic, ...);

/* Ends the job, naming the call and errno. */
_Noreturn void smipc_fatal_call(const char *call);

static inline void smipc_require(bool succeeded, const char *call)
{
    if (!succeeded) {
        smipc_fatal_call(call);
    }
}

/* These end the job rather than return NULL. */
void *smipc_allocate(size_t size) __attribute__((returns_nonnull));
void *smipc_allocate_zeroed(size_t size) __attribute__((returns_nonnull));
void *smipc_reallocate(void *memory, size_t size) __attribute__((returns_nonnull));

/* Whether the CPU can read the byte at any address. It costs a system call. */
bool smipc_is_readable(uintptr_t address);

/* Nanoseconds on a clock that the node's processes share. */
uint64_t smipc_now(void);

/* For the body of a progress function, whose prologue would otherwise run in every idle call. */
#define SMIPC_NOINLINE __attribute__((noinline))
#define SMIPC_ALWAYS_INLINE inline __attribute__((always_inline))

static inline void smipc_prefetch_for_write(const void *address)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*(const char *)address)); /* the builtin needs -mprfchw for it */
#else
    __builtin_prefetch(address, 1);
#endif
}

static inline size_t smipc_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t smipc_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t smipc_divide_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit;
}

static inline size_t smipc_round_up(size_t value, size_t unit)
{
    return smipc_divide_up(value, unit) * unit;
}

#endif
