/* Jobs that end untidily. The runner judges how they end. */
#include "config.h"

#include "transfer/batch.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ABORT_STATUS = 42,
    STAGED_AT_ONCE = 100 * KIB,
    LARGE = 16 * MIB
};

static void announce(const char *word)
{
    printf("%s\n", word);
    fflush(stdout);
}

/* MPI_Finalize follows, with messages of every protocol, and a ring's backlog, never received. */
static void send_in_vain(void)
{
    static batch_t batches[2]; /* MPI may read them until it ends */

    batches[0] = batch_create(sample_sizes, SAMPLES);
    batches[1] = batch_create_uniform(4 * KIB, 1000);
    for (size_t n = 0; n < TEST_COUNT(batches); n++) {
        batch_isend_all(&batches[n]);
        for (int i = 0; i < batches[n].count; i++) {
            MPI_Request_free(&batches[n].sends[i]);
        }
    }
}

static void test_unreceived(void)
{
    exchange_around(MPI_COMM_WORLD);
    send_in_vain();
}

/* Where MPI_Finalize has no barrier, the messages come to a rank that is already ending. */
static void test_unreceived_late(void)
{
    exchange_around(MPI_COMM_WORLD);
    if (test_rank == 0) {
        usleep(300000);
        send_in_vain();
    }
}

/* Rank 0 goes straight into MPI_Finalize, which has to deliver what it sent and let go of. */
static void test_late_receiver(void)
{
    static batch_t batch;

    CHECK_EQ(test_ranks, 2);
    batch = batch_create(sample_sizes, SAMPLES);
    if (test_rank == 0) {
        batch_isend_all(&batch);
        for (int i = 0; i < SAMPLES; i++) {
            MPI_Request_free(&batch.sends[i]);
        }
    } else {
        usleep(200000);
        batch_irecv_all(&batch);
        batch_wait(&batch);
        batch_finish(&batch);
    }
    test_finalize();
    _exit(0);
}

/* Rank 0's send is complete once staged. Where MPI_Finalize has no barrier, that rank is gone
 * before rank 1 takes the data and releases it. */
static void test_departed_sender(void)
{
    static batch_t batch;

    CHECK_EQ(test_ranks, 2);
    batch = batch_create_uniform(STAGED_AT_ONCE, 1);
    if (test_rank == 0) {
        batch_isend_all(&batch);
        MPI_Wait(&batch.sends[0], MPI_STATUS_IGNORE);
    } else {
        MPI_Probe(0, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        batch_irecv_all(&batch);
        usleep(500000);
        batch_wait(&batch);
        batch_finish(&batch);
    }
    test_finalize();
    exit(0);
}

static void test_endless(void)
{
    exchange_around(MPI_COMM_WORLD);
    barrier();
    announce("transferring");
    for (;;) {
        exchange_around(MPI_COMM_WORLD);
    }
}

/* The last rank ends as the option how= says, with large transfers to and from it matched. */
static void test_death(void)
{
    batch_t batch = batch_create_uniform(LARGE, 2);
    const char how = test_option("how", "kill")[0];

    exchange_around(MPI_COMM_WORLD);
    batch_irecv_all(&batch);
    barrier();
    batch_isend_all(&batch);
    if (test_rank == test_ranks - 1) {
        int done = 0;

        MPI_Test(&batch.receives[1], &done, MPI_STATUS_IGNORE);
        announce("dying");
        if (how == 'a') {
            MPI_Abort(MPI_COMM_WORLD, ABORT_STATUS);
        } else if (how == 'k') {
            raise(SIGKILL);
        }
        _exit(0);
    }
    /* Whatever is reported as received must be whole. */
    batch_wait(&batch);
    slots_verify(&batch.in);
    barrier();
    FAIL("a barrier ended without the dead rank");
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"unreceived", test_unreceived},
        {"unreceived_late", test_unreceived_late},
        {"late_receiver", test_late_receiver},
        {"departed_sender", test_departed_sender},
        {"endless", test_endless},
        {"death", test_death},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
