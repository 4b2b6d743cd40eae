/* Walks a shape in host memory. */
#include "config.h"

#include "layout/layout.h"

#include "util/base.h"

#include <string.h>

typedef struct walk {
    const smipc_shape_t *shape;
    const smipc_node_t *nodes;
    char *packed;
    bool unpack;
} walk_t;

static inline void move(walk_t *walk, uintptr_t address, size_t length)
{
    if (walk->unpack) {
        memcpy((void *)address, walk->packed, length);
    } else {
        memcpy(walk->packed, (const void *)address, length);
    }
    walk->packed += length;
}

static inline void move_whole_blocks(walk_t *walk, uintptr_t address, size_t size, int64_t stride,
                                     size_t count)
{
    walk_t local = *walk; /* cannot alias the data, so it stays in registers */

    for (; count > 0; count--, address += (uintptr_t)stride) {
        move(&local, address, size);
    }
    walk->packed = local.packed;
}

static void move_blocks(walk_t *walk, smipc_level_t repeat, uintptr_t address, size_t position,
                        size_t length)
{
    const size_t skipped = position % repeat.unit;

    address += position / repeat.unit * (uintptr_t)repeat.stride;
    if (skipped != 0) {
        const size_t rest = smipc_min(length, repeat.unit - skipped);

        move(walk, address + skipped, rest);
        address += (uintptr_t)repeat.stride;
        length -= rest;
    }

    const size_t count = length / repeat.unit;

    /* A constant size turns memcpy into one load and store. */
    if (repeat.unit == sizeof(uint64_t)) {
        move_whole_blocks(walk, address, sizeof(uint64_t), repeat.stride, count);
    } else if (repeat.unit == sizeof(uint32_t)) {
        move_whole_blocks(walk, address, sizeof(uint32_t), repeat.stride, count);
    } else {
        move_whole_blocks(walk, address, repeat.unit, repeat.stride, count);
    }
    if (length % repeat.unit != 0) {
        move(walk, address + count * (uintptr_t)repeat.stride, length % repeat.unit);
    }
}

/* The part of a range that lies in one repetition. */
typedef struct piece {
    uintptr_t address;
    size_t position;
    size_t length;
} piece_t;

static piece_t next_piece(smipc_level_t repeat, uintptr_t address, size_t position, size_t end)
{
    const size_t inner = position % repeat.unit;

    return (piece_t){address + position / repeat.unit * (uintptr_t)repeat.stride, inner,
                     smipc_min(end - position, repeat.unit - inner)};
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

static void move_nodes(walk_t *walk, size_t first, size_t count, piece_t range)
{
    const smipc_node_t *node = find_node(walk->nodes + first, count, range.position);

    for (size_t position = range.position - node->start; range.length > 0; node++, position = 0) {
        const uintptr_t address = range.address + (uintptr_t)node->displacement;
        const size_t end = smipc_min(node->bytes, position + range.length);

        range.length -= end - position;
        if (node->children == 0 && node->bytes == node->repeat.unit) {
            move(walk, address + position, end - position);
        } else if (node->children == 0) {
            move_blocks(walk, node->repeat, address, position, end - position);
        } else {
            while (position < end) {
                const piece_t piece = next_piece(node->repeat, address, position, end);

                move_nodes(walk, node->first_child, node->children, piece);
                position += piece.length;
            }
        }
    }
}

static void move_level(walk_t *walk, uint32_t depth, piece_t range)
{
    const smipc_shape_t *shape = walk->shape;
    const size_t end = range.position + range.length;

    if (depth == shape->levels && shape->roots == 0) {
        move(walk, range.address + range.position, range.length);
    } else if (depth == shape->levels) {
        move_nodes(walk, shape->first_root, shape->roots, range);
    } else if (depth + 1 == shape->levels && shape->roots == 0) {
        move_blocks(walk, shape->level[depth], range.address, range.position, range.length);
    } else {
        for (size_t position = range.position; position < end;) {
            const piece_t piece = next_piece(shape->level[depth], range.address, position, end);

            move_level(walk, depth + 1, piece);
            position += piece.length;
        }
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
