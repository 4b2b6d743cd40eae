/* MPI_THREAD_MULTIPLE. Needs the option threads=1. */
#include "config.h"

#include "transfer/batch.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    THREADS = 4,
    MESSAGES = 240,
    ROUNDS = 5
};

static batch_t shared;
static MPI_Comm comms[THREADS];
static atomic_int unclaimed;

static void run_threads(void *(*body)(void *))
{
    pthread_t threads[THREADS];
    int indices[THREADS];

    CHECK_MSG(test_number_option("threads", 0), "this program needs threads=1");
    for (int i = 0; i < THREADS; i++) {
        indices[i] = i;
        CHECK_EQ(pthread_create(&threads[i], NULL, body, &indices[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    }
}

/* The threads share one batch, and have no CUDA context of their own. */
static void run_on_shared_batch(void *(*body)(void *))
{
    int sizes[MESSAGES];

    for (int i = 0; i < MESSAGES; i++) {
        sizes[i] = sample_sizes[(i / THREADS) % (SAMPLES - 1)];
    }
    shared = batch_create(sizes, MESSAGES);
    atomic_store(&unclaimed, MESSAGES);
    run_threads(body);
    slots_expect_all(&shared.in, batch_incoming_seed(&shared, 0));
    batch_finish(&shared);
}

static void *exchange_on_own_tag(void *argument)
{
    const int thread = *(const int *)argument;

    for (int i = thread; i < MESSAGES; i += THREADS) {
        MPI_Status status;

        MPI_Sendrecv(shared.out.at[i], shared.out.size[i], MPI_BYTE, right, thread, shared.in.at[i],
                     shared.in.size[i], MPI_BYTE, left, thread, shared.comm, &status);
        check_status(&status, left, thread, shared.in.size[i]);
    }
    return NULL;
}

static void test_own_tags(void)
{
    run_on_shared_batch(exchange_on_own_tag);
}

/* Two threads block in sends while two compete for the messages. */
static void *send_or_serve(void *argument)
{
    const int thread = *(const int *)argument;

    for (int i = thread; thread < 2 && i < MESSAGES; i += 2) {
        MPI_Ssend(shared.out.at[i], shared.out.size[i], MPI_BYTE, right, i, shared.comm);
    }
    while (thread >= 2 && atomic_fetch_sub(&unclaimed, 1) > 0) {
        MPI_Message message = MPI_MESSAGE_NULL;
        MPI_Status status;

        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, shared.comm, &message, &status);
        const int i = status.MPI_TAG;
        CHECK(i >= 0 && i < MESSAGES);
        MPI_Mrecv(shared.in.at[i], shared.in.size[i], MPI_BYTE, &message, &status);
        check_status(&status, left, i, shared.in.size[i]);
    }
    return NULL;
}

static void test_competing_probes(void)
{
    run_on_shared_batch(send_or_serve);
}

/* Each thread allocates, makes communicators and transfers by itself. */
static void *work_alone(void *argument)
{
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comm = MPI_COMM_NULL;

        MPI_Comm_dup(comms[*(const int *)argument], &comm);
        exchange_around(comm);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

static void test_own_communicators(void)
{
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    }
    run_threads(work_alone);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&comms[i]);
    }
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"own_tags", test_own_tags},
        {"competing_probes", test_competing_probes},
        {"own_communicators", test_own_communicators},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
