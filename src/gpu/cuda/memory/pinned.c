#include "config.h"

#include "gpu/cuda/memory/pinned.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/context_cache.h"
#include "gpu/cuda/driver/driver.h"

#include <stdlib.h>

enum {
    SMALLEST_BLOCK = 64 * SMIPC_KIB
};

static smipc_pinned_t *spare;

static void discard(smipc_pinned_t *block)
{
    if (smipc_context_is_alive(block->context)) {
        smipc_context_free_later(block->context, (uintptr_t)block->memory, true);
    }
    free(block);
}

/* If the address has been freed, the context that was added last will do. */
static smipc_gpu_context_t *choose_context(const void *gpu_address)
{
    smipc_gpu_memory_t memory;

    if (smipc_memory_describe((uintptr_t)gpu_address, &memory)) {
        return smipc_context_for(&memory);
    }
    return smipc_gpu_contexts != NULL && smipc_context_is_alive(smipc_gpu_contexts)
               ? smipc_gpu_contexts
               : NULL;
}

static smipc_pinned_t *create(smipc_gpu_context_t *context, size_t size)
{
    void *memory = NULL;

    if (context == NULL || !smipc_gpu_push_context(context)) {
        return NULL;
    }

    const bool is_allocated = SMIPC_CUDA_TRY(cuMemHostAlloc, &memory, size,
                                             CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);

    smipc_gpu_pop_context();
    if (!is_allocated) {
        return NULL;
    }

    smipc_pinned_t *block = smipc_allocate(sizeof(*block));

    *block = (smipc_pinned_t){.memory = memory, .size = size, .context = context};
    return block;
}

smipc_pinned_t *smipc_pinned_get(const void *gpu_address, size_t size)
{
    size_t new_size = smipc_max(size, SMALLEST_BLOCK);

    while (spare != NULL) {
        smipc_pinned_t *block = spare;

        spare = block->next;
        if (block->size >= size && smipc_context_is_alive(block->context)) {
            return block;
        }
        /* Doubling bounds the sum of the blocks that wait to be freed. */
        new_size = smipc_max(new_size, block->size < size ? 2 * block->size : 0);
        discard(block);
    }
    return create(choose_context(gpu_address), new_size);
}

void smipc_pinned_put(smipc_pinned_t *block)
{
    block->next = spare;
    spare = block;
}

void smipc_pinned_stop(void)
{
    while (spare != NULL) {
        smipc_pinned_t *block = spare;

        spare = block->next;
        discard(block);
    }
}
