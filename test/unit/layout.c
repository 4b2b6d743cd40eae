/* Layouts against a list of the displacement of every packed byte. */
#include "config.h"

#include "layout/layout.h"
#include "unit/unit.h"

#include <stdlib.h>
#include <string.h>

enum {
    LAYOUTS = 3000,
    DEEPEST = SMIPC_SHAPE_LEVELS + 2,
    LARGEST_BLOCK = 130,
    MOST_BYTES = 4096,
    MOST_ELEMENTS = 3,
    RANGES = 4
};

typedef struct {
    test_random_t random;
    smipc_layout_builder_t builder;
    int64_t places[MOST_BYTES * MOST_ELEMENTS];
    size_t size;
} model_t;

static int64_t between(model_t *model, int64_t least, int64_t most)
{
    return least + (int64_t)test_random_below(&model->random, (uint64_t)(most - least + 1));
}

/* Makes the bytes from `first` on occur `count` times. */
static void repeat(model_t *model, size_t first, size_t count, int64_t stride)
{
    const size_t size = model->size - first;

    for (size_t i = size; i < size * count; i++) {
        model->places[first + i] = model->places[first + i - size] + stride;
    }
    model->size = first + size * count;
}

/* Round numbers, and ones that go on where the last byte ended, make neighbours merge. */
static int64_t choose_distance(model_t *model, int64_t seamless)
{
    return between(model, 0, 2) == 0 ? seamless : 4 * between(model, -6, 10);
}

static size_t choose_count(model_t *model, size_t first)
{
    const size_t count = between(model, 0, 30) == 0 ? 0 : (size_t)between(model, 1, 3);

    return first + (model->size - first) * count <= MOST_BYTES ? count : 1;
}

static int64_t end_of_last(const model_t *model)
{
    return model->size == 0 ? 0 : model->places[model->size - 1] + 1;
}

static int64_t choose_stride(model_t *model, size_t first)
{
    return choose_distance(model,
                           model->size == first ? 0 : end_of_last(model) - model->places[first]);
}

static void add_blocks(model_t *model)
{
    static const size_t sizes[] = {0, 1, 3, 4, 4, 4, 8, 8, 8, 13};
    const size_t first = model->size;
    const int64_t displacement = end_of_last(model) + choose_distance(model, 0);
    const size_t size = sizes[test_random_below(&model->random, TEST_COUNT(sizes))];

    if (first + size > MOST_BYTES) {
        return;
    }
    for (size_t i = 0; i < size; i++) {
        model->places[model->size++] = displacement + (int64_t)i;
    }

    const size_t count = between(model, 0, 1) == 0 ? 1 : choose_count(model, first);
    const int64_t stride = choose_stride(model, first);

    smipc_layout_add_blocks(&model->builder, displacement, size, count, stride);
    repeat(model, first, count, stride);
}

static void add_list(model_t *model, int64_t depth)
{
    for (int64_t left = between(model, 0, 1) == 0 ? 1 : between(model, 0, 5); left > 0; left--) {
        if (depth == 0 || between(model, 0, 3) == 0) {
            add_blocks(model);
            continue;
        }

        const size_t first = model->size;
        const size_t mark = smipc_layout_open_loop(&model->builder);

        add_list(model, depth - 1);

        const size_t count = choose_count(model, first);
        const int64_t stride = choose_stride(model, first);

        smipc_layout_close_loop(&model->builder, mark, count, stride);
        repeat(model, first, count, stride);
    }
}

/* Memory is just as large as the data needs, so that a sanitizer sees any access beyond it. */
static void expect_range(const model_t *model, const smipc_layout_t *layout, size_t count,
                         size_t position, size_t length)
{
    const int64_t *places = &model->places[position];
    const smipc_shape_t shape = smipc_layout_repeat(layout, count);
    int64_t lowest = places[0];
    int64_t highest = places[0];

    for (size_t i = 0; i < length; i++) {
        lowest = places[i] < lowest ? places[i] : lowest;
        highest = places[i] > highest ? places[i] : highest;
    }

    const size_t span = (size_t)(highest - lowest) + 1;
    uint8_t *memory = test_calloc(span, 1);
    uint8_t *expected = test_calloc(span, 1);
    uint8_t *packed = test_calloc(length, 1);
    const uintptr_t origin = (uintptr_t)memory + (uintptr_t)(layout->origin - lowest);

    test_pattern_fill(memory, span, position, 0);
    smipc_shape_pack(&shape, layout->nodes, origin, position, length, packed);
    for (size_t i = 0; i < length; i++) {
        CHECK_EQ(packed[i], memory[places[i] - lowest]);
        packed[i] = (uint8_t)(2 * i + 1);
        expected[places[i] - lowest] = packed[i];
    }
    memset(memory, 0, span);
    smipc_shape_unpack(&shape, layout->nodes, origin, position, length, packed);
    test_bytes_expect(memory, expected, span);
    free(packed);
    free(expected);
    free(memory);
}

static void random_layouts(void)
{
    model_t *model = test_calloc(1, sizeof(*model));
    size_t with_all_levels = 0;

    model->random = unit_random();
    for (size_t number = 0; number < LAYOUTS; number++) {
        test_describe("layout %zu", number);
        model->builder = (smipc_layout_builder_t){0};
        model->size = 0;
        add_list(model, between(model, 0, DEEPEST));

        const int64_t extent = choose_stride(model, 0);
        const size_t count = (size_t)between(model, 1, MOST_ELEMENTS);
        smipc_layout_t *layout = smipc_layout_finish(&model->builder, extent, 0, 0);

        CHECK_EQ(layout->size, model->size);
        repeat(model, 0, count, extent);
        with_all_levels += layout->shape.levels == SMIPC_SHAPE_LEVELS - 1;
        for (size_t i = 0; i < RANGES && model->size != 0; i++) {
            const int64_t size = (int64_t)model->size;
            const int64_t position = i == 0 ? 0 : between(model, 0, size - 1);
            const int64_t length = i == 0 ? size : between(model, 1, size - position);

            expect_range(model, layout, count, (size_t)position, (size_t)length);
        }
        smipc_layout_free(layout);
    }
    CHECK(with_all_levels > 0);
    free(model);
}

/* Blocks of many sizes, so that none fold into a stride, in ascending or in random order. */
static void landmarks_cover_every_page(bool is_sorted)
{
    enum {
        BLOCKS = 1000,
        PAGES = 300,
        PAGE = SMIPC_LANDMARK_SPACING
    };
    model_t *model = test_calloc(1, sizeof(*model));
    bool has_block[PAGES] = {false};
    bool has_landmark[PAGES] = {false};

    model->random = unit_random();
    for (int64_t i = 0; i < BLOCKS; i++) {
        const int64_t page =
            is_sorted ? i * i / (BLOCKS * BLOCKS / PAGES + 1) : between(model, 0, PAGES - 1);

        smipc_layout_add_blocks(&model->builder, page * PAGE + i * 2048, (uint64_t)i + 1, 1, 0);
        has_block[page] = true;
    }

    smipc_layout_t *layout = smipc_layout_finish(&model->builder, 0, 0, 0);
    const smipc_landmarks_t landmarks = layout->landmarks;

    CHECK(landmarks.count <= 2 * PAGES);
    for (size_t i = 0; i < landmarks.count; i++) {
        CHECK(i == 0 || landmarks.displacements[i - 1] < landmarks.displacements[i]);
        has_landmark[landmarks.displacements[i] / PAGE] = true;
    }
    CHECK(memcmp(has_block, has_landmark, sizeof(has_block)) == 0);
    smipc_layout_free(layout);
    free(model);
}

/* Each landmark may cost a question to the driver in every call. */
static void a_vector_has_few_landmarks(void)
{
    smipc_layout_builder_t builder = {0};

    smipc_layout_add_blocks(&builder, 0, 8, 1000, 8 * SMIPC_MIB);

    smipc_layout_t *layout = smipc_layout_finish(&builder, 0, 0, 0);

    CHECK_EQ(layout->landmarks.count, 3);
    CHECK_EQ(layout->landmarks.displacements[2], 999LL * 8 * SMIPC_MIB);
    smipc_layout_free(layout);
}

/* Each size has its own way to be copied: in a stride, in rows of strides, and in a table. */
static void every_block_size(void)
{
    model_t *model = test_calloc(1, sizeof(*model));

    for (size_t size = 1; size <= LARGEST_BLOCK; size++) {
        for (size_t kind = 0; kind < 3; kind++) {
            const int64_t stride = (int64_t)size + 3;
            const size_t rows = kind == 0 ? 1 : 4;

            test_describe("blocks of %zu bytes, kind %zu", size, kind);
            model->builder = (smipc_layout_builder_t){0};
            for (model->size = 0; model->size < size; model->size++) {
                model->places[model->size] = (int64_t)model->size;
            }

            const size_t mark = smipc_layout_open_loop(&model->builder);

            smipc_layout_add_blocks(&model->builder, 0, size, 3, stride);
            repeat(model, 0, 3, stride);
            if (kind == 2) {
                smipc_layout_add_blocks(&model->builder, -2, 1, 1, 0);
                model->places[model->size++] = -2;
            }
            smipc_layout_close_loop(&model->builder, mark, rows, 4 * stride);
            repeat(model, 0, rows, 4 * stride);

            smipc_layout_t *layout = smipc_layout_finish(&model->builder, 0, 0, 0);

            expect_range(model, layout, 1, 0, model->size);
            expect_range(model, layout, 1, 1, model->size - 2);
            smipc_layout_free(layout);
        }
    }
    free(model);
}

/* The fast paths depend on regular blocks becoming strides, however they were described. */
static void regular_blocks_need_no_table(int64_t stride, uint32_t levels)
{
    smipc_layout_builder_t builder = {0};

    for (int64_t i = 0; i < 1000; i++) {
        smipc_layout_add_blocks(&builder, 40 + i * stride, 8, 1, 0);
    }

    smipc_layout_t *layout = smipc_layout_finish(&builder, 1000 * stride, 0, 0);
    const smipc_shape_t shape = smipc_layout_repeat(layout, 5);

    CHECK_EQ(layout->origin, 40);
    CHECK_EQ(shape.roots, 0);
    CHECK_EQ(shape.levels, levels);
    smipc_layout_free(layout);
}

/* Only the bytes that are asked for exist. */
static void positions_past_4_gib(void)
{
    const uint64_t count = ((uint64_t)1 << 32) + 5;
    const char memory[] = "abc..def..ghi";
    char packed[8] = {0};
    smipc_layout_builder_t builder = {0};

    smipc_layout_add_blocks(&builder, -100, 1, 1, 0);
    smipc_layout_add_blocks(&builder, 0, 3, count, 5);

    smipc_layout_t *layout = smipc_layout_finish(&builder, 0, 0, 0);

    CHECK_EQ(layout->size, 1 + 3 * count);
    smipc_shape_pack(&layout->shape, layout->nodes, (uintptr_t)memory - 5 * (count - 3),
                     layout->size - 8, 7, packed);
    CHECK(strcmp(packed, "bcdefgh") == 0);
    smipc_layout_free(layout);
}

void test_layout(void)
{
    regular_blocks_need_no_table(8, 0);
    regular_blocks_need_no_table(24, 1);
    regular_blocks_need_no_table(-8, 1);
    positions_past_4_gib();
    every_block_size();
    landmarks_cover_every_page(true);
    landmarks_cover_every_page(false);
    a_vector_has_few_landmarks();
    random_layouts();
}
