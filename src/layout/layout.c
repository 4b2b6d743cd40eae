#include "config.h"

#include "layout/layout.h"

#include "util/base.h"

#include <stdlib.h>
#include <string.h>

static void append(smipc_node_list_t *list, const smipc_node_t *node)
{
    if (list->count == list->capacity) {
        list->capacity = list->capacity == 0 ? 4 : 2 * list->capacity;
        list->nodes = smipc_reallocate(list->nodes, list->capacity * sizeof(*node));
    }
    list->nodes[list->count++] = *node;
}

static bool is_one_block(const smipc_node_t *node)
{
    return node->children == 0 && node->bytes == node->repeat.unit;
}

/* Lets `last` absorb a block that continues it, or that repeats it at its stride. */
static bool absorb(smipc_node_t *last, const smipc_node_t *block)
{
    const int64_t distance = block->displacement - last->displacement;

    if (last->children != 0 || !is_one_block(block)) {
        return false;
    }
    if (is_one_block(last) && distance == (int64_t)last->bytes) {
        last->repeat.unit += block->bytes;
    } else if (is_one_block(last) && block->bytes == last->bytes) {
        last->repeat.stride = distance;
    } else if (block->bytes != last->repeat.unit ||
               distance != (int64_t)(last->bytes / last->repeat.unit) * last->repeat.stride) {
        return false;
    }
    last->bytes += block->bytes;
    return true;
}

static void add_sibling(smipc_layout_builder_t *builder, smipc_node_t *node)
{
    node->start = 0;
    if (builder->open.count > builder->first_sibling) {
        smipc_node_t *last = &builder->open.nodes[builder->open.count - 1];

        if (absorb(last, node)) {
            return;
        }
        node->start = last->start + last->bytes;
    }
    append(&builder->open, node);
}

void smipc_layout_add_blocks(smipc_layout_builder_t *builder, int64_t displacement, uint64_t size,
                             uint64_t count, int64_t stride)
{
    smipc_node_t node = {.bytes = size * count, .displacement = displacement};

    if (node.bytes != 0) {
        node.repeat = (smipc_level_t){stride == (int64_t)size ? node.bytes : size, stride};
        add_sibling(builder, &node);
    }
}

size_t smipc_layout_open_loop(smipc_layout_builder_t *builder)
{
    const size_t mark = builder->first_sibling;

    builder->first_sibling = builder->open.count;
    return mark;
}

/* Moves the innermost open list into the table, and returns a parent that holds it once. */
static smipc_node_t close_list(smipc_layout_builder_t *builder)
{
    smipc_node_t parent = {.first_child = (uint32_t)builder->table.count};

    for (size_t i = builder->first_sibling; i < builder->open.count; i++) {
        append(&builder->table, &builder->open.nodes[i]);
        parent.bytes += builder->open.nodes[i].bytes;
        parent.children++;
    }
    parent.repeat.unit = parent.bytes;
    builder->open.count = builder->first_sibling;
    return parent;
}

void smipc_layout_close_loop(smipc_layout_builder_t *builder, size_t mark, uint64_t count,
                             int64_t stride)
{
    smipc_node_t loop = close_list(builder);

    builder->first_sibling = mark;
    if (loop.children == 1 && is_one_block(&builder->table.nodes[loop.first_child])) {
        const smipc_node_t *block = &builder->table.nodes[--builder->table.count];

        smipc_layout_add_blocks(builder, block->displacement, block->bytes, count, stride);
    } else if (loop.bytes * count != 0) {
        loop.bytes *= count;
        loop.repeat.stride = stride;
        add_sibling(builder, &loop);
    }
}

/* Only children become levels. One level stays free for the message's element count. */
static void fold_into_levels(smipc_layout_t *layout)
{
    smipc_shape_t *shape = &layout->shape;

    while (shape->roots == 1 && shape->levels < SMIPC_SHAPE_LEVELS - 1) {
        const smipc_node_t *node = &layout->nodes[shape->first_root];

        layout->origin += node->displacement;
        if (node->bytes != node->repeat.unit) {
            shape->level[shape->levels++] = node->repeat;
        }
        shape->first_root = node->first_child;
        shape->roots = node->children;
    }
}

smipc_layout_t *smipc_layout_finish(smipc_layout_builder_t *builder, int64_t extent, int64_t lowest,
                                    int64_t highest)
{
    const smipc_node_t root = close_list(builder);
    smipc_layout_t *layout = smipc_allocate(sizeof(*layout));

    *layout = (smipc_layout_t){
        .size = root.bytes,
        .extent = extent,
        .lowest = lowest,
        .highest = highest,
        .shape = {.roots = root.children, .first_root = root.first_child},
        .nodes = builder->table.nodes,
        .node_count = builder->table.count,
        .landmarks = smipc_landmarks_find(builder->table.nodes, root.first_child, root.children),
    };
    free(builder->open.nodes);
    fold_into_levels(layout);
    return layout;
}

void smipc_layout_free(smipc_layout_t *layout)
{
    free(layout->landmarks.displacements);
    free(layout->nodes);
    free(layout);
}

/* Does the next element start where the outermost stride would have gone on anyway? */
static bool elements_continue(const smipc_layout_t *layout)
{
    const smipc_level_t *outer = &layout->shape.level[0];

    if (layout->shape.levels == 0) {
        return layout->shape.roots == 0 && layout->extent == (int64_t)layout->size;
    }
    return (int64_t)(layout->size / outer->unit) * outer->stride == layout->extent;
}

smipc_shape_t smipc_layout_repeat(const smipc_layout_t *layout, size_t count)
{
    smipc_shape_t shape = layout->shape;

    if (count > 1 && !elements_continue(layout)) {
        memcpy(&shape.level[1], layout->shape.level, shape.levels * sizeof(smipc_level_t));
        shape.level[0] = (smipc_level_t){layout->size, layout->extent};
        shape.levels++;
    }
    return shape;
}

/* Steps into the repetition that holds the series' byte, of those that make up `bytes`. */
static void descend(smipc_series_t *series, smipc_level_t repeat, uint64_t bytes)
{
    series->displacement += (int64_t)(series->offset / repeat.unit) * repeat.stride;
    series->bytes_left = bytes - series->offset;
    series->offset %= repeat.unit;
    series->block = repeat;
}

smipc_series_t smipc_shape_locate(const smipc_shape_t *shape, const smipc_node_t *nodes,
                                  uint64_t position)
{
    smipc_series_t series = {0, position, {UINT64_MAX, 0}, UINT64_MAX};
    uint64_t first = shape->first_root;

    for (uint32_t depth = 0; depth < shape->levels; depth++) {
        descend(&series, shape->level[depth], series.block.unit);
    }
    for (uint32_t count = shape->roots; count > 0;) {
        for (; count > 1; count -= count / 2) {
            first += nodes[first + count / 2].start <= series.offset ? count / 2 : 0;
        }

        const smipc_node_t *node = &nodes[first];

        series.displacement += node->displacement;
        series.offset -= node->start;
        descend(&series, node->repeat, node->bytes);
        first = node->first_child;
        count = node->children;
    }
    series.displacement += (int64_t)series.offset;
    return series;
}
