/* Where each byte of a message lies in memory. Plain data, shared by CPU code, kernels and the
 * wire. A "position" counts bytes of the packed message; a displacement counts bytes of memory. */
#ifndef SMIPC_LAYOUT_SHAPE_H
#define SMIPC_LAYOUT_SHAPE_H

#include <stdint.h>

enum {
    SMIPC_SHAPE_LEVELS = 4
};

/* Every `unit` packed bytes start `stride` bytes further on in memory. */
typedef struct smipc_level {
    uint64_t unit;
    int64_t stride;
} smipc_level_t;

/* A repeated block or, if it has children, a repeated list of nodes. Siblings are adjacent in the
 * table and sorted by `start`, so any position is found by bisection. */
typedef struct smipc_node {
    uint64_t start; /* position within the parent's unit */
    uint64_t bytes; /* packed size of all repetitions */
    int64_t displacement;
    smipc_level_t repeat;
    uint32_t first_child;
    uint32_t children;
} smipc_node_t;

/* Nested strides, outermost first, around either one block or the roots of a node table. Vectors
 * and subarrays need no table. All zero means contiguous. */
typedef struct smipc_shape {
    uint32_t levels;
    uint32_t roots;
    uint64_t first_root;
    smipc_level_t level[SMIPC_SHAPE_LEVELS];
} smipc_shape_t;

#endif
