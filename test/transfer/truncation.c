/* A receive that is too short gets what fits and MPI_ERR_TRUNCATE; its sender sees no error. */
#include "config.h"

#include "transfer/batch.h"

enum {
    CUTS = 4,
    MESSAGES = (SAMPLES - 2) * CUTS
};

static int room_for(const batch_t *batch, int message)
{
    const int size = batch->in.size[message];
    const int rooms[CUTS] = {0, 1, size / 2, size - 1};

    return rooms[message % CUTS];
}

static batch_t create_batch(void)
{
    int sizes[MESSAGES];

    for (int i = 0; i < MESSAGES; i++) {
        sizes[i] = sample_sizes[2 + i / CUTS];
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    return batch_create(sizes, MESSAGES);
}

static void check_truncated(batch_t *batch, int message, int result, const MPI_Status *status)
{
    const int room = room_for(batch, message);

    test_describe("%d bytes into %d", batch->in.size[message], room);
    CHECK_MPI_ERROR(result, MPI_ERR_TRUNCATE);
    CHECK_EQ(status->MPI_SOURCE, left);
    CHECK_EQ(status->MPI_TAG, message);
    slots_expect(&batch->in, message, batch_incoming_seed(batch, message), room);
}

/* The same buffers must go on to carry whole messages. */
static void finish(batch_t *batch)
{
    CHECK_MPI(MPI_Waitall(MESSAGES, batch->sends, MPI_STATUSES_IGNORE));
    batch_next_round(batch);
    batch_transfer(batch, RECEIVES_FIRST);
    batch_finish(batch);
}

static void post_short_receives(batch_t *batch)
{
    for (int i = 0; i < MESSAGES; i++) {
        CHECK_MPI(MPI_Irecv(batch->in.at[i], room_for(batch, i), MPI_BYTE, left, i, batch->comm,
                            &batch->receives[i]));
    }
}

static void wait_for_short_receives(batch_t *batch)
{
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Status status;

        check_truncated(batch, i, MPI_Wait(&batch->receives[i], &status), &status);
    }
}

static void test_posted(void)
{
    batch_t batch = create_batch();

    post_short_receives(&batch);
    barrier();
    batch_isend_all(&batch);
    wait_for_short_receives(&batch);
    finish(&batch);
}

static void test_synchronous(void)
{
    batch_t batch = create_batch();

    post_short_receives(&batch);
    for (int i = 0; i < MESSAGES; i++) {
        CHECK_MPI(MPI_Ssend(batch.out.at[i], batch.out.size[i], MPI_BYTE, right, i, batch.comm));
    }
    wait_for_short_receives(&batch);
    finish(&batch);
}

static void test_unexpected(void)
{
    batch_t batch = create_batch();

    batch_isend_all(&batch);
    CHECK_MPI(MPI_Probe(left, MESSAGES - 1, batch.comm, MPI_STATUS_IGNORE));
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Status status;
        const int result =
            MPI_Recv(batch.in.at[i], room_for(&batch, i), MPI_BYTE, left, i, batch.comm, &status);

        check_truncated(&batch, i, result, &status);
    }
    finish(&batch);
}

static void test_matched_probe(void)
{
    batch_t batch = create_batch();

    batch_isend_all(&batch);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Message message = MPI_MESSAGE_NULL;
        MPI_Status status;

        CHECK_MPI(MPI_Mprobe(left, i, batch.comm, &message, &status));
        const int result =
            MPI_Mrecv(batch.in.at[i], room_for(&batch, i), MPI_BYTE, &message, &status);
        check_truncated(&batch, i, result, &status);
    }
    finish(&batch);
}

/* MPI_Waitall reports the error in the status of the short receive, and in no other. */
static void test_error_in_status(void)
{
    batch_t batch = create_batch();
    MPI_Status statuses[MESSAGES];
    const int last = MESSAGES - 1;

    for (int i = 0; i < last; i++) {
        batch_irecv(&batch, i, left, i);
    }
    batch_isend_all(&batch);
    for (int i = 0; i < last; i++) {
        for (int done = 0; !done;) {
            CHECK_MPI(MPI_Request_get_status(batch.receives[i], &done, MPI_STATUS_IGNORE));
        }
    }
    CHECK_MPI(MPI_Irecv(batch.in.at[last], room_for(&batch, last), MPI_BYTE, left, last, batch.comm,
                        &batch.receives[last]));
    CHECK_MPI_ERROR(MPI_Waitall(MESSAGES, batch.receives, statuses), MPI_ERR_IN_STATUS);
    for (int i = 0; i < last; i++) {
        CHECK_MPI(statuses[i].MPI_ERROR);
        batch_received(&batch, i, i, &statuses[i]);
    }
    check_truncated(&batch, last, statuses[last].MPI_ERROR, &statuses[last]);
    finish(&batch);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"posted", test_posted},
        {"synchronous", test_synchronous},
        {"unexpected", test_unexpected},
        {"matched_probe", test_matched_probe},
        {"error_in_status", test_error_in_status},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
