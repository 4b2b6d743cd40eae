#include "config.h"

#include "gpu/cuda/memory/bounce.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/state.h"
#include "util/settings.h"
#include "util/tuning.h"

enum {
    BLOCK_SIZE = 32 * SMIPC_MIB
};

static bool add_block(smipc_pool_t *pool, uint64_t *block)
{
    smipc_gpu_context_t *context = ucs_container_of(pool, smipc_gpu_context_t, bounce.pool);
    smipc_bounce_t *bounce = &context->bounce;
    const size_t size = (bounce->block_count + 1) * BLOCK_SIZE;
    size_t free_memory = 0;
    size_t total_memory = 0;
    CUdeviceptr memory = 0;

    if (size > smipc_settings.bounce_size || !smipc_gpu_push_context(context)) {
        return false;
    }

    const bool is_allocated = SMIPC_CUDA_TRY(cuMemGetInfo, &free_memory, &total_memory) &&
                              size <= free_memory / smipc_tuning.bounce_share &&
                              SMIPC_CUDA_TRY(cuMemAlloc, &memory, BLOCK_SIZE);

    smipc_gpu_pop_context();
    if (is_allocated) {
        bounce->blocks = smipc_reallocate(bounce->blocks, size / BLOCK_SIZE * sizeof(memory));
        bounce->blocks[bounce->block_count++] = memory;
        *block = memory;
    }
    return is_allocated;
}

void smipc_bounce_init(smipc_gpu_context_t *context)
{
    context->bounce = (smipc_bounce_t){.pool = {.block_size = BLOCK_SIZE, .grow = add_block}};
}

smipc_chunk_t *smipc_gpu_get_bounce(smipc_gpu_context_t *context, size_t length,
                                    smipc_buffer_t *buffer)
{
    smipc_chunk_t *chunk = smipc_pool_get(&context->bounce.pool, length);

    if (chunk == NULL) {
        return NULL;
    }
    smipc_buffer_init(buffer, chunk->address, length);
    if (!buffer->on_device) {
        smipc_pool_put(chunk);
        return NULL;
    }
    buffer->memory.context = context;
    context->bounce.last_use = smipc_now();
    return chunk;
}

void smipc_bounce_release(smipc_gpu_context_t *context)
{
    smipc_bounce_t *bounce = &context->bounce;

    while (bounce->block_count > 0) {
        smipc_context_free_later(context, bounce->blocks[--bounce->block_count], false);
    }
    free(bounce->blocks);
    bounce->blocks = NULL;
    smipc_pool_reset(&bounce->pool);
}
