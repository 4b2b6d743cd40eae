/* What the host passes to the kernels. Lists travel as launch arguments, which hold 4 KiB. */
#ifndef SMIPC_DEVICE_KERNEL_ARGS_H
#define SMIPC_DEVICE_KERNEL_ARGS_H

#include "device/operators.h"
#include "layout/shape.h"

#include <stdint.h>

/* The work of a launch is cut into tiles, numbered through all its entries, and dealt to blocks. */
enum {
    SMIPC_BLOCK_THREADS = 256,
    SMIPC_RANGE_TILE = 16384,
    SMIPC_SHAPE_TILE = 4096,
    SMIPC_FEW_RANGES = 4, /* short arguments launch half a microsecond sooner */
    SMIPC_MANY_RANGES = 120,
    SMIPC_SHAPED_COPIES = 16,
};

typedef struct smipc_range_copy {
    uint64_t first_tile;
    uint64_t length;
    uint64_t from;
    uint64_t to;
} smipc_range_copy_t;

typedef struct smipc_few_ranges {
    uint64_t count;
    uint64_t tiles;
    smipc_range_copy_t entry[SMIPC_FEW_RANGES];
} smipc_few_ranges_t;

/* Starts like smipc_few_ranges_t, so one list serves either kernel. */
typedef struct smipc_many_ranges {
    uint64_t count;
    uint64_t tiles;
    smipc_range_copy_t entry[SMIPC_MANY_RANGES];
} smipc_many_ranges_t;

/* One end of a copy, in the addresses of the context that makes it. */
typedef struct smipc_view {
    uint64_t origin;
    uint64_t position;
    uint64_t nodes;
    uint64_t spans_allocations; /* not 0 if it does, which no driver copy may */
    smipc_shape_t shape;
} smipc_view_t;

typedef struct smipc_shaped_copy {
    uint64_t first_tile;
    uint64_t length;
    smipc_view_t from;
    smipc_view_t to;
} smipc_shaped_copy_t;

typedef struct smipc_shaped_copies {
    uint64_t count;
    uint64_t tiles;
    smipc_shaped_copy_t entry[SMIPC_SHAPED_COPIES];
} smipc_shaped_copies_t;

enum {
    SMIPC_TEAM_LIMIT = 64, /* ranks in a direct collective */
    SMIPC_REDUCE_WORD = 16
};

/* The result's bytes [first, end) go to `output` plus their position. */
typedef struct smipc_operand {
    uint64_t input;
    uint64_t output;
    uint64_t first;
    uint64_t end;
} smipc_operand_t;

/* Reduces the bytes [first, end), up to end_of_words in aligned words of SMIPC_REDUCE_WORD. */
typedef struct smipc_reduction {
    smipc_arithmetic_t arithmetic;
    uint32_t ranks;
    uint64_t first;
    uint64_t end_of_words;
    uint64_t end;
    smipc_operand_t rank[SMIPC_TEAM_LIMIT];
} smipc_reduction_t;

#define SMIPC_KERNELS(X)                                                                           \
    X(smipc_reduce, smipc_reduction_t)                                                             \
    X(smipc_copy_few_ranges, smipc_few_ranges_t)                                                   \
    X(smipc_copy_many_ranges, smipc_many_ranges_t)                                                 \
    X(smipc_copy_shapes, smipc_shaped_copies_t)

#endif
