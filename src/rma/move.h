/* A copy between any two layouts that this process can reach, in any kinds of memory. */
#ifndef SMIPC_RMA_MOVE_H
#define SMIPC_RMA_MOVE_H

#include "gpu/copy.h"
#include "gpu/ipc.h"
#include "util/pool.h"

typedef struct smipc_rma_end {
    smipc_mapping_t mapping; /* its context is NULL for host memory, ... */
    smipc_buffer_t host;     /* ... which this then describes */
} smipc_rma_end_t;

/* A position in an end, which must stay until the move has ended. */
typedef struct smipc_rma_place {
    const smipc_rma_end_t *end;
    size_t position;
} smipc_rma_place_t;

typedef struct smipc_rma_move {
    smipc_rma_place_t from;
    smipc_rma_place_t to;
    size_t left;
    smipc_chunk_t *chunk; /* pinned memory for the piece under way, if one is needed */
    bool is_storing;      /* that piece has been loaded */
    bool is_copying;
    smipc_gpu_copy_t copy; /* in the end, with the move's status */
} smipc_rma_move_t;

/* For a host buffer or a bound one. False after an error has been reported. */
bool smipc_rma_end_init(smipc_rma_end_t *end, const smipc_buffer_t *buffer);
void smipc_rma_end_close(smipc_rma_end_t *end);

static inline bool smipc_rma_is_on_device(const smipc_rma_end_t *end)
{
    return end->mapping.context != NULL;
}

/* Its copies on the GPU start with the next progress. */
void smipc_rma_move_start(smipc_rma_move_t *move, smipc_rma_place_t from, smipc_rma_place_t to,
                          size_t length);
/* True once it has ended. */
bool smipc_rma_move_advance(smipc_rma_move_t *move);

#endif
