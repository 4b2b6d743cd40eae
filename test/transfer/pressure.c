/* Full rings, floods and long queues. */
#include "config.h"

#include "transfer/batch.h"

#include <unistd.h>

enum {
    NAP_MICROSECONDS = 50000,
    FLOOD_TAG = 1,
    STOP_TAG = 2,
    RARE_TAG = 3
};

/* Far more than a ring holds is sent while the receiver is outside MPI. */
static void test_sleeping_receiver(void)
{
    static const int sizes[] = {8, 1000, 8 * KIB};

    for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
        batch_t batch = batch_create_uniform(sizes[i], sizes[i] > KIB ? 1000 : 3000);

        if (test_rank % 2) {
            usleep(NAP_MICROSECONDS);
        }
        batch_isend_all(&batch);
        batch_irecv_all(&batch);
        batch_wait(&batch);
        batch_finish(&batch);
    }
}

/* Everyone blocks on a full ring at once, so a blocked sender has to keep receiving. */
static void test_blocked_senders(void)
{
    batch_t batch = batch_create_uniform(6000, 1000);

    batch_irecv_all(&batch);
    for (int i = 0; i < batch.count; i++) {
        MPI_Send(batch.out.at[i], batch.out.size[i], MPI_BYTE, right, i, batch.comm);
    }
    batch_wait(&batch);
    batch_finish(&batch);
}

/* A blocking send must not overtake the sends that wait for room. */
static void test_backlog_keeps_order(void)
{
    batch_t batch = batch_create_uniform(5000, 1000);

    for (int i = 0; i < batch.count; i++) {
        batch_irecv(&batch, i, left, MPI_ANY_TAG);
    }
    for (int i = 0; i < batch.count; i++) {
        if (i % 250 == 249) {
            MPI_Send(batch.out.at[i], batch.out.size[i], MPI_BYTE, right, i, batch.comm);
        } else {
            batch_isend(&batch, i, i);
        }
    }
    batch_wait(&batch);
    batch_finish(&batch);
}

/* More large messages at once than any pool of staging or bounce buffers has parts. */
static void test_many_rendezvous(void)
{
    batch_t batch = batch_create_uniform(20001, 700);

    batch_transfer(&batch, RECEIVES_FIRST);
    batch_next_round(&batch);
    batch_transfer(&batch, SENDS_FIRST);
    batch_finish(&batch);
}

static void test_outstanding(void)
{
    batch_t batch = batch_create_uniform(8, (int)test_number_option("requests", 100000));

    batch_transfer(&batch, RECEIVES_FIRST);
    batch_next_round(&batch);
    batch_transfer(&batch, SENDS_FIRST);
    batch_finish(&batch);
}

static void flood_until_stopped(void)
{
    MPI_Request stop = MPI_REQUEST_NULL;
    long sent = 0;

    MPI_Irecv(NULL, 0, MPI_BYTE, 0, STOP_TAG, MPI_COMM_WORLD, &stop);
    for (int stopped = 0; !stopped; sent++) {
        MPI_Send(&sent, 1, MPI_LONG, 0, FLOOD_TAG, MPI_COMM_WORLD);
        MPI_Test(&stop, &stopped, MPI_STATUS_IGNORE);
    }
    MPI_Send(&sent, 1, MPI_LONG, 0, STOP_TAG, MPI_COMM_WORLD);
}

/* The flood ends only when a wildcard receive has taken the quiet rank's one message. */
static void serve_flood(int quiet)
{
    long received = 0;
    MPI_Status status;

    do {
        long number = 0;

        MPI_Recv(&number, 1, MPI_LONG, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        if (status.MPI_TAG == RARE_TAG) {
            CHECK_EQ(status.MPI_SOURCE, quiet);
            MPI_Send(NULL, 0, MPI_BYTE, 1, STOP_TAG, MPI_COMM_WORLD);
            continue;
        }
        CHECK_EQ(number, received++);
        if (received == 1000) {
            MPI_Send(NULL, 0, MPI_BYTE, quiet, RARE_TAG, MPI_COMM_WORLD);
        }
    } while (status.MPI_TAG != STOP_TAG);
}

static void test_no_starvation(void)
{
    const int quiet = test_ranks - 1;

    CHECK_MSG(test_ranks >= 3, "this test needs three ranks");
    if (test_rank == 0) {
        serve_flood(quiet);
    } else if (test_rank == 1) {
        flood_until_stopped();
    } else if (test_rank == quiet) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, RARE_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 0, RARE_TAG, MPI_COMM_WORLD);
    }
}

/* The option limit= repeats pml_smipc_unexpected_limit. Ten times as much is sent, twice: what the
 * first round used up must have come back for the second. */
static void test_unexpected_limit(void)
{
    enum {
        SIZE = 4000,
        SLACK = 16 * KIB
    };
    const unsigned long long limit = test_number_option("limit", 0);

    CHECK_MSG(limit > 0 && test_ranks == 2, "this test needs limit= and two ranks");
    batch_t batch = batch_create_uniform(SIZE, (int)(10 * limit / SIZE));
    for (int round = 0; round < 2; round++) {
        int done = 0;

        batch_isend_all(&batch);
        MPI_Probe(left, batch.count - 1, batch.comm, MPI_STATUS_IGNORE);
        MPI_Wait(&batch.sends[0], MPI_STATUS_IGNORE);
        MPI_Test(&batch.sends[batch.count - 1], &done, MPI_STATUS_IGNORE);
        CHECK_MSG(!done, "a send far past the limit ended without its receive");
        barrier();
        batch_irecv_all(&batch);
        batch_wait(&batch);
        batch_next_round(&batch);
        barrier();
    }
    batch_finish(&batch);
    const unsigned long long peak = test_counter("unexpected_bytes_peak");
    CHECK_MSG(peak >= limit / 4 && peak <= limit + SLACK, "%llu unexpected bytes were held", peak);
}

/* Everyone sends far more than the default limit before anyone receives: in blocking calls, or with
 * the option `at_once` in one wait. */
static void test_all_send_first(void)
{
    batch_t batch = batch_create_uniform(4000, 20000);
    MPI_Status status;

    if (test_number_option("at_once", 0) != 0) {
        batch_isend_all(&batch);
        MPI_Waitall(batch.count, batch.sends, MPI_STATUSES_IGNORE);
    } else {
        for (int i = 0; i < batch.count; i++) {
            MPI_Send(batch.out.at[i], batch.out.size[i], MPI_BYTE, right, i, batch.comm);
        }
    }
    MPI_Probe(left, batch.count - 1, batch.comm, &status);
    check_status(&status, left, batch.count - 1, batch.out.size[0]);
    for (int i = 0; i < batch.count; i++) {
        batch_irecv(&batch, i, left, MPI_ANY_TAG);
    }
    batch_wait(&batch);
    batch_finish(&batch);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"sleeping_receiver", test_sleeping_receiver},
        {"blocked_senders", test_blocked_senders},
        {"backlog_keeps_order", test_backlog_keeps_order},
        {"many_rendezvous", test_many_rendezvous},
        {"outstanding", test_outstanding},
        {"no_starvation", test_no_starvation},
        {"unexpected_limit", test_unexpected_limit},
        {"all_send_first", test_all_send_first},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
