/* The user's side of a message: where its bytes lie, and in what kind of memory. */
#ifndef SMIPC_GPU_BUFFER_H
#define SMIPC_GPU_BUFFER_H

#include "gpu/memory.h"
#include "layout/layout.h"
#include "util/pool.h"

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
static inline void smipc_buffer_init(smipc_buffer_t *buffer, uintptr_t address, size_t length)
{
    buffer->origin = address;
    buffer->length = length;
    buffer->layout = NULL;
    buffer->on_device = buffer->is_managed = false;
    buffer->status = length != 0 ? smipc_memory_classify(address, address + length, false,
                                                         &buffer->on_device, &buffer->memory)
                                 : SMIPC_OK;
}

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

/* As an assignment, less the parts that are not in use. */
static inline void smipc_buffer_assign(smipc_buffer_t *to, const smipc_buffer_t *from)
{
    __builtin_memcpy(to, from, offsetof(smipc_buffer_t, shape));
    if (from->layout != NULL) {
        to->shape = from->shape;
    }
    if (from->on_device || from->is_managed) {
        to->memory = from->memory;
    }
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

/* The rest need the engine's lock. */

/* Readies a device buffer for copies: sets its context, or else its status, and orders smipc's
 * copies after the program's plain ones. */
void smipc_gpu_bind(smipc_buffer_t *buffer);
/* Makes a bound buffer a host buffer if it is managed memory that the CPU has touched last. Either
 * processor can reach such memory, but moving its pages takes hundreds of microseconds. */
void smipc_gpu_leave_to_cpu(smipc_buffer_t *buffer);

/* The layout is about to be freed. */
void smipc_gpu_forget_layout(smipc_layout_t *layout);

/* For gpu/scratch.c: device memory that has a handle, or NULL if there is none to spare. */
smipc_chunk_t *smipc_gpu_get_bounce(smipc_gpu_context_t *context, size_t length,
                                    smipc_buffer_t *buffer);

/* Pinned host memory, which the CPU and every context's kernels reach at the same address. It is
 * kept for the next use, since allocating it is slow and freeing it waits for the GPU. */
typedef struct smipc_pinned {
    void *memory;
    size_t size;
    smipc_gpu_context_t *context; /* the memory dies with it */
    struct smipc_pinned *next;
} smipc_pinned_t;

/* At least `size` bytes, or NULL. New memory belongs to the context of `gpu_address`. */
smipc_pinned_t *smipc_pinned_get(const void *gpu_address, size_t size);
void smipc_pinned_put(smipc_pinned_t *block);

#endif
