/* What the tests of partitioned messages share. Each rank sends to the next in a ring. */
#ifndef SMIPC_TEST_PART_COMMON_H
#define SMIPC_TEST_PART_COMMON_H

#include "part/test_kernels.h"
#include "support/job.h"

#include <smipc.h>

/* One end's bytes: contiguous, or in blocks of `unit` bytes with gaps as long between them. */
typedef struct {
    int partitions;
    size_t unit;
} end_shape_t;

typedef struct {
    test_buffer_t buffer;
    end_shape_t shape;
    size_t size; /* packed */
    MPI_Request request;
} end_t;

/* The option memory=KIND,KIND... lists kinds of memory. Ranks and ends take them in turn. */
end_t end_open(bool is_send, size_t turn, size_t size, end_shape_t shape, int tag, MPI_Comm comm);
/* The same with any peer. */
end_t end_open_to(int peer, bool is_send, size_t turn, size_t size, end_shape_t shape, int tag,
                  MPI_Comm comm);
void end_close(end_t *end);

/* The bytes of a round are those of part_byte. The gaps must stay blank. */
void end_fill(const end_t *end, unsigned round);
void end_expect(const end_t *end, unsigned round);
void end_expect_partition(const end_t *end, int partition, unsigned round);

/* A duplicate of MPI_COMM_WORLD whose errors are returned, as are those without a communicator. */
MPI_Comm lenient_comm(void);

#endif
