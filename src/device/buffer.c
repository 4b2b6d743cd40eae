#include "config.h"

#include "device/buffer.h"

#include "device/gpu.h"
#include "shm/segment.h"

void smipc_buffer_init(smipc_buffer_t *buffer, uintptr_t address, size_t length)
{
    buffer->origin = address;
    buffer->length = length;
    buffer->layout = NULL;
    buffer->status = SMIPC_OK;
    buffer->on_device = false;
    if (length != 0) {
        smipc_gpu_classify(buffer, address, address + length);
    }
}

void smipc_buffer_init_shaped(smipc_buffer_t *buffer, uintptr_t address, smipc_layout_t *layout,
                              size_t count)
{
    const int64_t last = (int64_t)(count - 1) * layout->extent;

    *buffer = (smipc_buffer_t){
        .origin = address + (uintptr_t)layout->origin,
        .length = count * layout->size,
        .shape = smipc_layout_repeat(layout, count),
    };
    if (buffer->length != 0) {
        buffer->layout = smipc_shape_is_contiguous(&buffer->shape) ? NULL : layout;
        smipc_gpu_classify(buffer, address + (uintptr_t)(layout->lowest + (last < 0 ? last : 0)),
                           address + (uintptr_t)(layout->highest + (last > 0 ? last : 0)));
    }
}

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

    const size_t step = smipc_min(buffer->length, SMIPC_MIB);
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
