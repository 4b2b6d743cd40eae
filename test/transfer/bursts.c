/* Bursts of small device messages from rank 0 to receives that rank 1 has posted. Each rank does
 * its part while the other is outside MPI. */
#include "config.h"

#include "support/signals.h"
#include "transfer/batch.h"

#include <dlfcn.h>
#include <unistd.h>

enum {
    BURST = 64,
    SMALL = 24,
    AWAY_US = 2000,      /* after which a rank surely counts as outside MPI */
    RING_FILLERS = 1024, /* more than a ring of 32 KiB holds */
    FILLER_TAG = BURST,
    FAILING_BURSTS = 4
};

static void *fake_function(const char *name)
{
    void *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);

    CHECK(function != NULL);
    return function;
}

/* Both allocations are then mapped, and the kernels loaded. A sender that has waited long sends its
 * next small messages through the host, until it hears that they are received on the GPU. */
static void warm_up(batch_t *batch)
{
    for (int round = 0; round < 2; round++) {
        batch_transfer(batch, RECEIVES_FIRST);
        batch_next_round(batch);
    }
    barrier();
    if (test_rank == 0) {
        MPI_Ssend(batch->out.at[0], 1, MPI_BYTE, 1, 0, batch->comm);
    } else {
        MPI_Recv(batch->in.at[0], 1, MPI_BYTE, 0, 0, batch->comm, MPI_STATUS_IGNORE);
        slots_clear(&batch->in);
    }
    barrier();
}

/* Rank 0 sends, and stays away until rank 1 has come to `end_burst`. */
static void start_burst(batch_t *batch)
{
    if (test_rank == 0) {
        test_signal_await(1);
        batch_isend_all(batch);
        usleep(AWAY_US);
        test_signal_raise();
        test_signal_await(1);
    } else {
        test_signal_raise();
        test_signal_await(0);
    }
}

/* Rank 1 stays away until rank 0's sends have ended with this error class. */
static void end_burst(batch_t *batch, int error_class)
{
    if (test_rank == 0) {
        for (int i = 0; i < batch->count; i++) {
            CHECK_MPI_ERROR(MPI_Wait(&batch->sends[i], MPI_STATUS_IGNORE), error_class);
        }
        test_signal_raise();
    } else {
        test_signal_raise();
        test_signal_await(0);
    }
}

static void pass_burst(batch_t *batch)
{
    if (test_rank == 1) {
        batch_irecv_all(batch);
    }
    start_burst(batch);
    if (test_rank == 1) {
        batch_wait(batch);
    }
    end_burst(batch, MPI_SUCCESS);
}

static void test_few_control_messages(void)
{
    batch_t batch = batch_create_uniform(SMALL, BURST);

    warm_up(&batch);

    const unsigned long long pulls = test_counter("ipc_pulls");
    const unsigned long long fins = test_counter("ipc_fins");

    pass_burst(&batch);
    if (test_rank == 1) {
        CHECK(test_counter("ipc_pulls") - pulls > BURST / 2);
        CHECK(test_counter("ipc_fins") != fins && test_counter("ipc_fins") - fins <= 2);
    }
    batch_finish(&batch);
}

/* With the fake driver. Each end asks for each buffer's id, and one launch serves all. */
static void test_few_driver_calls(void)
{
    uint64_t (*calls)(const char *) = fake_function("fakecuda_library_calls");
    batch_t batch = batch_create_uniform(SMALL, BURST);

    warm_up(&batch);

    const uint64_t questions = calls("cuPointerGetAttributes");
    const uint64_t launches = calls("cuLaunchKernel");

    pass_burst(&batch);
    CHECK(calls("cuPointerGetAttributes") - questions >= BURST);
    CHECK(calls("cuPointerGetAttributes") - questions < BURST + BURST / 2);
    CHECK(calls("cuLaunchKernel") - launches <= 1);
    batch_finish(&batch);
}

/* Lengths that rise and fall, with receives that are too short or cancelled among them. */
static void test_mixed(void)
{
    int sizes[BURST];

    for (int i = 0; i < BURST; i++) {
        sizes[i] = i % 9 == 8 ? 0 : 2 + i * 2741 % (12 * KIB);
    }

    batch_t batch = batch_create(sizes, BURST);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    warm_up(&batch);
    for (int i = 0; test_rank == 1 && i < BURST; i++) {
        if (i % 7 == 0) {
            batch_irecv(&batch, i, 0, i);
            MPI_Cancel(&batch.receives[i]);
            MPI_Wait(&batch.receives[i], MPI_STATUS_IGNORE);
        }
        CHECK_MPI(MPI_Irecv(batch.in.at[i], i % 5 == 3 ? sizes[i] / 2 : sizes[i], MPI_BYTE, 0,
                            MPI_ANY_TAG, batch.comm, &batch.receives[i]));
    }
    start_burst(&batch);
    for (int i = 0; test_rank == 1 && i < BURST; i++) {
        const int room = i % 5 == 3 ? sizes[i] / 2 : sizes[i];
        MPI_Status status;

        CHECK_MPI_ERROR(MPI_Wait(&batch.receives[i], &status),
                        room < sizes[i] ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK_EQ(status.MPI_TAG, i);
        slots_expect(&batch.in, i, batch_incoming_seed(&batch, i), room);
    }
    end_burst(&batch, MPI_SUCCESS);
    batch_finish(&batch);
}

/* A new allocation gets the address of one whose location both ends remember. */
static void test_reallocated(void)
{
    for (int life = 0; life < 3; life++) {
        batch_t batch = batch_create_uniform(16 * KIB, 8);

        for (int round = 0; round < 2; round++) {
            batch.round += (uint64_t)life * 2;
            batch_next_round(&batch);
            pass_burst(&batch);
        }
        batch_finish(&batch);
    }
}

/* The receiver's FIN finds no room, and stays with it while it is away. */
static void test_full_ring(void)
{
    static MPI_Request fillers[RING_FILLERS];
    batch_t batch = batch_create_uniform(SMALL, BURST);

    warm_up(&batch);
    if (test_rank == 1) {
        batch_irecv_all(&batch);
    }
    start_burst(&batch);
    if (test_rank == 1) {
        for (int i = 0; i < RING_FILLERS; i++) {
            MPI_Isend(NULL, 0, MPI_BYTE, 0, FILLER_TAG, batch.comm, &fillers[i]);
        }
        batch_wait(&batch);
    }
    end_burst(&batch, MPI_SUCCESS);
    for (int i = 0; i < RING_FILLERS; i++) {
        if (test_rank == 0) {
            MPI_Recv(NULL, 0, MPI_BYTE, 1, FILLER_TAG, batch.comm, MPI_STATUS_IGNORE);
        } else {
            MPI_Wait(&fillers[i], MPI_STATUS_IGNORE);
        }
    }
    batch_finish(&batch);
}

/* With the fake driver. The error reaches both ends of every message, and the next burst is whole.
 * Copies fail as they are launched, and once no spare batch is left, as they are submitted. */
static void test_failed_launch(void)
{
    void (*fail)(const char *) = fake_function("fakecuda_fail");
    batch_t batch = batch_create_uniform(SMALL, BURST);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    warm_up(&batch);
    for (int round = 0; round < FAILING_BURSTS; round++) {
        if (test_rank == 1) {
            batch_irecv_all(&batch);
            fail("cuCtxPushCurrent:1+");
        }
        start_burst(&batch);
        for (int i = 0; test_rank == 1 && i < BURST; i++) {
            CHECK_MPI_ERROR(MPI_Wait(&batch.receives[i], MPI_STATUS_IGNORE), MPI_ERR_OTHER);
        }
        fail("");
        end_burst(&batch, MPI_ERR_OTHER);
    }
    pass_burst(&batch);
    batch_finish(&batch);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"few_control_messages", test_few_control_messages},
        {"few_driver_calls", test_few_driver_calls},
        {"mixed", test_mixed},
        {"reallocated", test_reallocated},
        {"full_ring", test_full_ring},
        {"failed_launch", test_failed_launch},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
