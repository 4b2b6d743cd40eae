/* The datatypes and operators that the collective tests draw from. */
#ifndef SMIPC_TEST_COLL_ELEMENTS_H
#define SMIPC_TEST_COLL_ELEMENTS_H

#include "support/job.h"

/* Derived types of three unsigned ints, so that any two can be the ends of one message. */
typedef enum {
    TRIPLE_DENSE,
    TRIPLE_STRIDED,
    TRIPLE_SHUFFLED,
    TRIPLE_LAYOUTS
} triple_layout_t;

typedef enum {
    NUMBER_SIGNED = 1 << 0,
    NUMBER_UNSIGNED = 1 << 1,
    NUMBER_FORTRAN_INTEGER = 1 << 2,
    NUMBER_FLOATING = 1 << 3,
    NUMBER_COMPLEX = 1 << 4,
    NUMBER_LOGICAL = 1 << 5,
    NUMBER_BYTE = 1 << 6,
    NUMBER_INTEGER_PAIR = 1 << 7,
    NUMBER_FLOATING_PAIR = 1 << 8,
} number_class_t;

typedef struct {
    const char *name;
    MPI_Datatype type;
    number_class_t class;
    size_t width; /* of one value: half of a complex number, a pair without its index */
} number_t;

typedef struct {
    const char *name;
    MPI_Op op;
    unsigned classes; /* those that MPI defines it for */
} predefined_op_t;

extern const number_t numbers[];
extern const size_t number_count;
extern const predefined_op_t predefined_ops[];
extern const size_t predefined_op_count;

/* An Open MPI 6 that was built without Fortran has Fortran's types in name only. */
bool number_is_available(const number_t *number);

/* Both operators work on triples; `compose` does not commute. */
extern MPI_Datatype triples[TRIPLE_LAYOUTS];
extern MPI_Op op_compose;
extern MPI_Op op_add;

void elements_create(void);
void elements_free(void);
/* test_main() for tests that use them. */
int elements_main(int argc, char **argv, const test_entry_t *tests, size_t count);

/* A new type and operator like those above, for the caller to free. */
MPI_Datatype triple_create(triple_layout_t layout);
MPI_Op compose_create(void);

/* Packed values whose reduction over a few ranks is exact, in whatever order it is made. */
void operands_fill(void *packed, size_t count, MPI_Datatype type, MPI_Op op, uint64_t seed);

/* Removes what may differ between equal results: the sign of zero, and a long double's padding. */
void results_normalize(void *data, size_t count, MPI_Datatype type);

#endif
