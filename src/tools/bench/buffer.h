/* Buffers of every memory kind behind one interface. */
#ifndef SMIPC_BENCH_BUFFER_H
#define SMIPC_BENCH_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

/* Managed pages migrate on every touch, and large amounts of them can stall a whole node. */
#define SMIPC_MANAGED_LIMIT ((size_t)64 << 20)

enum smipc_memory {
    SMIPC_MEMORY_HOST,
    SMIPC_MEMORY_PINNED,
    SMIPC_MEMORY_DEVICE,
    SMIPC_MEMORY_POOL,
    SMIPC_MEMORY_VMM,
    SMIPC_MEMORY_MANAGED,
    SMIPC_MEMORY_COUNT,
};

struct smipc_buffer {
    enum smipc_memory memory;
    char *data; /* NULL when not allocated */
    size_t size;
};

extern const char *const smipc_memory_names[SMIPC_MEMORY_COUNT];

bool smipc_memory_is_on_gpu(enum smipc_memory memory);

struct smipc_buffer smipc_buffer_allocate(enum smipc_memory memory, size_t size);
void smipc_buffer_free(const struct smipc_buffer *buffer);

/* These are complete when they return. */
void smipc_buffer_set(const struct smipc_buffer *buffer, unsigned char value);
void smipc_buffer_write(const struct smipc_buffer *buffer, size_t offset, const void *source,
                        size_t size);
void smipc_buffer_read(const struct smipc_buffer *buffer, size_t offset, void *target, size_t size);

#endif
