#include "config.h"

#include "gpu/buffer.h"

_Static_assert((int)SMIPC_LANDMARK_SPACING <= (int)SMIPC_GPU_PAGE, "no page may be passed over");

/* Start `cursor` at 0. Returns the next block that may lie in other memory than the one before it,
 * or 0. Absolute addresses can name any page. Other blocks are of one array unless they are far
 * apart, which spares ordinary datatypes the questions to the driver. */
static uintptr_t next_suspect(const smipc_layout_t *layout, uintptr_t address, size_t *cursor)
{
    const int64_t *landmarks = layout->landmarks.displacements;

    while (++*cursor < layout->landmarks.count) {
        const int64_t before = landmarks[*cursor - 1];
        const int64_t block = landmarks[*cursor];

        if (address == 0 ? block / SMIPC_GPU_PAGE != before / SMIPC_GPU_PAGE
                         : block - before > SMIPC_GPU_PAGE) {
            return address + (uintptr_t)block;
        }
    }
    return 0;
}

bool smipc_layout_reaches_device(const smipc_layout_t *layout, uintptr_t address)
{
    size_t cursor = 0;

    for (uintptr_t block; (block = next_suspect(layout, address, &cursor)) != 0;) {
        if (smipc_is_device_memory((const void *)block)) {
            return true;
        }
    }
    return false;
}

/* For a buffer that starts in the memory `start`. */
static bool leaves_its_gpu(const smipc_layout_t *layout, uintptr_t address,
                           const smipc_gpu_memory_t *start)
{
    size_t cursor = 0;

    for (uintptr_t block; (block = next_suspect(layout, address, &cursor)) != 0;) {
        smipc_gpu_memory_t memory;

        if (!smipc_memory_describe(block, &memory) || memory.device != start->device ||
            (memory.cu_context != NULL && start->cu_context != NULL &&
             memory.cu_context != start->cu_context)) {
            return true;
        }
    }
    return false;
}

/* smipc_memory_classify has looked at the ends alone. */
static SMIPC_NOINLINE void check_inner_blocks(smipc_buffer_t *buffer, uintptr_t address)
{
    if (buffer->on_device
            ? buffer->memory.is_exceeded && leaves_its_gpu(buffer->layout, address, &buffer->memory)
            : smipc_layout_reaches_device(buffer->layout, address)) {
        smipc_warn("mixed-memory");
        buffer->status = SMIPC_BAD_BUFFER;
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
    if (buffer->layout != NULL && buffer->status == SMIPC_OK &&
        smipc_may_be_scattered(address, layout->highest - layout->lowest)) {
        check_inner_blocks(buffer, address);
    }
}
