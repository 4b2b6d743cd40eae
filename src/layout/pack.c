/* Walks a shape in host memory. Only the ends of a range cost divisions. */
#include "config.h"

#include "layout/layout.h"

#include "util/base.h"

#include <string.h>

/* For functions whose constant arguments turn memcpy into a load and a store. */
#define SPECIALIZED static inline __attribute__((always_inline))

typedef struct walk {
    const smipc_shape_t *shape;
    const smipc_node_t *nodes;
    char *packed;
    bool unpack;
} walk_t;

/* Some packed bytes of what lies at an address. */
typedef struct piece {
    uintptr_t address;
    size_t position;
    size_t length;
} piece_t;

/* One end of a copy of rows of blocks. */
typedef struct side {
    uintptr_t address;
    uintptr_t block_stride;
    uintptr_t row_stride;
} side_t;

typedef struct grid {
    side_t to;
    side_t from;
    size_t row_bytes; /* a multiple of the blocks' size */
    size_t rows;
} grid_t;

/* Copies from `width` to twice as many bytes, as two words that may overlap. */
SPECIALIZED void copy_block(uintptr_t to, uintptr_t from, size_t size, size_t width)
{
    memcpy((void *)to, (const void *)from, width);
    if (size != width) {
        memcpy((void *)(to + size - width), (const void *)(from + size - width), width);
    }
}

SPECIALIZED void copy_rows(grid_t grid, size_t size, size_t width)
{
    for (; grid.rows > 0; grid.rows--) {
        uintptr_t to = grid.to.address;
        uintptr_t from = grid.from.address;

#pragma GCC unroll 2 /* or so short a loop runs at half speed wherever it crosses a cache line */
        for (size_t left = grid.row_bytes; left > 0; left -= size) {
            copy_block(to, from, size, width);
            to += grid.to.block_stride;
            from += grid.from.block_stride;
        }
        grid.to.address += grid.to.row_stride;
        grid.from.address += grid.from.row_stride;
    }
}

SPECIALIZED void copy_grid(grid_t grid, size_t size)
{
    if (size > 64) {
        copy_rows(grid, size, size);
    } else if (size == 8) {
        copy_rows(grid, 8, 8);
    } else if (size == 4) {
        copy_rows(grid, 4, 4);
    } else if (size > 32) {
        copy_rows(grid, size, 32);
    } else if (size >= 16) {
        copy_rows(grid, size, 16);
    } else if (size > 8) {
        copy_rows(grid, size, 8);
    } else if (size > 4) {
        copy_rows(grid, size, 4);
    } else if (size > 1) {
        copy_rows(grid, size, 2);
    } else {
        copy_rows(grid, 1, 1);
    }
}

/* Moves whole rows of whole blocks. */
SPECIALIZED void move_rows(walk_t *walk, uintptr_t address, smipc_level_t block, smipc_level_t row,
                           size_t rows)
{
    const side_t memory = {address, (uintptr_t)block.stride, (uintptr_t)row.stride};
    const side_t packed = {(uintptr_t)walk->packed, block.unit, row.unit};

    walk->packed += row.unit * rows;
    copy_grid(walk->unpack ? (grid_t){memory, packed, row.unit, rows}
                           : (grid_t){packed, memory, row.unit, rows},
              block.unit);
}

/* Starts a walk over the repetitions that a range touches. */
static inline piece_t first_piece(smipc_level_t repeat, piece_t range)
{
    if (range.position != 0) {
        range.address += range.position / repeat.unit * (uintptr_t)repeat.stride;
        range.position %= repeat.unit;
    }
    range.length = smipc_min(range.length, repeat.unit - range.position);
    return range;
}

static inline piece_t piece_after(smipc_level_t repeat, piece_t piece, size_t count, size_t left)
{
    return (piece_t){piece.address + count * (uintptr_t)repeat.stride, 0,
                     smipc_min(left, repeat.unit)};
}

static void move_blocks(walk_t *walk, smipc_level_t repeat, piece_t range)
{
    for (piece_t piece = first_piece(repeat, range); piece.length > 0;) {
        const size_t count = piece.length == repeat.unit ? range.length / repeat.unit : 1;

        move_rows(walk, piece.address + piece.position,
                  (smipc_level_t){piece.length, repeat.stride},
                  (smipc_level_t){count * piece.length, 0}, 1);
        range.length -= count * piece.length;
        piece = piece_after(repeat, piece, count, range.length);
    }
}

static const smipc_node_t *find_node(const smipc_node_t *first, size_t count, size_t position)
{
    while (count > 1 && position > 0) {
        const size_t half = count / 2;

        if (first[half].start <= position) {
            first += half;
        }
        count -= half;
    }
    return first;
}

/* Moves a range of a repeated list of nodes. */
static void move_nodes(walk_t *walk, smipc_level_t repeat, const smipc_node_t *first, size_t count,
                       piece_t range)
{
    const piece_t piece = first_piece(repeat, range);
    const smipc_node_t *node = find_node(first, count, piece.position);
    uintptr_t origin = piece.address;

    for (size_t position = piece.position - node->start; range.length > 0; position = 0) {
        const piece_t part = {origin + (uintptr_t)node->displacement, position,
                              smipc_min(range.length, node->bytes - position)};

        if (node->children != 0) {
            move_nodes(walk, node->repeat, walk->nodes + node->first_child, node->children, part);
        } else if (part.length != node->bytes) {
            move_blocks(walk, node->repeat, part);
        } else {
            move_rows(walk, part.address, node->repeat, (smipc_level_t){node->bytes, 0}, 1);
        }
        range.length -= part.length;
        if (++node == first + count) {
            node = first;
            origin += (uintptr_t)repeat.stride;
        }
    }
}

static void move_level(walk_t *walk, uint32_t depth, piece_t range)
{
    const smipc_shape_t *shape = walk->shape;
    /* No level is as one that never repeats. */
    const smipc_level_t repeat =
        shape->levels == 0 ? (smipc_level_t){UINT64_MAX, 0} : shape->level[depth];

    if (depth + 1 >= shape->levels) {
        if (shape->roots == 0) {
            move_blocks(walk, repeat, range);
        } else {
            move_nodes(walk, repeat, walk->nodes + shape->first_root, shape->roots, range);
        }
        return;
    }
    for (piece_t piece = first_piece(repeat, range); piece.length > 0;) {
        size_t count = 1;

        if (piece.length == repeat.unit && depth + 2 == shape->levels && shape->roots == 0) {
            count = range.length / repeat.unit;
            move_rows(walk, piece.address, shape->level[depth + 1], repeat, count);
        } else {
            move_level(walk, depth + 1, piece);
        }
        range.length -= count * piece.length;
        piece = piece_after(repeat, piece, count, range.length);
    }
}

void smipc_shape_pack(const smipc_shape_t *shape, const smipc_node_t *nodes, uintptr_t origin,
                      size_t position, size_t length, void *packed)
{
    walk_t walk = {shape, nodes, packed, false};

    move_level(&walk, 0, (piece_t){origin, position, length});
}

void smipc_shape_unpack(const smipc_shape_t *shape, const smipc_node_t *nodes, uintptr_t origin,
                        size_t position, size_t length, const void *packed)
{
    walk_t walk = {shape, nodes, (char *)packed, true};

    move_level(&walk, 0, (piece_t){origin, position, length});
}
