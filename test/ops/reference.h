/* The extreme values of every predefined type, and what each operator must make of them. Nothing
 * here uses the arithmetic of smipc or of Open MPI. */
#ifndef SMIPC_TEST_OPS_REFERENCE_H
#define SMIPC_TEST_OPS_REFERENCE_H

#include "coll/elements.h"

enum {
    EXTREMES = 11,
    COMBINATIONS = EXTREMES * EXTREMES, /* so many elements have each of them meet each other */
    LARGEST_EXTENT = 32
};

/* It holds every value of every floating-point type. */
#ifdef __SIZEOF_FLOAT128__
typedef __float128 widest_t;
#else
typedef long double widest_t;
#endif

typedef struct {
    uint64_t integer; /* extended by its sign, if it has one */
    widest_t real;
    widest_t second; /* an imaginary part, or an index */
} value_t;

typedef struct {
    number_t number;
    bool is_quadruple;   /* Fortran's widest reals, which need not be C's */
    bool has_real_index; /* as Fortran's pairs of reals do */
    size_t extent;
} format_t;

/* False past the last one. The extent is 0 if this Open MPI lacks the type. */
bool reference_format(size_t index, format_t *format);

/* What one of the ranks brings to an element. The result does not depend on their order. */
value_t reference_operand(const format_t *format, MPI_Op op, size_t element, int rank, int ranks);
/* Takes MPI_REPLACE and MPI_NO_OP too. */
value_t reference_combine(const format_t *format, MPI_Op op, value_t old, value_t operand);

void reference_store(const format_t *format, void *array, size_t index, value_t value);
/* Fails the test unless that element has the value. */
void reference_expect(const format_t *format, const void *array, size_t index, value_t expected);

#endif
