/* A datatype flattened once into strides and a table of blocks. */
#ifndef SMIPC_LAYOUT_LAYOUT_H
#define SMIPC_LAYOUT_LAYOUT_H

#include "layout/landmarks.h"
#include "layout/shape.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct smipc_layout {
    size_t size; /* packed bytes of one element */
    int64_t extent;
    int64_t lowest; /* the data of one element lies in [lowest, highest) */
    int64_t highest;
    int64_t origin; /* what the shape's displacements are relative to */
    smipc_shape_t shape;
    smipc_node_t *nodes;
    size_t node_count;
    smipc_landmarks_t landmarks; /* of one element; relative to the address, as `lowest` is */
    struct smipc_gpu_table *device_tables;
} smipc_layout_t;

typedef struct smipc_node_list {
    smipc_node_t *nodes;
    size_t count;
    size_t capacity;
} smipc_node_list_t;

/* Start from all zero. Displacements inside a loop are those of its first repetition. */
typedef struct smipc_layout_builder {
    smipc_node_list_t table;
    smipc_node_list_t open; /* nodes whose parent is not closed yet */
    size_t first_sibling;
} smipc_layout_builder_t;

void smipc_layout_add_blocks(smipc_layout_builder_t *builder, int64_t displacement, uint64_t size,
                             uint64_t count, int64_t stride);
/* Returns the mark that closes the loop. */
size_t smipc_layout_open_loop(smipc_layout_builder_t *builder);
void smipc_layout_close_loop(smipc_layout_builder_t *builder, size_t mark, uint64_t count,
                             int64_t stride);
smipc_layout_t *smipc_layout_finish(smipc_layout_builder_t *builder, int64_t extent, int64_t lowest,
                                    int64_t highest);
void smipc_layout_free(smipc_layout_t *layout);

/* The simplest shape of `count` consecutive elements. */
smipc_shape_t smipc_layout_repeat(const smipc_layout_t *layout, size_t count);

static inline bool smipc_shape_is_contiguous(const smipc_shape_t *shape)
{
    return shape->levels == 0 && shape->roots == 0;
}

/* The evenly spaced blocks among which a packed position lies. */
typedef struct smipc_series {
    int64_t displacement; /* of the byte at that position */
    uint64_t offset;      /* of that byte in its block */
    smipc_level_t block;
    uint64_t bytes_left; /* in the series, from that byte on */
} smipc_series_t;

smipc_series_t smipc_shape_locate(const smipc_shape_t *shape, const smipc_node_t *nodes,
                                  uint64_t position);

/* Copy the packed bytes [position, position + length) out of or into host memory at `origin`. */
void smipc_shape_pack(const smipc_shape_t *shape, const smipc_node_t *nodes, uintptr_t origin,
                      size_t position, size_t length, void *packed);
void smipc_shape_unpack(const smipc_shape_t *shape, const smipc_node_t *nodes, uintptr_t origin,
                        size_t position, size_t length, const void *packed);

#endif
