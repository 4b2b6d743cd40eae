#include "config.h"

#include "tools/bench/buffer.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"

#include <stdlib.h>
#include <string.h>

enum {
    HOST_ALIGNMENT = 4096
};

const char *const smipc_memory_names[SMIPC_MEMORY_COUNT] = {
    [SMIPC_MEMORY_HOST] = "host",
    [SMIPC_MEMORY_PINNED] = "pinned",
    [SMIPC_MEMORY_DEVICE] = "device",
    [SMIPC_MEMORY_POOL] = "pool",
    [SMIPC_MEMORY_VMM] = "vmm",
    [SMIPC_MEMORY_MANAGED] = "managed",
    [SMIPC_MEMORY_POOL_FD] = "pool-fd",
    [SMIPC_MEMORY_VMM_FD] = "vmm-fd",
    [SMIPC_MEMORY_VMM_SPLIT] = "vmm-split",
    [SMIPC_MEMORY_MANAGED_CPU] = "managed-cpu",
};

static size_t managed_in_use;

static struct {
    char *base; /* NULL if there is none */
    size_t half;
    size_t taken;
} arena;

bool smipc_memory_is_on_gpu(enum smipc_memory memory)
{
    return memory != SMIPC_MEMORY_HOST && memory != SMIPC_MEMORY_PINNED &&
           memory != SMIPC_MEMORY_MANAGED_CPU;
}

bool smipc_memory_is_managed(enum smipc_memory memory)
{
    return memory == SMIPC_MEMORY_MANAGED || memory == SMIPC_MEMORY_MANAGED_CPU;
}

void smipc_buffer_use_arena(char *base, size_t half)
{
    arena.base = base;
    arena.half = half;
}

struct smipc_buffer smipc_buffer_allocate(enum smipc_memory memory, size_t size)
{
    if (arena.base != NULL) {
        char *const half = arena.base + arena.taken++ % 2 * arena.half;
        return (struct smipc_buffer){.memory = memory, .data = half, .size = size};
    }
    if (smipc_memory_is_managed(memory)) {
        managed_in_use += size;
        if (managed_in_use > SMIPC_MANAGED_LIMIT) {
            smipc_fail("a rank may use at most %zu MiB of managed memory; use smaller sizes",
                       SMIPC_MANAGED_LIMIT >> 20);
        }
    }
    void *data = NULL;
    if (memory != SMIPC_MEMORY_HOST) {
        data = smipc_gpu->allocate(memory, size);
    } else if (posix_memalign(&data, HOST_ALIGNMENT, size) != 0) {
        smipc_fail("out of host memory for a buffer of %zu bytes; use smaller sizes", size);
    }
    return (struct smipc_buffer){.memory = memory, .data = data, .size = size};
}

void smipc_buffer_free(const struct smipc_buffer *buffer)
{
    if (buffer->data == NULL || arena.base != NULL) {
        return;
    }
    if (smipc_memory_is_managed(buffer->memory)) {
        managed_in_use -= buffer->size;
    }
    if (buffer->memory == SMIPC_MEMORY_HOST) {
        free(buffer->data);
    } else {
        smipc_gpu->release(buffer);
    }
}

void smipc_buffer_set(const struct smipc_buffer *buffer, unsigned char value)
{
    if (smipc_memory_is_on_gpu(buffer->memory)) {
        smipc_gpu->set(buffer->data, value, buffer->size);
    } else {
        memset(buffer->data, value, buffer->size);
    }
}

void smipc_buffer_write(const struct smipc_buffer *buffer, size_t offset, const void *source,
                        size_t size)
{
    if (smipc_memory_is_on_gpu(buffer->memory)) {
        smipc_gpu->upload(buffer->data + offset, source, size);
    } else {
        memcpy(buffer->data + offset, source, size);
    }
}

void smipc_buffer_read(const struct smipc_buffer *buffer, size_t offset, void *target, size_t size)
{
    if (smipc_memory_is_on_gpu(buffer->memory)) {
        smipc_gpu->download(target, buffer->data + offset, size);
    } else {
        memcpy(target, buffer->data + offset, size);
    }
}

void *smipc_buffer_snapshot(const struct smipc_buffer *buffer)
{
    void *copy = smipc_resize(NULL, buffer->size, 1);
    smipc_buffer_read(buffer, 0, copy, buffer->size);
    return copy;
}

void smipc_buffer_touch(const struct smipc_buffer *buffer)
{
    const size_t words = buffer->size / sizeof(uint64_t);
    if (smipc_memory_is_on_gpu(buffer->memory)) {
        smipc_gpu->touch(buffer->data, words);
        return;
    }
    volatile uint64_t *word = (volatile uint64_t *)buffer->data;
    for (size_t i = 0; i < words; i++) {
        const uint64_t value = word[i];
        word[i] = value;
    }
}
