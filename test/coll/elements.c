#include "config.h"

#include "coll/elements.h"

#include <float.h>
#include <string.h>

#define NUMBER(type, class, c_type)                                                                \
    {                                                                                              \
#type, type, NUMBER_##class, sizeof(c_type)                                                \
    }

const number_t numbers[] = {
    NUMBER(MPI_SIGNED_CHAR, SIGNED, signed char),
    NUMBER(MPI_SHORT, SIGNED, short),
    NUMBER(MPI_INT, SIGNED, int),
    NUMBER(MPI_LONG, SIGNED, long),
    NUMBER(MPI_LONG_LONG, SIGNED, long long),
    NUMBER(MPI_INT8_T, SIGNED, int8_t),
    NUMBER(MPI_INT16_T, SIGNED, int16_t),
    NUMBER(MPI_INT32_T, SIGNED, int32_t),
    NUMBER(MPI_INT64_T, SIGNED, int64_t),
    NUMBER(MPI_UNSIGNED_CHAR, UNSIGNED, unsigned char),
    NUMBER(MPI_UNSIGNED_SHORT, UNSIGNED, unsigned short),
    NUMBER(MPI_UNSIGNED, UNSIGNED, unsigned),
    NUMBER(MPI_UNSIGNED_LONG, UNSIGNED, unsigned long),
    NUMBER(MPI_UNSIGNED_LONG_LONG, UNSIGNED, unsigned long long),
    NUMBER(MPI_UINT8_T, UNSIGNED, uint8_t),
    NUMBER(MPI_UINT16_T, UNSIGNED, uint16_t),
    NUMBER(MPI_UINT32_T, UNSIGNED, uint32_t),
    NUMBER(MPI_UINT64_T, UNSIGNED, uint64_t),
    NUMBER(MPI_AINT, FORTRAN_INTEGER, MPI_Aint),
    NUMBER(MPI_COUNT, FORTRAN_INTEGER, MPI_Count),
    NUMBER(MPI_OFFSET, FORTRAN_INTEGER, MPI_Offset),
    NUMBER(MPI_INTEGER, FORTRAN_INTEGER, MPI_Fint),
    NUMBER(MPI_INTEGER1, FORTRAN_INTEGER, int8_t),
    NUMBER(MPI_INTEGER2, FORTRAN_INTEGER, int16_t),
    NUMBER(MPI_INTEGER4, FORTRAN_INTEGER, int32_t),
    NUMBER(MPI_INTEGER8, FORTRAN_INTEGER, int64_t),
    NUMBER(MPI_FLOAT, FLOATING, float),
    NUMBER(MPI_DOUBLE, FLOATING, double),
    NUMBER(MPI_LONG_DOUBLE, FLOATING, long double),
    NUMBER(MPI_REAL, FLOATING, float),
    NUMBER(MPI_DOUBLE_PRECISION, FLOATING, double),
    NUMBER(MPI_REAL4, FLOATING, float),
    NUMBER(MPI_REAL8, FLOATING, double),
    NUMBER(MPI_C_FLOAT_COMPLEX, COMPLEX, float),
    NUMBER(MPI_C_DOUBLE_COMPLEX, COMPLEX, double),
    NUMBER(MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX, long double),
    NUMBER(MPI_CXX_FLOAT_COMPLEX, COMPLEX, float),
    NUMBER(MPI_CXX_DOUBLE_COMPLEX, COMPLEX, double),
    NUMBER(MPI_COMPLEX, COMPLEX, float),
    NUMBER(MPI_DOUBLE_COMPLEX, COMPLEX, double),
    NUMBER(MPI_C_BOOL, LOGICAL, bool),
    NUMBER(MPI_LOGICAL, LOGICAL, MPI_Fint),
    NUMBER(MPI_BYTE, BYTE, uint8_t),
    NUMBER(MPI_SHORT_INT, INTEGER_PAIR, short),
    NUMBER(MPI_2INT, INTEGER_PAIR, int),
    NUMBER(MPI_LONG_INT, INTEGER_PAIR, long),
    NUMBER(MPI_FLOAT_INT, FLOATING_PAIR, float),
    NUMBER(MPI_DOUBLE_INT, FLOATING_PAIR, double),
    NUMBER(MPI_LONG_DOUBLE_INT, FLOATING_PAIR, long double),
};
const size_t number_count = TEST_COUNT(numbers);

enum {
    C_INTEGERS = NUMBER_SIGNED | NUMBER_UNSIGNED,
    INTEGERS = C_INTEGERS | NUMBER_FORTRAN_INTEGER,
    PAIRS = NUMBER_INTEGER_PAIR | NUMBER_FLOATING_PAIR,
    FRACTIONS = NUMBER_FLOATING | NUMBER_COMPLEX | NUMBER_FLOATING_PAIR,
};

#define OP(op, classes)                                                                            \
    {                                                                                              \
#op, op, classes                                                                           \
    }

const predefined_op_t predefined_ops[] = {
    OP(MPI_SUM, INTEGERS | NUMBER_FLOATING | NUMBER_COMPLEX),
    OP(MPI_PROD, INTEGERS | NUMBER_FLOATING | NUMBER_COMPLEX),
    OP(MPI_MIN, INTEGERS | NUMBER_FLOATING),
    OP(MPI_MAX, INTEGERS | NUMBER_FLOATING),
    OP(MPI_LAND, C_INTEGERS | NUMBER_LOGICAL),
    OP(MPI_LOR, C_INTEGERS | NUMBER_LOGICAL),
    OP(MPI_LXOR, C_INTEGERS | NUMBER_LOGICAL),
    OP(MPI_BAND, INTEGERS | NUMBER_BYTE),
    OP(MPI_BOR, INTEGERS | NUMBER_BYTE),
    OP(MPI_BXOR, INTEGERS | NUMBER_BYTE),
    OP(MPI_MINLOC, PAIRS),
    OP(MPI_MAXLOC, PAIRS),
};
const size_t predefined_op_count = TEST_COUNT(predefined_ops);

/* In ints. The shuffled layout is out of order and reaches below its origin. */
static const struct {
    int offsets[3];
    int lower_bound;
    int extent;
} layouts[TRIPLE_LAYOUTS] = {
    [TRIPLE_DENSE] = {{0, 1, 2}, 0, 3},
    [TRIPLE_STRIDED] = {{0, 2, 4}, 0, 6},
    [TRIPLE_SHUFFLED] = {{1, -2, -1}, -2, 5},
};

MPI_Datatype triples[TRIPLE_LAYOUTS];
MPI_Op op_compose;
MPI_Op op_add;

MPI_Datatype triple_create(triple_layout_t layout)
{
    MPI_Datatype indexed = MPI_DATATYPE_NULL;
    MPI_Datatype resized = MPI_DATATYPE_NULL;
    const MPI_Aint unit = sizeof(unsigned);
    MPI_Type_create_indexed_block(3, 1, layouts[layout].offsets, MPI_UNSIGNED, &indexed);
    MPI_Type_create_resized(indexed, layouts[layout].lower_bound * unit,
                            layouts[layout].extent * unit, &resized);
    MPI_Type_free(&indexed);
    MPI_Type_commit(&resized);
    return resized;
}

/* The first two ints are the map x -> ax + b. They are composed or added; the third is added. */
static void combine(const unsigned *in, unsigned *inout, int count, MPI_Datatype type, bool compose)
{
    MPI_Aint lower_bound = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    const int step = (int)(extent / (MPI_Aint)sizeof(unsigned));
    size_t layout = 0;
    while (layouts[layout].extent != step) {
        CHECK(++layout < TRIPLE_LAYOUTS);
    }
    const int *at = layouts[layout].offsets;
    for (int i = 0; i < count; i++, in += step, inout += step) {
        inout[at[1]] += compose ? inout[at[0]] * in[at[1]] : in[at[1]];
        inout[at[0]] = compose ? inout[at[0]] * in[at[0]] : inout[at[0]] + in[at[0]];
        inout[at[2]] += in[at[2]];
    }
}

static void compose_triples(void *in, void *inout, int *count, MPI_Datatype *type)
{
    combine(in, inout, *count, *type, true);
}

static void add_triples(void *in, void *inout, int *count, MPI_Datatype *type)
{
    combine(in, inout, *count, *type, false);
}

MPI_Op compose_create(void)
{
    MPI_Op op = MPI_OP_NULL;
    MPI_Op_create(compose_triples, false, &op);
    return op;
}

static void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

void elements_create(void)
{
    for (triple_layout_t layout = 0; layout < TRIPLE_LAYOUTS; layout++) {
        triples[layout] = triple_create(layout);
    }
    op_compose = compose_create();
    MPI_Op_create(add_triples, true, &op_add);
}

void elements_free(void)
{
    for (triple_layout_t layout = 0; layout < TRIPLE_LAYOUTS; layout++) {
        MPI_Type_free(&triples[layout]);
    }
    MPI_Op_free(&op_compose);
    MPI_Op_free(&op_add);
}

int elements_main(int argc, char **argv, const test_entry_t *tests, size_t count)
{
    test_init(argc, argv);
    elements_create();
    test_run_selected(tests, count, barrier);
    elements_free();
    test_finalize();
    return 0;
}

bool number_is_available(const number_t *number)
{
    int size = 0;
    MPI_Type_size(number->type, &size);
    return size > 0;
}

static const number_t *number_of(MPI_Datatype type)
{
    for (size_t i = 0; i < number_count; i++) {
        if (numbers[i].type == type) {
            return &numbers[i];
        }
    }
    return NULL;
}

static void store_floating(uint8_t *target, size_t width, long double value)
{
    const float narrow = (float)value;
    const double wide = (double)value;
    memset(target, 0, width);
    if (sizeof(float) == width) {
        memcpy(target, &narrow, width);
    } else if (sizeof(double) == width) {
        memcpy(target, &wide, width);
    } else {
        memcpy(target, &value, 64 == LDBL_MANT_DIG ? 10 : width);
    }
}

static long double load_floating(const uint8_t *source, size_t width)
{
    union {
        float narrow;
        double wide;
        long double widest;
    } value;
    memcpy(&value, source, width);
    return sizeof(float) == width    ? value.narrow
           : sizeof(double) == width ? value.wide
                                     : value.widest;
}

static int64_t integer_operand(const number_t *number, MPI_Op op, uint64_t bits)
{
    if (NUMBER_LOGICAL == number->class) {
        return 0 != bits % 4;
    }
    if (MPI_LAND == op || MPI_LOR == op || MPI_LXOR == op) {
        return (int64_t)(bits % 3 << (8 * number->width - 2));
    }
    /* Pairs get few values, so that many are equal. */
    return 0 != (number->class & PAIRS) ? (int64_t)(bits % 5) - 2 : (int64_t)bits;
}

void operands_fill(void *packed, size_t count, MPI_Datatype type, MPI_Op op, uint64_t seed)
{
    const number_t *number = number_of(type);
    if (NULL == number) {
        test_pattern_fill(packed, count * 3 * sizeof(unsigned), seed, 0);
        return;
    }
    test_random_t random = {seed};
    uint8_t *next = packed;
    for (size_t i = 0; i < (NUMBER_COMPLEX == number->class ? 2 * count : count); i++) {
        const uint64_t bits = test_random_next(&random);
        if (0 != (number->class & FRACTIONS)) {
            store_floating(next, number->width, (long double)(bits % 8) - 3.5L);
        } else {
            const int64_t value = integer_operand(number, op, bits);
            memcpy(next, &value, number->width);
        }
        next += number->width;
        if (0 != (number->class & PAIRS)) {
            const int index = (int)(bits >> 48);
            memcpy(next, &index, sizeof(index));
            next += sizeof(index);
        }
    }
}

void results_normalize(void *data, size_t count, MPI_Datatype type)
{
    const number_t *number = number_of(type);
    if (NULL == number || 0 == (number->class & FRACTIONS) ||
        (NUMBER_COMPLEX != number->class && number->width <= sizeof(double))) {
        return;
    }
    const size_t step = NUMBER_FLOATING_PAIR == number->class ? 2 * number->width : number->width;
    for (size_t i = 0; i < (NUMBER_COMPLEX == number->class ? 2 * count : count); i++) {
        uint8_t *value = (uint8_t *)data + i * step;
        store_floating(value, number->width, load_floating(value, number->width) + 0.0L);
    }
}
