#include "config.h"

#include "transfer/layouts.h"

#include "support/job.h"

#include <stdlib.h>
#include <string.h>

size_t layout_size(layout_t layout)
{
    int size = 0;

    MPI_Type_size(layout.type, &size);
    return (size_t)size * layout.count;
}

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;

    MPI_Type_get_extent(type, &lower, &extent);
    return extent;
}

static MPI_Aint last_displacement(layout_t layout)
{
    return extent_of(layout.type) * (layout.count - 1);
}

size_t layout_span(layout_t layout)
{
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;

    MPI_Type_get_true_extent(layout.type, &lower, &extent);
    return layout_size(layout) == 0 ? 0 : (size_t)(extent + labs(last_displacement(layout)));
}

MPI_Aint layout_start(layout_t layout)
{
    const MPI_Aint last = last_displacement(layout);
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;

    MPI_Type_get_true_extent(layout.type, &lower, &extent);
    return layout_size(layout) == 0 ? 0 : lower + (last < 0 ? last : 0);
}

void layout_copy(layout_t target, void *target_span, layout_t source, const void *source_span)
{
    const int room = (int)(layout_size(source) + layout_size(target));
    void *packed = memset(test_calloc(room, 1), TEST_BLANK, room);
    int packed_end = 0;
    int unpacked_end = 0;

    if (layout_size(source) > 0 && layout_size(target) > 0) {
        PMPI_Pack((const char *)source_span - layout_start(source), source.count, source.type,
                  packed, room, &packed_end, MPI_COMM_SELF);
        PMPI_Unpack(packed, room, &unpacked_end, (char *)target_span - layout_start(target),
                    target.count, target.type, MPI_COMM_SELF);
    }
    free(packed);
}

/* Takes over `type`. */
static MPI_Datatype resize(MPI_Datatype type, MPI_Aint lower, MPI_Aint extent)
{
    MPI_Datatype resized = MPI_DATATYPE_NULL;

    MPI_Type_create_resized(type, lower, extent, &resized);
    MPI_Type_free(&type);
    return resized;
}

static void shuffle(test_random_t *random, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        const int other = (int)test_random_below(random, i + 1);

        order[i] = order[other];
        order[other] = i;
    }
}

enum {
    CONTIGUOUS,
    OFFSET,
    VECTOR,
    COLUMN,
    ODD_HVECTOR,
    NEGATIVE_STRIDE,
    INDEXED,
    INDEXED_BLOCK,
    STRUCT,
    SUBARRAY,
    FORTRAN_SUBARRAY,
    DARRAY,
    RESIZED,
    NEGATIVE_EXTENT,
    TRANSPOSED,
    NESTED
};

const char *layout_name(int index)
{
    static const char *const names[NAMED_LAYOUTS] = {
        "contiguous",  "offset",          "vector",           "column",
        "odd hvector", "negative stride", "indexed",          "indexed block",
        "struct",      "subarray",        "Fortran subarray", "darray",
        "resized",     "negative extent", "transposed",       "nested"};

    return names[index];
}

/* Shuffled blocks: of two ints, or of 0 to 4 ints. */
static MPI_Datatype scattered_ints(int ints, bool even)
{
    const int blocks = ints / 2;
    int *lengths = test_calloc(blocks, sizeof(*lengths));
    int *places = test_calloc(blocks, sizeof(*places));
    test_random_t random = {ints};
    MPI_Datatype type = MPI_DATATYPE_NULL;

    shuffle(&random, places, blocks);
    for (int i = 0; i < blocks; i++) {
        places[i] *= 4;
        lengths[i] = i % 2 ? 4 - lengths[i - 1] : (int)test_random_below(&random, 5);
    }
    if (even) {
        MPI_Type_create_indexed_block(blocks, 2, places, MPI_INT, &type);
    } else {
        MPI_Type_indexed(blocks, lengths, places, MPI_INT, &type);
    }
    free(places);
    free(lengths);
    return type;
}

layout_t layout_named(int index, int ints)
{
    const int units = ints / LAYOUT_UNIT;
    layout_t layout = {MPI_DATATYPE_NULL, 1};
    MPI_Datatype *type = &layout.type;
    MPI_Datatype part = MPI_DATATYPE_NULL;

    switch (index) {
    case CONTIGUOUS:
        MPI_Type_dup(MPI_INT, type);
        layout.count = ints;
        break;
    case OFFSET:
        MPI_Type_create_hindexed(1, (int[]){ints / 2}, (MPI_Aint[]){1000}, MPI_INT, type);
        layout.count = 2;
        break;
    case VECTOR:
        MPI_Type_vector(2 * units, 12, 16, MPI_INT, type);
        break;
    case COLUMN:
        MPI_Type_vector(ints, 1, 2, MPI_INT, type);
        break;
    case ODD_HVECTOR:
        MPI_Type_create_hvector(ints / 3, 3, 13, MPI_INT, type);
        break;
    case NEGATIVE_STRIDE:
        MPI_Type_vector(ints / 4, 4, -5, MPI_INT, type);
        break;
    case INDEXED:
    case INDEXED_BLOCK:
        *type = scattered_ints(ints, index == INDEXED_BLOCK);
        break;
    case STRUCT:
        MPI_Type_vector(2, 1, 3, MPI_INT, &part);
        MPI_Type_create_struct(3, (int[]){3, 1, 1}, (MPI_Aint[]){24, -8, 12},
                               (MPI_Datatype[]){MPI_INT, part, MPI_INT}, type);
        layout.count = ints / 6;
        break;
    case SUBARRAY:
    case FORTRAN_SUBARRAY:
        MPI_Type_create_subarray(
            3, (int[]){units + 2, 5, 8}, (int[]){units, 4, 6}, (int[]){1, 1, 2},
            index == SUBARRAY ? MPI_ORDER_C : MPI_ORDER_FORTRAN, MPI_INT, type);
        break;
    case DARRAY:
        MPI_Type_create_darray(2, 1, 2, (int[]){units, 2 * LAYOUT_UNIT},
                               (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_CYCLIC},
                               (int[]){MPI_DISTRIBUTE_DFLT_DARG, 3}, (int[]){1, 2}, MPI_ORDER_C,
                               MPI_INT, type);
        break;
    case RESIZED:
    case NEGATIVE_EXTENT:
        MPI_Type_contiguous(2, MPI_INT, type);
        *type = resize(*type, -4, index == RESIZED ? 20 : -12);
        layout.count = ints / 2;
        break;
    case TRANSPOSED:
        MPI_Type_vector(units, 1, LAYOUT_UNIT, MPI_INT, type);
        *type = resize(*type, 0, sizeof(int));
        layout.count = LAYOUT_UNIT;
        break;
    default:
        MPI_Type_vector(3, 2, 3, MPI_INT, &part);
        MPI_Type_vector(2, 2, -3, part, type);
        layout.count = units;
        break;
    }
    if (part != MPI_DATATYPE_NULL) {
        MPI_Type_free(&part);
    }
    MPI_Type_commit(type);
    CHECK_EQ(layout_size(layout), ints * sizeof(int));
    return layout;
}

enum {
    MAX_PARTS = 5,
    MAX_DEPTH = 4
};

static int pick(test_random_t *random, int low, int high)
{
    return low + (int)test_random_below(random, high - low + 1);
}

static MPI_Datatype random_type(test_random_t *random, MPI_Datatype element, int depth);

/* Parts laid end to end with gaps, and listed in another order. */
static MPI_Datatype random_struct(test_random_t *random, MPI_Datatype element, int depth)
{
    const int count = pick(random, 1, 3);
    MPI_Datatype parts[MAX_PARTS] = {0};
    MPI_Aint places[MAX_PARTS] = {0};
    int lengths[MAX_PARTS] = {0};
    int order[MAX_PARTS] = {0};
    MPI_Aint end = pick(random, -4, 4) * extent_of(element);
    MPI_Datatype type = MPI_DATATYPE_NULL;

    shuffle(random, order, count);
    for (int i = 0; i < count; i++) {
        const MPI_Datatype part_type = random_type(random, element, pick(random, 0, depth - 1));
        const layout_t part = {part_type, pick(random, 1, 3)};

        parts[order[i]] = part.type;
        lengths[order[i]] = part.count;
        places[order[i]] = end - layout_start(part);
        end += (MPI_Aint)layout_span(part) + pick(random, 0, 2) * extent_of(element);
    }
    MPI_Type_create_struct(count, lengths, places, parts, &type);
    for (int i = 0; i < count; i++) {
        MPI_Type_free(&parts[i]);
    }
    return type;
}

static MPI_Datatype random_indexed(test_random_t *random, MPI_Datatype part)
{
    const int count = pick(random, 1, MAX_PARTS);
    int places[MAX_PARTS] = {0};
    int lengths[MAX_PARTS] = {0};
    int order[MAX_PARTS] = {0};
    int end = pick(random, -3, 3);
    MPI_Datatype type = MPI_DATATYPE_NULL;

    shuffle(random, order, count);
    for (int i = 0; i < count; i++) {
        lengths[order[i]] = pick(random, i == 0, 3);
        places[order[i]] = end;
        end += lengths[order[i]] + pick(random, 0, 1);
    }
    MPI_Type_indexed(count, lengths, places, part, &type);
    return type;
}

/* Takes over `part`. */
static MPI_Datatype random_repetition(test_random_t *random, MPI_Datatype part, MPI_Aint unit)
{
    const int count = pick(random, 1, 5);
    const int length = pick(random, 1, 4);
    const int gap = pick(random, 0, 2);
    const int sign = pick(random, 0, 2) ? 1 : -1;
    MPI_Datatype type = MPI_DATATYPE_NULL;

    switch (pick(random, 0, 4)) {
    case 0:
        MPI_Type_contiguous(count, part, &type);
        break;
    case 1:
        /* Open MPI takes a stride of -1 byte to mean "the extent", so that one is avoided. */
        MPI_Type_vector(count, length, sign * (length + gap + (sign < 0 && unit == 1)), part,
                        &type);
        break;
    case 2:
        MPI_Type_create_hvector(count, length, sign * (length * extent_of(part) + (gap + 1) * unit),
                                part, &type);
        break;
    case 3:
        MPI_Type_create_subarray(2, (int[]){count + 1, length + gap}, (int[]){count, length},
                                 (int[]){gap % 2, gap}, sign > 0 ? MPI_ORDER_C : MPI_ORDER_FORTRAN,
                                 part, &type);
        break;
    default:
        type = random_indexed(random, part);
        break;
    }
    MPI_Type_free(&part);
    return type;
}

/* The extent is never less than the true extent, so copies of the type cannot overlap. */
static MPI_Datatype random_type(test_random_t *random, MPI_Datatype element, int depth)
{
    const MPI_Aint unit = extent_of(element);
    MPI_Datatype type = MPI_DATATYPE_NULL;

    if (depth == 0) {
        MPI_Type_contiguous(pick(random, 0, 3) ? 1 : pick(random, 2, 40), element, &type);
        return type;
    }
    type = pick(random, 0, 4)
               ? random_repetition(random, random_type(random, element, depth - 1), unit)
               : random_struct(random, element, depth);
    const layout_t one = {type, 1};
    const MPI_Aint span = (MPI_Aint)layout_span(one);
    if (extent_of(type) < span || pick(random, 0, 3) == 0) {
        const MPI_Aint lower = layout_start(one) - pick(random, 0, 1) * unit;

        type = resize(type, lower, span + pick(random, 0, 2) * unit);
    }
    return type;
}

layout_t layout_random(test_random_t *random, MPI_Datatype element, size_t bytes)
{
    layout_t layout = {random_type(random, element, pick(random, 0, MAX_DEPTH)), 1};
    const size_t size = layout_size(layout);

    if (pick(random, 0, 7) == 0 && extent_of(layout.type) > 1) {
        layout.type = resize(layout.type, 0, -extent_of(layout.type));
    }
    CHECK(size > 0);
    layout.count = (int)((bytes + size - 1) / size);
    MPI_Type_commit(&layout.type);
    return layout;
}
