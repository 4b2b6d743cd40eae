/* Device buffers that are not all there. Each gets an error, and the job goes on. */
#include "config.h"

#include "gpu/common.h"

static int class_of(int code)
{
    int class = MPI_SUCCESS;

    MPI_Error_class(code, &class);
    return class;
}

/* Each rank has the bad buffer in turn, rank 0 as the sender. */
static void expect_refusal(void *bad, int count, MPI_Datatype type)
{
    static char good[16 * MIB];

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int culprit = 0; culprit < 2; culprit++) {
        void *buffer = test_rank == culprit ? bad : good;
        const int result =
            test_rank == 0 ? MPI_Send(buffer, count, type, 1, 0, MPI_COMM_WORLD)
                           : MPI_Recv(buffer, count, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

        if (test_rank == culprit) {
            CHECK_EQ(class_of(result), MPI_ERR_BUFFER);
        } else {
            CHECK_EQ(result != MPI_SUCCESS, culprit == 0);
        }
    }
    gpu_round_trip(TEST_DEVICE, LARGE);
}

static void a_freed_buffer(void)
{
    for (int was_used = 0; was_used < 2; was_used++) {
        for (size_t size = 8; size <= MIB; size *= 128 * KIB) {
            test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, 8 * MIB, 0);
            uint8_t *address = buffer.data + 4 * MIB * (size_t)was_used;

            if (was_used) {
                gpu_pass(&buffer, LARGE, 0);
            }
            test_buffer_free(&buffer);
            expect_refusal(address, (int)size, MPI_BYTE);
        }
    }
}

static void a_count_that_overruns(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, 3 * MIB, 0);
    MPI_Datatype sparse = MPI_DATATYPE_NULL;

    MPI_Type_create_hvector(2, 8, (MPI_Aint)buffer.capacity, MPI_BYTE, &sparse);
    MPI_Type_commit(&sparse);
    expect_refusal(buffer.base, (int)buffer.capacity + 1, MPI_BYTE);
    expect_refusal(buffer.base, (int)(12 * MIB), MPI_BYTE);
    expect_refusal(buffer.base, 1, sparse);
    MPI_Type_free(&sparse);
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(a_freed_buffer),
        TEST(a_count_that_overruns),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
