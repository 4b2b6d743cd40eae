/* The user's side of a message: where its bytes lie, and in what kind of memory. */
#ifndef SMIPC_DEVICE_BUFFER_H
#define SMIPC_DEVICE_BUFFER_H

#include "device/memory.h"
#include "layout/layout.h"

typedef struct smipc_buffer {
    uintptr_t origin;
    size_t length;          /* packed */
    smipc_layout_t *layout; /* NULL if contiguous */
    smipc_status_t status;  /* not OK if the buffer cannot be used */
    bool on_device;
    bool is_managed;           /* only on the host: managed memory whose pages are there now */
    smipc_shape_t shape;       /* only with a layout */
    smipc_gpu_memory_t memory; /* only on the device */
} smipc_buffer_t;

/* Neither needs the engine's lock. For a known allocation, each asks the driver once. */
void smipc_buffer_init(smipc_buffer_t *buffer, uintptr_t address, size_t length);
void smipc_buffer_init_shaped(smipc_buffer_t *buffer, uintptr_t address, smipc_layout_t *layout,
                              size_t count);

/* May data that spans so many bytes lie in several allocations? With MPI_BOTTOM it is likely to. */
static inline bool smipc_may_be_scattered(uintptr_t address, int64_t span)
{
    return address == 0 || span > SMIPC_GPU_PAGE;
}

/* Is a block after the first out of the CPU's reach? It says nothing, and needs no lock. */
bool smipc_layout_reaches_device(const smipc_layout_t *layout, uintptr_t address);

/* For memory that is known to be the host's. */
static inline smipc_buffer_t smipc_host_buffer(void *address, size_t length)
{
    return (smipc_buffer_t){.origin = (uintptr_t)address, .length = length};
}

/* Undoes smipc_gpu_leave_to_cpu. */
static inline void smipc_buffer_return_to_gpu(smipc_buffer_t *buffer)
{
    buffer->on_device |= buffer->is_managed;
    buffer->is_managed = false;
}

/* For host buffers. */
static inline void smipc_buffer_read(const smipc_buffer_t *buffer, size_t position, size_t length,
                                     void *packed)
{
    if (buffer->layout != NULL) {
        smipc_shape_pack(&buffer->shape, buffer->layout->nodes, buffer->origin, position, length,
                         packed);
    } else if (length != 0) {
        __builtin_memcpy(packed, (const void *)(buffer->origin + position), length);
    }
}

static inline void smipc_buffer_write(const smipc_buffer_t *buffer, size_t position, size_t length,
                                      const void *packed)
{
    if (buffer->layout != NULL) {
        smipc_shape_unpack(&buffer->shape, buffer->layout->nodes, buffer->origin, position, length,
                           packed);
    } else if (length != 0) {
        __builtin_memcpy((void *)(buffer->origin + position), packed, length);
    }
}

#endif
