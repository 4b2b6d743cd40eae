/* Derived datatypes for tests. None of them names a byte twice, so all can receive. */
#ifndef SMIPC_TEST_LAYOUTS_H
#define SMIPC_TEST_LAYOUTS_H

#include "support/random.h"

#include <mpi.h>

/* The type is committed, and the caller frees it. */
typedef struct {
    MPI_Datatype type;
    int count;
} layout_t;

enum {
    NAMED_LAYOUTS = 16,
    LAYOUT_UNIT = 24
};

/* One of each construction, all with the signature of `ints` ints, a multiple of LAYOUT_UNIT. */
layout_t layout_named(int index, int ints);
const char *layout_name(int index);

/* A random nest of constructors over `element` that holds at least `bytes`. */
layout_t layout_random(test_random_t *random, MPI_Datatype element, size_t bytes);

/* The bytes of data. */
size_t layout_size(layout_t layout);

/* The distance from the first byte to behind the last, and the first byte's displacement. */
size_t layout_span(layout_t layout);
MPI_Aint layout_start(layout_t layout);

/* What Open MPI's host engine makes of a message. Both are host images of a whole span; the target
 * must be blank. Where the two sizes differ the smaller counts. */
void layout_copy(layout_t target, void *target_span, layout_t source, const void *source_span);

#endif
