/* Messages stay in their communicator, and ranks are counted in its groups. */
#include "config.h"

#include "transfer/batch.h"

static void test_self(void)
{
    exchange_around(MPI_COMM_SELF);
}

static void test_reordered(void)
{
    for (int parts = 1; parts <= 2; parts++) {
        MPI_Comm comm = MPI_COMM_NULL;

        MPI_Comm_split(MPI_COMM_WORLD, test_rank % parts, -test_rank, &comm);
        exchange_around(comm);
        MPI_Comm_free(&comm);
    }
}

/* Wildcard receives on one communicator are open while another carries the same tags. */
static void test_isolation(void)
{
    batch_t waiting = batch_create(sample_sizes, SAMPLES);
    MPI_Comm copy = MPI_COMM_NULL;
    int index = 0;
    int done = 0;

    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    for (int i = 0; i < SAMPLES; i++) {
        batch_irecv(&waiting, i, MPI_ANY_SOURCE, MPI_ANY_TAG);
    }
    exchange_around(copy);
    MPI_Testany(SAMPLES, waiting.receives, &index, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    barrier();
    batch_isend_all(&waiting);
    batch_wait(&waiting);
    batch_finish(&waiting);
    MPI_Comm_free(&copy);
}

/* Rank 0 alone on one side, so that the groups differ in size; then halves. */
static void test_intercommunicators(void)
{
    const int splits[] = {1, test_ranks / 2};

    for (size_t i = 0; test_ranks > 1 && i < TEST_COUNT(splits); i++) {
        const bool low = test_rank < splits[i];
        MPI_Comm side = MPI_COMM_NULL;
        MPI_Comm inter = MPI_COMM_NULL;
        MPI_Comm merged = MPI_COMM_NULL;
        int remote = 0;

        MPI_Comm_split(MPI_COMM_WORLD, low, test_rank, &side);
        MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, low ? splits[i] : 0, 9, &inter);
        MPI_Comm_remote_size(inter, &remote);
        for (int peer = 0; peer < remote; peer++) {
            exchange_pairwise(inter, peer);
        }
        MPI_Intercomm_merge(inter, low, &merged);
        exchange_around(merged);
        MPI_Comm_free(&merged);
        MPI_Comm_free(&inter);
        MPI_Comm_free(&side);
    }
}

/* A message can arrive before its communicator exists here, and context ids come round again.
 * Each communicator is freed while its transfers are still under way. */
static void test_short_lived(void)
{
    enum {
        ROUNDS = 100
    };
    int sizes[ROUNDS];

    for (int i = 0; i < ROUNDS; i++) {
        sizes[i] = sample_sizes[i % (SAMPLES - 1)];
    }
    batch_t batch = batch_create(sizes, ROUNDS);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;

        if (i % 2) {
            MPI_Comm_dup(MPI_COMM_WORLD, &batch.comm);
        } else {
            MPI_Comm_idup(MPI_COMM_WORLD, &batch.comm, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        batch_isend(&batch, i, 0);
        batch_irecv(&batch, i, MPI_ANY_SOURCE, MPI_ANY_TAG);
        MPI_Comm_free(&batch.comm);
        MPI_Wait(&batch.receives[i], &status);
        batch_received(&batch, i, 0, &status);
        MPI_Wait(&batch.sends[i], MPI_STATUS_IGNORE);
    }
    batch_finish(&batch);
}

/* A probed message keeps its communicator alive, even while another is made. */
static void test_freed_after_probe(void)
{
    batch_t batch = batch_create(sample_sizes, SAMPLES);
    MPI_Message messages[SAMPLES];

    MPI_Comm_dup(MPI_COMM_WORLD, &batch.comm);
    batch_isend_all(&batch);
    for (int i = 0; i < SAMPLES; i++) {
        MPI_Mprobe(left, i, batch.comm, &messages[i], MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&batch.comm);
    test_reordered();
    for (int i = 0; i < SAMPLES; i++) {
        MPI_Imrecv(batch.in.at[i], batch.in.size[i], MPI_BYTE, &messages[i], &batch.receives[i]);
    }
    batch_wait(&batch);
    batch_finish(&batch);
}

static void test_many(void)
{
    enum {
        COMMS = 300
    };
    batch_t batch = batch_create_uniform(24, COMMS);
    MPI_Comm comms[COMMS];

    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        batch.comm = comms[i];
        batch_isend(&batch, i, 0);
    }
    for (int i = COMMS - 1; i >= 0; i--) {
        MPI_Status status;

        MPI_Recv(batch.in.at[i], batch.in.size[i], MPI_BYTE, left, 0, comms[i], &status);
        batch_received(&batch, i, 0, &status);
        MPI_Comm_free(&comms[i]);
    }
    batch_finish(&batch);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"self", test_self},
        {"reordered", test_reordered},
        {"isolation", test_isolation},
        {"intercommunicators", test_intercommunicators},
        {"short_lived", test_short_lived},
        {"freed_after_probe", test_freed_after_probe},
        {"many", test_many},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
