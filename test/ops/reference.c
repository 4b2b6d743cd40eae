#include "config.h"

#include "ops/reference.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>

enum {
    PAIRS = NUMBER_INTEGER_PAIR | NUMBER_FLOATING_PAIR,
    REALS = NUMBER_FLOATING | NUMBER_COMPLEX | NUMBER_FLOATING_PAIR,
    UNSIGNED = NUMBER_UNSIGNED | NUMBER_BYTE | NUMBER_LOGICAL
};

#define FORMAT(type, class, width, ...)                                                            \
    {                                                                                              \
        .number = {#type, type, NUMBER_##class, width}, __VA_ARGS__                                \
    }

/* Those that coll/elements.h lacks. */
static const format_t more_formats[] = {
    FORMAT(MPI_CXX_BOOL, LOGICAL, sizeof(bool), ),
    FORMAT(MPI_CXX_LONG_DOUBLE_COMPLEX, COMPLEX, sizeof(long double), ),
#if OMPI_HAVE_FORTRAN_REAL4 /* without Fortran, these pairs have no operators */
    FORMAT(MPI_2INTEGER, INTEGER_PAIR, sizeof(MPI_Fint), ),
    FORMAT(MPI_2REAL, FLOATING_PAIR, sizeof(float), .has_real_index = true),
    FORMAT(MPI_2DOUBLE_PRECISION, FLOATING_PAIR, sizeof(double), .has_real_index = true),
#endif
#ifdef MPI_LOGICAL8
    FORMAT(MPI_LOGICAL1, LOGICAL, 1, ),
    FORMAT(MPI_LOGICAL2, LOGICAL, 2, ),
    FORMAT(MPI_LOGICAL4, LOGICAL, 4, ),
    FORMAT(MPI_LOGICAL8, LOGICAL, 8, ),
#endif
#ifdef MPI_COMPLEX32
    FORMAT(MPI_COMPLEX8, COMPLEX, sizeof(float), ),
    FORMAT(MPI_COMPLEX16, COMPLEX, sizeof(double), ),
    FORMAT(MPI_COMPLEX32, COMPLEX, sizeof(widest_t), .is_quadruple = true),
    FORMAT(MPI_REAL16, FLOATING, sizeof(widest_t), .is_quadruple = true),
#endif
};

bool reference_format(size_t index, format_t *format)
{
    MPI_Aint lower_bound = 0;
    MPI_Aint extent = 0;

    if (index >= number_count + TEST_COUNT(more_formats)) {
        return false;
    }
    *format = index < number_count ? (format_t){.number = numbers[index]}
                                   : more_formats[index - number_count];
    if (number_is_available(&format->number)) {
        MPI_Type_get_extent(format->number.type, &lower_bound, &extent);
    }
    format->extent = (size_t)extent;
    return true;
}

static bool is_of(const format_t *format, unsigned classes)
{
    return (format->number.class & classes) != 0;
}

static uint64_t wrapped(const format_t *format, uint64_t integer)
{
    const size_t unused_bits = 64 - CHAR_BIT * format->number.width;

    return is_of(format, UNSIGNED) ? integer << unused_bits >> unused_bits
                                   : (uint64_t)((int64_t)(integer << unused_bits) >> unused_bits);
}

/* The expression for the format's own type, which it knows as `Real`. */
#define BY_REAL_TYPE(format, ...)                                                                  \
    if ((format)->is_quadruple) {                                                                  \
        typedef widest_t Real;                                                                     \
        __VA_ARGS__;                                                                               \
    } else if ((format)->number.width == sizeof(float)) {                                          \
        typedef float Real;                                                                        \
        __VA_ARGS__;                                                                               \
    } else if ((format)->number.width == sizeof(double)) {                                         \
        typedef double Real;                                                                       \
        __VA_ARGS__;                                                                               \
    } else {                                                                                       \
        typedef long double Real;                                                                  \
        __VA_ARGS__;                                                                               \
    }

static void store_real(const format_t *format, char *place, widest_t value)
{
    BY_REAL_TYPE(format, const Real real = (Real)value; memcpy(place, &real, sizeof(real)))
}

static widest_t load_real(const format_t *format, const char *place)
{
    widest_t value = 0;

    BY_REAL_TYPE(format, Real real; memcpy(&real, place, sizeof(real)); value = real)
    return value;
}

static widest_t rounded(const format_t *format, widest_t value)
{
    char place[sizeof(value)];

    store_real(format, place, value);
    return load_real(format, place);
}

static uint64_t extreme_integer(const format_t *format, size_t which)
{
    const uint64_t top = UINT64_C(1) << (CHAR_BIT * format->number.width - 1);
    const uint64_t values[EXTREMES] = {0,
                                       1,
                                       2,
                                       top / 2,
                                       top - 2,
                                       top - 1,
                                       top,
                                       top + 1,
                                       0xc8c8c8c8c8c8c8c8,
                                       ~UINT64_C(1),
                                       ~UINT64_C(0)};

    return is_of(format, NUMBER_LOGICAL) ? which % 2 : wrapped(format, values[which]);
}

static widest_t extreme_real(const format_t *format, size_t which)
{
    /* The largest, the smallest normal, the smallest, and the step after 1. */
    static const long double limits[][4] = {{FLT_MAX, FLT_MIN, FLT_TRUE_MIN, FLT_EPSILON},
                                            {DBL_MAX, DBL_MIN, DBL_TRUE_MIN, DBL_EPSILON},
                                            {LDBL_MAX, LDBL_MIN, LDBL_TRUE_MIN, LDBL_EPSILON},
                                            {LDBL_MAX, LDBL_MIN, LDBL_TRUE_MIN, 0x1p-112L}};
    const long double *limit =
        limits[format->is_quadruple ? 3 : format->number.width / sizeof(double)];
    const widest_t values[EXTREMES] = {0,        1,        -1,
                                       -1.5,     limit[0], -limit[0],
                                       limit[1], limit[2], (widest_t)1 + limit[3],
                                       INFINITY, -INFINITY};

    return values[which];
}

static value_t extreme(const format_t *format, MPI_Op op, size_t which, size_t other)
{
    static const int indices[] = {INT_MIN, -1, 0, 1 << 30};
    value_t value = {0};

    if (is_of(format, NUMBER_COMPLEX) && op == MPI_PROD) {
        /* MPI says neither how a product is rounded, nor what infinite parts make. */
        return (value_t){.real = (widest_t)which - 4.5, .second = (widest_t)(other % 7) - 3};
    }
    if (is_of(format, REALS)) {
        value.real = extreme_real(format, which);
    } else {
        value.integer = extreme_integer(format, which);
    }
    if (is_of(format, NUMBER_COMPLEX)) {
        value.second = extreme_real(format, EXTREMES - 1 - which);
    } else if (is_of(format, PAIRS)) {
        value.second = indices[other % TEST_COUNT(indices)];
    }
    return value;
}

value_t reference_operand(const format_t *format, MPI_Op op, size_t element, int rank, int ranks)
{
    const size_t place = (element / COMBINATIONS + (size_t)rank) % (size_t)ranks;
    const size_t which = (place == 1 ? element / EXTREMES : element + place) % EXTREMES;

    /* Rounding would depend on the order, so all ranks but two bring the identity. */
    if (place >= 2 && is_of(format, REALS) && (op == MPI_SUM || op == MPI_PROD)) {
        return (value_t){.real = op == MPI_PROD ? 1 : 0};
    }
    return extreme(format, op, which, element / (place + 1) + place);
}

static bool is_less(const format_t *format, value_t a, value_t b)
{
    return is_of(format, REALS)      ? a.real < b.real
           : is_of(format, UNSIGNED) ? a.integer < b.integer
                                     : (int64_t)a.integer < (int64_t)b.integer;
}

static uint64_t combine_integers(MPI_Op op, uint64_t a, uint64_t b)
{
    const int true_count = (a != 0) + (b != 0);

    return op == MPI_SUM    ? a + b
           : op == MPI_PROD ? a * b
           : op == MPI_LAND ? true_count == 2
           : op == MPI_LOR  ? true_count != 0
           : op == MPI_LXOR ? true_count == 1
           : op == MPI_BAND ? a & b
           : op == MPI_BOR  ? a | b
                            : a ^ b;
}

value_t reference_combine(const format_t *format, MPI_Op op, value_t old, value_t operand)
{
    const value_t a = old;
    const value_t b = operand;

    if (op == MPI_REPLACE || op == MPI_NO_OP) {
        return op == MPI_REPLACE ? operand : old;
    }
    if (op == MPI_MIN || op == MPI_MINLOC || op == MPI_MAX || op == MPI_MAXLOC) {
        const bool wants_least = op == MPI_MIN || op == MPI_MINLOC;

        if (is_less(format, a, b) || is_less(format, b, a)) {
            return is_less(format, a, b) == wants_least ? a : b;
        }
        return a.second < b.second ? a : b;
    }
    if (!is_of(format, REALS)) {
        return (value_t){.integer = wrapped(format, combine_integers(op, a.integer, b.integer))};
    }
    if (op == MPI_SUM) {
        return (value_t){.real = rounded(format, a.real + b.real),
                         .second = rounded(format, a.second + b.second)};
    }
    return is_of(format, NUMBER_COMPLEX)
               ? (value_t){.real = a.real * b.real - a.second * b.second,
                           .second = a.real * b.second + a.second * b.real}
               : (value_t){.real = rounded(format, a.real * b.real)};
}

static size_t second_offset(const format_t *format)
{
    return format->number.width < sizeof(int) ? sizeof(int) : format->number.width;
}

static bool has_two_reals(const format_t *format)
{
    return is_of(format, NUMBER_COMPLEX) || format->has_real_index;
}

void reference_store(const format_t *format, void *array, size_t index, value_t value)
{
    char *element = (char *)array + index * format->extent;

    if (is_of(format, REALS)) {
        store_real(format, element, value.real);
    } else {
        memcpy(element, &value.integer, format->number.width);
    }
    if (has_two_reals(format)) {
        store_real(format, element + second_offset(format), value.second);
    } else if (is_of(format, PAIRS)) {
        memcpy(element + second_offset(format), &(int){(int)value.second}, sizeof(int));
    }
}

static bool is_same(widest_t a, widest_t b)
{
    return a == b || (isnan((long double)a) && isnan((long double)b));
}

void reference_expect(const format_t *format, const void *array, size_t index, value_t expected)
{
    const char *element = (const char *)array + index * format->extent;
    value_t actual = {0};

    if (is_of(format, REALS)) {
        actual.real = load_real(format, element);
    } else {
        memcpy(&actual.integer, element, format->number.width);
        actual.integer = wrapped(format, actual.integer);
    }
    if (has_two_reals(format)) {
        actual.second = load_real(format, element + second_offset(format));
    } else if (is_of(format, PAIRS)) {
        int location = 0;

        memcpy(&location, element + second_offset(format), sizeof(location));
        actual.second = location;
    }
    CHECK_MSG(actual.integer == expected.integer && is_same(actual.real, expected.real) &&
                  is_same(actual.second, expected.second),
              "element %zu is %#llx, %La, %La; expected %#llx, %La, %La", index,
              (unsigned long long)actual.integer, (long double)actual.real,
              (long double)actual.second, (unsigned long long)expected.integer,
              (long double)expected.real, (long double)expected.second);
}
