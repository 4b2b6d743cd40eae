/* Buffers of every memory kind behind one interface. */
#ifndef SMIPC_BENCH_BUFFER_H
#define SMIPC_BENCH_BUFFER_H

#include "tools/bench/memory.h"

#include <stdbool.h>

/* Managed pages migrate on every touch, and large amounts of them can stall a whole node. */
#define SMIPC_MANAGED_LIMIT ((size_t)64 << 20)

extern const char *const smipc_memory_names[SMIPC_MEMORY_COUNT];

/* Whether the benchmark leaves it to the GPU to read and write such memory. */
bool smipc_memory_is_on_gpu(enum smipc_memory memory);
bool smipc_memory_is_managed(enum smipc_memory memory);

/* From now on buffers are the two halves of this memory, in turn, and are never freed. */
void smipc_buffer_use_arena(char *base, size_t half);

struct smipc_buffer smipc_buffer_allocate(enum smipc_memory memory, size_t size);
void smipc_buffer_free(const struct smipc_buffer *buffer);

/* These are complete when they return. */
void smipc_buffer_set(const struct smipc_buffer *buffer, unsigned char value);
void smipc_buffer_write(const struct smipc_buffer *buffer, size_t offset, const void *source,
                        size_t size);
void smipc_buffer_read(const struct smipc_buffer *buffer, size_t offset, void *target, size_t size);
/* A copy of all of it, for the caller to free. */
void *smipc_buffer_snapshot(const struct smipc_buffer *buffer);
/* Reads every word and writes it back, which draws managed pages to whoever does so. */
void smipc_buffer_touch(const struct smipc_buffer *buffer);

#endif
