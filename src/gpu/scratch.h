/* Temporary memory, from the first of several kinds that has room. Needs the engine's lock. */
#ifndef SMIPC_GPU_SCRATCH_H
#define SMIPC_GPU_SCRATCH_H

#include "gpu/ipc.h"

/* The kinds, in the order in which they are tried. Only the first can run out. */
enum {
    SMIPC_SCRATCH_DEVICE = 1, /* of the bounce buffer, which other ranks can map */
    SMIPC_SCRATCH_PINNED = 2, /* of the segment; at most SMIPC_SLAB_SIZE bytes */
    SMIPC_SCRATCH_HOST = 4    /* for this process's CPU */
};

/* All zero if it holds nothing. */
typedef struct smipc_scratch {
    smipc_buffer_t buffer; /* bound, if it is on the device */
    smipc_mapping_t mapping;
    smipc_chunk_t *chunk; /* NULL in host memory */
} smipc_scratch_t;

/* `kinds` has a bit for each that will do. False, holding nothing, if none has room. */
bool smipc_scratch_take(smipc_scratch_t *scratch, smipc_gpu_context_t *context, size_t length,
                        unsigned kinds);
/* Gives back whatever it holds. */
void smipc_scratch_put(smipc_scratch_t *scratch);

static inline bool smipc_scratch_is_held(const smipc_scratch_t *scratch)
{
    return scratch->buffer.origin != 0;
}

#endif
