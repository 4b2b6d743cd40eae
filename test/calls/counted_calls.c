/*
 * One call of each kind that profiler.c counts, on memory of the kind that MEMORY names. This is a
 * library, so that load_library.c can bring MPI into a process as a Python module does.
 */
#include "config.h"

#include "calls/counted_calls.h"
#include "support/job.h"

#include <stdlib.h>

enum {
    SIZE = 64
};

static test_buffer_t buffers[2];

void counted_allocate(void **first, void **second)
{
    const char *name = getenv("MEMORY");
    for (size_t i = 0; i < TEST_COUNT(buffers); i++) {
        buffers[i] =
            test_buffer_alloc(test_memory_from_name(NULL != name ? name : "device"), SIZE, 0);
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &test_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &test_ranks);
    test_buffer_fill(&buffers[0], (uint64_t)test_rank, SIZE);
    *first = buffers[0].data;
    *second = buffers[1].data;
}

void counted_verify(void)
{
    for (size_t i = 0; i < TEST_COUNT(buffers); i++) {
        test_buffer_expect(&buffers[i], (uint64_t)(test_rank + 1) % (uint64_t)test_ranks, SIZE);
        test_buffer_free(&buffers[i]);
    }
}

int counted_main(void)
{
    MPI_Init(NULL, NULL);
    void *first = NULL;
    void *second = NULL;
    counted_allocate(&first, &second);

    MPI_Sendrecv_replace(first, SIZE, MPI_BYTE, (test_rank + test_ranks - 1) % test_ranks, 0,
                         (test_rank + 1) % test_ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int position = 0;
    MPI_Pack(first, SIZE, MPI_BYTE, second, SIZE, &position, MPI_COMM_WORLD);
    MPI_File file = MPI_FILE_NULL;
    CHECK_MPI(MPI_File_open(MPI_COMM_WORLD, "counted.data", MPI_MODE_CREATE | MPI_MODE_WRONLY,
                            MPI_INFO_NULL, &file));
    CHECK_MPI(MPI_File_write_at(file, test_rank * SIZE, second, SIZE, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_File_close(&file));

    counted_verify();
    return MPI_Finalize();
}
