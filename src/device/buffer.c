#include "config.h"

#include "device/buffer.h"

void smipc_buffer_init(smipc_buffer_t *buffer, uintptr_t address, size_t length)
{
    buffer->origin = address;
    buffer->length = length;
    buffer->layout = NULL;
    buffer->status = SMIPC_OK;
    buffer->on_device = buffer->is_managed = false;
    if (length != 0) {
        buffer->status = smipc_memory_classify(address, address + length, false, &buffer->on_device,
                                               &buffer->memory);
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
        buffer->status =
            smipc_memory_classify(address + (uintptr_t)(layout->lowest + (last < 0 ? last : 0)),
                                  address + (uintptr_t)(layout->highest + (last > 0 ? last : 0)),
                                  buffer->layout != NULL, &buffer->on_device, &buffer->memory);
    }
}
