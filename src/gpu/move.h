/* Copies between any two layouts that this process can reach, in any kinds of memory. Data that
 * neither the CPU nor one context can take all the way passes through the segment, which is pinned.
 * Needs the engine's lock. */
#ifndef SMIPC_GPU_MOVE_H
#define SMIPC_GPU_MOVE_H

#include "gpu/copy.h"

typedef enum smipc_direction {
    SMIPC_TO_SEGMENT,
    SMIPC_FROM_SEGMENT
} smipc_direction_t;

/* Half of a move, for a caller that passes the segment's bytes on itself. It copies between a host
 * or bound buffer, from `position` on, and packed bytes at `offset`. True if the CPU has done that;
 * otherwise the copy's `done` runs later. */
bool smipc_move_half(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                     uint64_t offset, smipc_direction_t direction);

/* A position in a mapping, which must stay until the move has ended. */
typedef struct smipc_place {
    const smipc_mapping_t *mapping;
    size_t position;
} smipc_place_t;

typedef struct smipc_move {
    smipc_place_t from;
    smipc_place_t to;
    size_t left;
    smipc_chunk_t *chunk;        /* for the piece under way, if one is needed */
    smipc_direction_t direction; /* of that piece's latest copy */
    bool is_copying;
    bool is_urgent;        /* it does not wait for other moves to give their chunks back */
    smipc_gpu_copy_t copy; /* in the end, with the move's status */
} smipc_move_t;

/* Its copies on the GPU start with the next progress. */
void smipc_move_start(smipc_move_t *move, smipc_place_t from, smipc_place_t to, size_t length);
/* True once it has ended. */
bool smipc_move_advance(smipc_move_t *move);

/* Packs a whole host or bound buffer into host memory, and waits for that. */
smipc_status_t smipc_buffer_read_all(const smipc_buffer_t *buffer, void *packed);

#endif
