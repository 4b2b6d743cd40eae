/* What Open MPI 5 adds: Sessions and partitioned communication. */
#include "config.h"

#include "transfer/batch.h"

#include <stdlib.h>

#if OMPI_MAJOR_VERSION >= 5

enum {
    PARTITIONS = 8,
    ROUNDS = 3
};

static MPI_Comm create_from_set(MPI_Session session, const char *set, const char *tag)
{
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;

    CHECK_MPI(MPI_Group_from_session_pset(session, set, &group));
    CHECK_MPI(MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm));
    MPI_Group_free(&group);
    return comm;
}

static void put_around(MPI_Comm comm)
{
    test_buffer_t source = test_buffer_alloc(source_memory, KIB, 0);
    test_buffer_t target = test_buffer_alloc(target_memory, KIB, 0);
    MPI_Win window = MPI_WIN_NULL;

    test_buffer_fill(&source, (uint64_t)test_rank, KIB);
    MPI_Win_create(target.data, KIB, 1, MPI_INFO_NULL, comm, &window);
    MPI_Win_fence(0, window);
    MPI_Put(source.data, KIB, MPI_BYTE, right, 0, KIB, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    test_buffer_expect(&target, (uint64_t)left, KIB);
    test_buffer_free(&source);
    test_buffer_free(&target);
}

/* Odd ranks make one communicator more, so each later one has another index on each rank. */
static void test_sessions(void)
{
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Comm comms[6];
    int count = 0;
    int rank = 0;

    CHECK_MPI(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    comms[count++] = create_from_set(session, "mpi://WORLD", "first");
    MPI_Comm_rank(comms[0], &rank);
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
    if (target_memory == TEST_DEVICE) { /* so that smipc carries the window */
        put_around(second);
    }
    for (int i = 0; i < count; i++) {
        MPI_Comm_free(&comms[i]);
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

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"sessions", test_sessions},
        {"partitioned", test_partitioned},
    };

    /* only_sessions=N runs N sessions, one after another, and never calls MPI_Init. */
    test_set_arguments(argc, argv);
    const unsigned long long sessions = test_number_option("only_sessions", 0);
    for (unsigned long long i = 0; i < sessions; i++) {
        test_sessions();
    }
    return sessions > 0 ? EXIT_SUCCESS : transfer_main(argc, argv, tests, TEST_COUNT(tests));
}

#else

int main(void)
{
    test_skip("needs Open MPI 5");
}

#endif
