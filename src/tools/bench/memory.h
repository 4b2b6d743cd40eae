/* The kinds of memory, and a buffer of one. */
#ifndef SMIPC_BENCH_MEMORY_H
#define SMIPC_BENCH_MEMORY_H

#include <stddef.h>

enum smipc_memory {
    SMIPC_MEMORY_HOST,
    SMIPC_MEMORY_PINNED,
    SMIPC_MEMORY_DEVICE,
    SMIPC_MEMORY_POOL,
    SMIPC_MEMORY_VMM,
    SMIPC_MEMORY_MANAGED,
    SMIPC_MEMORY_POOL_FD,
    SMIPC_MEMORY_VMM_FD,
    SMIPC_MEMORY_VMM_SPLIT,
    SMIPC_MEMORY_MANAGED_CPU,
    SMIPC_MEMORY_COUNT,
};

struct smipc_buffer {
    enum smipc_memory memory;
    char *data; /* NULL when not allocated */
    size_t size;
};

#endif
