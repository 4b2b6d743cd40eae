#include "config.h"

#include "gpu/scratch.h"

#include "gpu/copy.h"
#include "shm/segment.h"

bool smipc_scratch_take(smipc_scratch_t *scratch, smipc_gpu_context_t *context, size_t length,
                        unsigned kinds)
{
    scratch->chunk = (kinds & SMIPC_SCRATCH_DEVICE) != 0
                         ? smipc_gpu_get_bounce(context, length, &scratch->buffer)
                         : NULL;
    if (scratch->chunk != NULL) {
        smipc_map_buffer(&scratch->buffer, &scratch->mapping);
    } else if ((kinds & SMIPC_SCRATCH_PINNED) != 0) {
        scratch->chunk = smipc_segment_get_chunk(length);
        scratch->buffer = smipc_host_buffer(smipc_segment_at(scratch->chunk->address), length);
        smipc_gpu_map_pinned(context, scratch->chunk->address, &scratch->mapping);
    } else if ((kinds & SMIPC_SCRATCH_HOST) != 0) {
        scratch->buffer = smipc_host_buffer(smipc_allocate(length), length);
        smipc_map_buffer(&scratch->buffer, &scratch->mapping);
    } else {
        scratch->buffer.origin = 0;
    }
    return smipc_scratch_is_held(scratch);
}

void smipc_scratch_put(smipc_scratch_t *scratch)
{
    if (scratch->chunk == NULL) {
        free((void *)scratch->buffer.origin);
    }
    smipc_pool_put(scratch->chunk);
    scratch->chunk = NULL;
    scratch->buffer.origin = 0;
}
