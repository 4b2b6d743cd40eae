/* A datatype can gather blocks from several allocations, and so from several kinds of memory. Its
 * landmarks are the few blocks at which to look for that. */
#ifndef SMIPC_LAYOUT_LANDMARKS_H
#define SMIPC_LAYOUT_LANDMARKS_H

#include "layout/shape.h"
#include "util/base.h"

enum {
    SMIPC_LANDMARK_SPACING = 2 * SMIPC_MIB
};

/* Where blocks start, in ascending order. Any stretch of SMIPC_LANDMARK_SPACING bytes in which a
 * block starts has one. But of evenly spaced repetitions only the first two and the last count: any
 * two blocks of one size are evenly spaced, and more than that are taken for one array. */
typedef struct smipc_landmarks {
    int64_t *displacements; /* for the owner to free */
    size_t count;
} smipc_landmarks_t;

/* For the `count` siblings that start at `nodes[first]`. */
smipc_landmarks_t smipc_landmarks_find(const smipc_node_t *nodes, size_t first, size_t count);

#endif
