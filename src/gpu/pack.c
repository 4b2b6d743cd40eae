#include "config.h"

#include "gpu/buffer.h"

#include "gpu/copy.h"
#include "gpu/gpu.h"
#include "shm/segment.h"
#include "util/tuning.h"

static void note_done(smipc_gpu_copy_t *copy)
{
    *(bool *)copy->owner = true;
}

smipc_status_t smipc_buffer_read_all(const smipc_buffer_t *buffer, void *packed)
{
    if (!buffer->on_device) {
        smipc_buffer_read(buffer, 0, buffer->length, packed);
        return SMIPC_OK;
    }

    const size_t step = smipc_min(buffer->length, smipc_tuning.pack_step);
    smipc_chunk_t *chunk = smipc_segment_get_chunk(step);
    smipc_status_t status = SMIPC_OK;

    for (size_t position = 0; position < buffer->length && status == SMIPC_OK; position += step) {
        bool is_done = false;
        smipc_gpu_copy_t copy = {.length = smipc_min(step, buffer->length - position),
                                 .done = note_done,
                                 .owner = &is_done};

        smipc_gpu_copy_to_host(&copy, buffer, position, chunk->address);
        while (!is_done) {
            smipc_gpu_progress(smipc_now());
        }
        status = copy.status;
        memcpy((char *)packed + position, smipc_segment_at(chunk->address), copy.length);
    }
    smipc_pool_put(chunk);
    return status;
}
