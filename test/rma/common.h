/* What the one-sided tests share. */
#ifndef SMIPC_TEST_RMA_COMMON_H
#define SMIPC_TEST_RMA_COMMON_H

#include "support/job.h"

/* clang-format off */
#define TEST(function) {#function, function}
/* clang-format on */

typedef enum {
    RMA_CREATE,
    RMA_DYNAMIC,
    RMA_ALLOCATE, /* always of host memory */
    RMA_FLAVORS
} rma_flavor_t;

/* Over MPI_COMM_WORLD. A dynamic one has its two halves attached apart. */
typedef struct {
    MPI_Win win;
    rma_flavor_t flavor;
    test_buffer_t memory;
    MPI_Aint *bases; /* by rank */
} rma_window_t;

/* The kind with that index in an option's list, such as memory=device,host; the list repeats. */
test_memory_t rma_kind(const char *option, size_t index);
/* From the option flavor=create, dynamic or allocate. */
rma_flavor_t rma_flavor(void);

/* Collective. The window is blank. A dynamic one is made before its memory is allocated. */
rma_window_t rma_window_create(rma_flavor_t flavor, test_memory_t kind, size_t size);
/* The same by the options `flavor` and `memory`, and filled with zeros. */
rma_window_t rma_window_of_zeros(size_t size);
void rma_window_free(rma_window_t *window);

/* The displacement of an offset that is a multiple of 8. The unit differs between ranks. */
MPI_Aint rma_at(const rma_window_t *window, int rank, size_t offset);

/* A buffer by the option `origin`. */
test_buffer_t rma_origin(size_t size);
long rma_read_long(const test_buffer_t *buffer, size_t offset);
void rma_write_long(const test_buffer_t *buffer, size_t offset, long value);

static inline int rma_next(void)
{
    return (test_rank + 1) % test_ranks;
}

static inline int rma_previous(void)
{
    return (test_rank + test_ranks - 1) % test_ranks;
}

/* A group of one rank, for the caller to free. */
MPI_Group rma_group_of(int rank);

#endif
