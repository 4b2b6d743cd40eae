/* Eager sends from the device on the UCX lane, whose data the GPU delivers after the call. */
#include "config.h"

#include "transfer/batch.h"

#include <dlfcn.h>
#include <unistd.h>

enum {
    BURST = 64,
    SMALL = 24
};

static unsigned long long gpu_submissions(void)
{
    return test_counter("kernel_launches") + test_counter("engine_copies") +
           test_counter("waiter_copies");
}

/* For a job with no waiting kernel. The first round loads the kernels. */
static void test_batched(void)
{
    batch_t batch = batch_create_uniform(SMALL, BURST);

    batch_transfer(&batch, RECEIVES_FIRST);
    batch_next_round(&batch);
    barrier();

    const unsigned long long before = gpu_submissions();

    batch_isend_all(&batch);
    CHECK_EQ(gpu_submissions(), before);
    batch_irecv_all(&batch);
    batch_wait(&batch);
    CHECK(gpu_submissions() > before && gpu_submissions() - before < BURST / 8);
    batch_finish(&batch);
}

/* A host message neither overtakes a device message, nor completes while that has yet to leave. */
static void test_in_order(void)
{
    batch_t batch = batch_create_uniform(SMALL, BURST);

    for (int i = 0; i < BURST; i++) {
        batch_isend(&batch, i, 0);
        for (int again = 0; again < i % 3; again++) {
            int is_done = 0;

            MPI_Send(&i, 1, MPI_INT, right, 0, batch.comm);
            MPI_Request_get_status(batch.sends[i], &is_done, MPI_STATUS_IGNORE);
            CHECK(is_done);
        }
    }
    for (int i = 0; i < BURST; i++) {
        MPI_Status status;

        batch_irecv(&batch, i, left, 0);
        MPI_Wait(&batch.receives[i], &status);
        batch_received(&batch, i, 0, &status);
        for (int again = 0; again < i % 3; again++) {
            int received = -1;

            MPI_Recv(&received, 1, MPI_INT, left, 0, batch.comm, MPI_STATUS_IGNORE);
            CHECK_EQ(received, i);
        }
    }
    batch_finish(&batch);
}

/* With the fake driver. The error reaches both ends, and no message before or after. */
static void test_failed_copy(void)
{
    void (*fail)(const char *) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "fakecuda_fail");
    test_buffer_t buffer = test_buffer_alloc(source_memory, SMALL, 0);

    CHECK(fail != NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int step = 0; step < 5; step++) {
        const bool is_failing = step == 2;
        const int expected = is_failing ? MPI_ERR_OTHER : MPI_SUCCESS;
        int value = test_rank == 0 ? step : -1;

        if (test_rank == 0) {
            fail(is_failing ? "cuCtxPushCurrent:1+" : "");
            CHECK_MPI_ERROR(MPI_Send(buffer.data, SMALL, MPI_BYTE, 1, 0, MPI_COMM_WORLD), expected);
            fail("");
            CHECK_MPI(MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD));
        } else {
            char bytes[SMALL];

            CHECK_MPI_ERROR(
                MPI_Recv(bytes, SMALL, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                expected);
            CHECK_MPI(MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
            CHECK_EQ(value, step);
        }
    }
    test_buffer_free(&buffer);
}

/* Rank 0 goes into MPI_Finalize with the data still on its GPU. */
static void test_let_go(void)
{
    static batch_t batch;

    batch = batch_create_uniform(SMALL, BURST);
    if (test_rank == 0) {
        batch_isend_all(&batch);
        for (int i = 0; i < BURST; i++) {
            MPI_Request_free(&batch.sends[i]);
        }
    } else {
        batch_irecv_all(&batch);
        batch_wait(&batch);
        batch_finish(&batch);
    }
    test_finalize();
    _exit(0);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"batched", test_batched},
        {"in_order", test_in_order},
        {"failed_copy", test_failed_copy},
        {"let_go", test_let_go},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
