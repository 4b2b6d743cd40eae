/* What Open MPI 5 adds: Sessions and partitioned communication. */
#include "config.h"

#include "transfer/session.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if OMPI_MAJOR_VERSION >= 5

enum {
    PARTITIONS = 8,
    ROUNDS = 3,
    THREADS = 4,
    THREAD_ROUNDS = 20,
    LATENESS_MICROSECONDS = 200 * 1000
};

static void put_around(MPI_Comm comm, int rank, int ranks)
{
    test_buffer_t source = test_buffer_alloc(source_memory, KIB, 0);
    test_buffer_t target = test_buffer_alloc(target_memory, KIB, 0);
    MPI_Win window = MPI_WIN_NULL;

    test_buffer_fill(&source, (uint64_t)rank, KIB);
    MPI_Win_create(target.data, KIB, 1, MPI_INFO_NULL, comm, &window);
    MPI_Win_fence(0, window);
    MPI_Put(source.data, KIB, MPI_BYTE, (rank + 1) % ranks, 0, KIB, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    test_buffer_expect(&target, (uint64_t)((rank + ranks - 1) % ranks), KIB);
    test_buffer_free(&source);
    test_buffer_free(&target);
}

static void broadcast(MPI_Comm comm, int rank, int root)
{
    test_buffer_t buffer = test_buffer_alloc(target_memory, KIB, 0);

    test_buffer_fill(&buffer, (uint64_t)rank, KIB);
    MPI_Bcast(buffer.data, KIB, MPI_BYTE, root, comm);
    test_buffer_expect(&buffer, (uint64_t)root, KIB);
    test_buffer_free(&buffer);
}

/* Odd ranks make one communicator more, so each later one has another index on each rank. One rank
 * closes the session late, when the others may have begun to open the next. Returns the rank. */
static int run_session(int late_rank)
{
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Comm comms[6];
    int count = 0;
    int rank = 0;
    int ranks = 0;

    CHECK_MPI(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    comms[count++] = create_from_set(session, "mpi://WORLD", "first");
    MPI_Comm_rank(comms[0], &rank);
    MPI_Comm_size(comms[0], &ranks);
    if (rank % 2) {
        comms[count++] = create_from_set(session, "mpi://SELF", "alone");
    }

    MPI_Comm second = create_from_set(session, "mpi://WORLD", "second");

    comms[count++] = second;
    comms[count++] = test_new_group_communicator(second, 1, 0);
    MPI_Comm_dup(comms[0], &comms[count++]);
    MPI_Comm_split(comms[0], 0, -rank, &comms[count++]);
    for (int i = 0; i < count; i++) {
        exchange_around(comms[i]);
    }
    broadcast(second, rank, ranks - 1);
    put_around(second, rank, ranks);
    for (int i = 0; i < count; i++) {
        MPI_Comm_free(&comms[i]);
    }
    if (rank == late_rank) {
        usleep(LATENESS_MICROSECONDS);
    }
    CHECK_MPI(MPI_Session_finalize(&session));
    return rank;
}

static void test_sessions(void)
{
    run_session(MPI_PROC_NULL);
}

static void *exchange_often(void *comm)
{
    for (int round = 0; round < THREAD_ROUNDS; round++) {
        exchange_around(*(MPI_Comm *)comm);
    }
    return NULL;
}

static bool grants_threads(MPI_Session session)
{
    MPI_Info info = MPI_INFO_NULL;
    char level[MPI_MAX_INFO_VAL] = "";
    int size = sizeof(level);
    int is_set = 0;

    CHECK_MPI(MPI_Session_get_info(session, &info));
    CHECK_MPI(MPI_Info_get_string(info, "thread_level", &size, level, &is_set));
    MPI_Info_free(&info);
    return strcmp(level, "MPI_THREAD_MULTIPLE") == 0;
}

/* Only the session asks for threads. Where it gets a lower level, they take turns. */
static void test_session_threads(void)
{
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Info info = MPI_INFO_NULL;
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];

    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_MULTIPLE");
    CHECK_MPI(MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session));
    MPI_Info_free(&info);
    comms[0] = create_from_set(session, "mpi://WORLD", "threads");
    for (int i = 1; i < THREADS; i++) {
        MPI_Comm_dup(comms[0], &comms[i]);
    }

    const int at_once = grants_threads(session) ? THREADS : 1;

    for (int first = 0; first < THREADS; first += at_once) {
        for (int i = first; i < first + at_once; i++) {
            CHECK_EQ(pthread_create(&threads[i], NULL, exchange_often, &comms[i]), 0);
        }
        for (int i = first; i < first + at_once; i++) {
            CHECK_EQ(pthread_join(threads[i], NULL), 0);
            MPI_Comm_free(&comms[i]);
        }
    }
    CHECK_MPI(MPI_Session_finalize(&session));
}

static void test_partitioned(void)
{
    for (int part = 8; part <= MIB; part *= 100) {
        batch_t batch = batch_create_uniform(PARTITIONS * part, 1);

        MPI_Psend_init(batch.out.at[0], PARTITIONS, part, MPI_BYTE, right, 0, batch.comm,
                       MPI_INFO_NULL, batch.sends);
        MPI_Precv_init(batch.in.at[0], PARTITIONS, part, MPI_BYTE, left, 0, batch.comm,
                       MPI_INFO_NULL, batch.receives);
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Start(batch.receives);
            MPI_Start(batch.sends);
            for (int i = PARTITIONS - 1; i >= 0; i--) {
                MPI_Pready(i, batch.sends[0]);
            }
            MPI_Wait(batch.receives, MPI_STATUS_IGNORE);
            MPI_Wait(batch.sends, MPI_STATUS_IGNORE);
            slots_expect_all(&batch.in, batch_incoming_seed(&batch, 0));
            batch_next_round(&batch);
        }
        MPI_Request_free(batch.receives);
        MPI_Request_free(batch.sends);
        batch_finish(&batch);
    }
}

/* Runs sessions one after another, with no MPI_Init around them. Its options:
 *
 * kind=NAME      the memory of all buffers
 * after_world=1  MPI_Init and MPI_Finalize come first
 * threaded=1     the sessions are those of session_threads
 * ending_rank=N  that rank ends after the first session
 * silent_rank=N  that rank closes its output after the first session, and is long in coming back */
static void run_only_sessions(int count)
{
    const unsigned long long ending_rank = test_number_option("ending_rank", ULLONG_MAX);
    const unsigned long long silent_rank = test_number_option("silent_rank", ULLONG_MAX);

    source_memory = target_memory = test_memory_from_name(test_option("kind", "host"));
    if (test_number_option("after_world", 0)) {
        CHECK_MPI(MPI_Init(NULL, NULL));
        exchange_around(MPI_COMM_WORLD);
        test_finalize();
    }
    for (int i = 0; i < count; i++) {
        if (test_number_option("threaded", 0)) {
            test_session_threads();
            continue;
        }

        const unsigned rank = (unsigned)run_session(i);

        if (rank == ending_rank) {
            return;
        }
        if (rank == silent_rank && i == 0) {
            CHECK(freopen("/dev/null", "w", stdout) != NULL);
            CHECK(freopen("/dev/null", "w", stderr) != NULL);
            sleep(2);
        }
    }
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"sessions", test_sessions},
        {"session_threads", test_session_threads},
        {"partitioned", test_partitioned},
    };

    test_set_arguments(argc, argv);
    const int sessions = (int)test_number_option("only_sessions", 0);

    if (sessions == 0) {
        return transfer_main(argc, argv, tests, TEST_COUNT(tests));
    }
    run_only_sessions(sessions);
    return EXIT_SUCCESS;
}

#else

int main(void)
{
    test_skip("needs Open MPI 5");
}

#endif
