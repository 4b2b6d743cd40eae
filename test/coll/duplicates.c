/* MPI_Comm_idup beside other calls. Each test has the ranks reach the later call at different
 * steps of the duplication, which Open MPI takes in the course of progress. */
#include "config.h"

#include "support/job.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    LONGEST_HEAD_START = 24, /* polls, which is enough for a whole duplication */
    POLL_US = 200,
    AT_ONCE = 20,
    MAX_MESSAGES = 5000 /* of a rank, for all that happens during one duplication */
};

typedef struct {
    MPI_Comm comm;
    MPI_Request request;
} duplicate_t;

/* One rank, a different one each time, lets the duplication advance before it goes on. */
static void start(duplicate_t *duplicate, MPI_Comm comm, int head_start)
{
    MPI_Comm_idup(comm, &duplicate->comm, &duplicate->request);
    for (int i = 0; test_rank == head_start % test_ranks && i < head_start; i++) {
        int is_done = 0;

        MPI_Test(&duplicate->request, &is_done, MPI_STATUS_IGNORE);
        usleep(POLL_US);
    }
}

/* Messages to all, which arrive only if all ranks mean the same communicator. */
static void use_and_free(MPI_Comm *comm)
{
    int is_inter = 0;
    int rank = 0;
    int peers = 0;

    test_note_handover(); /* another thread's progress may have set the communicator up */
    MPI_Comm_test_inter(*comm, &is_inter);
    MPI_Comm_rank(*comm, &rank);
    (is_inter ? MPI_Comm_remote_size : MPI_Comm_size)(*comm, &peers);

    int *ranks = test_calloc((size_t)peers, sizeof(*ranks));

    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, *comm);
    for (int peer = 0; peer < peers; peer++) {
        CHECK_EQ(ranks[peer], peer);
    }
    free(ranks);
    MPI_Comm_free(comm);
}

static void finish(duplicate_t *duplicate)
{
    MPI_Wait(&duplicate->request, MPI_STATUS_IGNORE);
    use_and_free(&duplicate->comm);
}

static MPI_Comm new_intracommunicator(void)
{
    MPI_Comm comm = MPI_COMM_NULL;

    MPI_Comm_split(MPI_COMM_WORLD, 0, test_rank, &comm);
    return comm;
}

static MPI_Comm new_intercommunicator(void)
{
    MPI_Comm side = MPI_COMM_NULL;
    MPI_Comm comm = MPI_COMM_NULL;

    MPI_Comm_split(MPI_COMM_WORLD, test_rank % 2, test_rank, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, 1 - test_rank % 2, 0, &comm);
    MPI_Comm_free(&side);
    return comm;
}

static unsigned long long messages(void)
{
    return test_counter("eager_messages") + test_counter("ucx_messages");
}

/* The communicator is new each time, since coll/han splits one at its first blocking call. The
 * messages show constructions that keep asking for the same id until luck parts them. */
static void during_duplication(MPI_Comm (*create)(void), void (*call)(MPI_Comm comm))
{
    for (int head_start = 0; head_start <= LONGEST_HEAD_START; head_start++) {
        const unsigned long long before = messages();
        MPI_Comm comm = create();
        duplicate_t duplicate;

        test_describe("a head start of %d polls", head_start);
        start(&duplicate, comm, head_start);
        call(comm);
        finish(&duplicate);
        MPI_Comm_free(&comm);
        CHECK(messages() - before < MAX_MESSAGES);
    }
}

static void reduce(MPI_Comm comm)
{
    int sum = test_rank;

    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, test_ranks * (test_ranks - 1) / 2);
}

/* The arguments look like those of Open MPI's own steps, and lie next to handles as those do. */
static void start_reductions(MPI_Comm comm)
{
    struct {
        MPI_Comm comms[5];
        int own;
        int least;
    } calls[AT_ONCE];
    MPI_Request requests[AT_ONCE];

    for (int i = 0; i < AT_ONCE; i++) {
        for (size_t each = 0; each < TEST_COUNT(calls[i].comms); each++) {
            calls[i].comms[each] = comm;
        }
        calls[i].own = 1000 * (i + 1) + test_rank;
        MPI_Iallreduce(&calls[i].own, &calls[i].least, 1, MPI_INT, MPI_MIN, comm, &requests[i]);
    }
    MPI_Waitall(AT_ONCE, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < AT_ONCE; i++) {
        CHECK_EQ(calls[i].least, 1000 * (i + 1));
    }
}

static void construct(MPI_Comm comm)
{
    MPI_Comm made = MPI_COMM_NULL;

    MPI_Comm_dup(comm, &made);
    use_and_free(&made);
    MPI_Comm_split(comm, test_rank == 1 ? MPI_UNDEFINED : test_rank / 2 % 2, 0, &made);
    if (made != MPI_COMM_NULL) {
        use_and_free(&made);
    }
}

/* Open MPI takes the steps of these two by other means. */
static void construct_otherwise(MPI_Comm comm)
{
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm made = MPI_COMM_NULL;

    MPI_Comm_group(comm, &group);
    MPI_Comm_create_group(comm, group, 0, &made);
    MPI_Group_free(&group);
    use_and_free(&made);
    made = new_intercommunicator();
    use_and_free(&made);
}

static void start_duplicates(MPI_Comm comm)
{
    duplicate_t duplicates[AT_ONCE];

    for (int i = 0; i < AT_ONCE; i++) {
        start(&duplicates[i], comm, i);
    }
    for (int i = AT_ONCE - 1; i >= 0; i--) {
        finish(&duplicates[i]);
    }
}

static void blocking_collective(void)
{
    during_duplication(new_intracommunicator, reduce);
}

static void nonblocking_collectives(void)
{
    during_duplication(new_intracommunicator, start_reductions);
}

static void blocking_constructors(void)
{
    during_duplication(new_intracommunicator, construct);
    during_duplication(new_intercommunicator, construct);
}

static void further_duplicates(void)
{
    during_duplication(new_intracommunicator, start_duplicates);
    during_duplication(new_intercommunicator, start_duplicates);
}

/* Rank 0 starts a duplicate of one communicator, and then makes others from a second. The other
 * ranks either start their duplicate only after that, or wait for it before that. */
static void cross(MPI_Comm first, MPI_Comm second, void (*call)(MPI_Comm comm))
{
    duplicate_t duplicate;

    if (test_rank == 0) {
        start(&duplicate, first, test_ranks);
    }
    call(second);
    if (test_rank != 0) {
        start(&duplicate, first, 0);
    }
    finish(&duplicate);

    start(&duplicate, first, 0);
    if (test_rank != 0) {
        MPI_Wait(&duplicate.request, MPI_STATUS_IGNORE);
    }
    call(second);
    finish(&duplicate);
}

/* Open MPI prefers the communicator with the lower id, so both orders are tried. */
static void other_communicator(void)
{
    MPI_Comm comms[] = {MPI_COMM_WORLD, new_intracommunicator(), new_intercommunicator()};

    for (size_t first = 0; first < TEST_COUNT(comms); first++) {
        for (size_t second = 0; second < TEST_COUNT(comms); second++) {
            test_describe("communicators %zu and %zu", first, second);
            if (first != second) {
                cross(comms[first], comms[second], construct);
            }
        }
        if (comms[first] != MPI_COMM_WORLD) {
            cross(comms[first], MPI_COMM_WORLD, construct_otherwise);
        }
    }
    MPI_Comm_free(&comms[1]);
    MPI_Comm_free(&comms[2]);
}

static void *construct_in_thread(void *comm)
{
    construct(*(MPI_Comm *)comm);
    start_duplicates(*(MPI_Comm *)comm);
    return NULL;
}

/* Rank 0 has a thread for each communicator. The others take one after the other, and begin with
 * the one that Open MPI likes least. */
static void threads(void)
{
    MPI_Comm comms[] = {MPI_COMM_WORLD, new_intracommunicator(), new_intercommunicator()};
    pthread_t workers[TEST_COUNT(comms)];

    for (int all_have_threads = 0; all_have_threads <= 1; all_have_threads++) {
        const bool has_threads = all_have_threads || test_rank == 0;

        for (size_t i = TEST_COUNT(comms); i-- > 0;) {
            CHECK_EQ(pthread_create(&workers[i], NULL, construct_in_thread, &comms[i]), 0);
            CHECK(has_threads || pthread_join(workers[i], NULL) == 0);
        }
        for (size_t i = 0; has_threads && i < TEST_COUNT(comms); i++) {
            CHECK_EQ(pthread_join(workers[i], NULL), 0);
        }
    }
    MPI_Comm_free(&comms[1]);
    MPI_Comm_free(&comms[2]);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"blocking_collective", blocking_collective},
        {"nonblocking_collectives", nonblocking_collectives},
        {"blocking_constructors", blocking_constructors},
        {"further_duplicates", further_duplicates},
        {"other_communicator", other_communicator},
        {"threads", threads},
    };

    test_set_arguments(argc, argv);
    return test_main(argc, argv, tests,
                     TEST_COUNT(tests) - (test_number_option("threads", 0) != 0 ? 0 : 1));
}
