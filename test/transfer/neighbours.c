/* Parts of Open MPI that run on or beside the PML, on host memory: windows and files. */
#include "config.h"

#include "transfer/batch.h"

#include <stdlib.h>

enum {
    SIZE = 100000,
    COUNTER = SIZE,
    WINDOW_SIZE = SIZE + sizeof(long)
};

static void use_window(MPI_Win window, uint8_t *memory)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_PAGEABLE, SIZE, 1);
    long *counter = (long *)(memory + COUNTER);
    const long share = test_rank + 1;

    *counter = 0;
    test_buffer_fill(&buffer, test_rank, SIZE);
    MPI_Win_fence(0, window);
    MPI_Put(buffer.data, SIZE, MPI_BYTE, right, 0, SIZE, MPI_BYTE, window);
    MPI_Accumulate(&share, 1, MPI_LONG, 0, COUNTER, 1, MPI_LONG, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    test_pattern_expect(memory, SIZE, left, 0);
    CHECK_EQ(*counter, test_rank == 0 ? test_ranks * (test_ranks + 1) / 2 : 0);
    barrier();

    test_buffer_clear(&buffer);
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, window);
    MPI_Get(buffer.data, SIZE, MPI_BYTE, right, 0, SIZE, MPI_BYTE, window);
    MPI_Win_unlock(right, window);
    test_buffer_expect(&buffer, test_rank, SIZE);
    MPI_Win_free(&window);
    test_buffer_free(&buffer);
}

static void test_windows(void)
{
    uint8_t *own = test_calloc(WINDOW_SIZE, 1);
    uint8_t *given = NULL;
    MPI_Win window = MPI_WIN_NULL;

    MPI_Win_create(own, WINDOW_SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    use_window(window, own);
    MPI_Win_allocate(WINDOW_SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&given, &window);
    use_window(window, given);
    free(own);
}

static void view_blocks_of(MPI_File file, int rank)
{
    enum {
        BLOCK = 1000
    };
    MPI_Datatype blocks = MPI_DATATYPE_NULL;

    MPI_Type_vector(SIZE / BLOCK, BLOCK, BLOCK * test_ranks, MPI_BYTE, &blocks);
    MPI_Type_commit(&blocks);
    CHECK_MPI(MPI_File_set_view(file, (MPI_Offset)rank * BLOCK, MPI_BYTE, blocks, "native",
                                MPI_INFO_NULL));
    MPI_Type_free(&blocks);
}

/* The ranks' blocks interleave, so collective I/O has to exchange them. */
static void test_files(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_PAGEABLE, SIZE, 1);
    MPI_File file = MPI_FILE_NULL;

    CHECK_MPI(MPI_File_open(MPI_COMM_WORLD, "interleaved.bin",
                            MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file));
    test_buffer_fill(&buffer, test_rank, SIZE);
    view_blocks_of(file, test_rank);
    CHECK_MPI(MPI_File_write_all(file, buffer.data, SIZE, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_File_sync(file));
    barrier();
    test_buffer_clear(&buffer);
    view_blocks_of(file, left);
    CHECK_MPI(MPI_File_read_all(file, buffer.data, SIZE, MPI_BYTE, MPI_STATUS_IGNORE));
    test_buffer_expect(&buffer, left, SIZE);
    CHECK_MPI(MPI_File_close(&file));
    test_buffer_free(&buffer);
}

/* Fortran knows requests and messages by their index in Open MPI's tables. */
static void test_fortran_handles(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);

    for (int round = 0; round < 3; round++) {
        MPI_Fint handles[SAMPLES];

        batch_irecv_all(&batch);
        for (int i = 0; i < SAMPLES; i++) {
            handles[i] = MPI_Request_c2f(batch.receives[i]);
        }
        for (int i = 0; i < SAMPLES; i++) {
            CHECK(MPI_Request_f2c(handles[i]) == batch.receives[i]);
            CHECK_MSG(handles[i] < 10 * SAMPLES, "handles of finished requests are not reused");
        }
        batch_isend_all(&batch);
        batch_wait(&batch);
        batch_next_round(&batch);
    }
    batch_finish(&batch);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"windows", test_windows},
        {"files", test_files},
        {"fortran_handles", test_fortran_handles},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
