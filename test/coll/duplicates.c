/* MPI_Comm_idup beside other calls. Each test has the ranks reach the later call at different
 * steps of the duplication, which Open MPI takes in the course of progress. */
#include "config.h"

#include "support/job.h"

#include <pthread.h>
#include <unistd.h>

enum {
    LONGEST_HEAD_START = 24, /* polls, which is enough for a whole duplication */
    POLL_US = 200,
    AT_ONCE = 20,
    KEYVALS = 64, /* more than Open MPI's table of attributes has slots */
    THREADS = 3,
    LATE_US = 20000,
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

static void finish(duplicate_t *duplicate)
{
    MPI_Wait(&duplicate->request, MPI_STATUS_IGNORE);
    test_comm_use_and_free(&duplicate->comm);
}

/* The communicator is new each time, since coll/han splits one at its first blocking call. The
 * messages show constructions that keep asking for the same id until luck parts them. */
static void during_duplication(MPI_Comm (*create)(void), void (*call)(MPI_Comm comm))
{
    for (int head_start = 0; head_start <= LONGEST_HEAD_START; head_start++) {
        const unsigned long long before = test_messages_sent();
        MPI_Comm comm = create();
        duplicate_t duplicate;

        test_describe("a head start of %d polls", head_start);
        start(&duplicate, comm, head_start);
        call(comm);
        finish(&duplicate);
        MPI_Comm_free(&comm);
        CHECK(test_messages_sent() - before < MAX_MESSAGES);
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
    test_comm_use_and_free(&made);
    MPI_Comm_split(comm, test_rank == 1 ? MPI_UNDEFINED : test_rank / 2 % 2, 0, &made);
    if (made != MPI_COMM_NULL) {
        test_comm_use_and_free(&made);
    }
}

/* Open MPI takes the steps of these two by other means. */
static void construct_otherwise(MPI_Comm comm)
{
    MPI_Comm made = test_new_group_communicator(comm, 1, 0);

    test_comm_use_and_free(&made);
    made = test_new_intercommunicator();
    test_comm_use_and_free(&made);
}

/* Only some of the parent's ranks make this call, so it must not count among the duplicates. */
static void construct_after_subgroup(MPI_Comm comm)
{
    MPI_Comm made = test_new_group_communicator(comm, 2, 0);
    duplicate_t duplicate;

    if (made != MPI_COMM_NULL) {
        test_comm_use_and_free(&made);
    }
    start(&duplicate, comm, 0);
    construct(comm);
    finish(&duplicate);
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
    during_duplication(test_new_intracommunicator, reduce);
}

static void nonblocking_collectives(void)
{
    during_duplication(test_new_intracommunicator, start_reductions);
}

static void blocking_constructors(void)
{
    during_duplication(test_new_intracommunicator, construct);
    during_duplication(test_new_intercommunicator, construct);
}

static void subgroups(void)
{
    during_duplication(test_new_intracommunicator, construct_after_subgroup);
}

static void further_duplicates(void)
{
    during_duplication(test_new_intracommunicator, start_duplicates);
    during_duplication(test_new_intercommunicator, start_duplicates);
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
    MPI_Comm comms[] = {MPI_COMM_WORLD, test_new_intracommunicator(), test_new_intercommunicator()};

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

static int refuse_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep)
{
    (void)comm;
    (void)key;
    (void)state;
    (void)value;
    (void)copy;
    *keep = 0;
    return MPI_ERR_OTHER;
}

/* Copy functions run in an order that follows from their keyvals, and each rank uses another. */
static void failed_duplicates(void)
{
    MPI_Comm comm = test_new_intracommunicator();
    int keyvals[KEYVALS];

    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int i = 0; i < KEYVALS; i++) {
        MPI_Comm_create_keyval(refuse_copy, MPI_COMM_NULL_DELETE_FN, &keyvals[i], NULL);
    }
    for (int i = 0; i < KEYVALS; i++) {
        const int keyval = keyvals[(i + test_rank) % KEYVALS];
        duplicate_t pending;
        duplicate_t failed;

        test_describe("keyval %d", i);
        start(&pending, comm, 0);
        MPI_Comm_set_attr(comm, keyval, NULL);
        CHECK(MPI_Comm_dup(comm, &failed.comm) != MPI_SUCCESS);
        CHECK(MPI_Comm_idup(comm, &failed.comm, &failed.request) != MPI_SUCCESS);
        MPI_Comm_delete_attr(comm, keyval);
        construct(comm);
        finish(&pending);
    }
    for (int i = 0; i < KEYVALS; i++) {
        MPI_Comm_free_keyval(&keyvals[i]);
    }
    MPI_Comm_free(&comm);
}

static void *construct_in_thread(void *comm)
{
    construct(*(MPI_Comm *)comm);
    start_duplicates(*(MPI_Comm *)comm);
    return NULL;
}

static void *create_group_in_thread(void *comm)
{
    MPI_Comm made = test_new_group_communicator(*(MPI_Comm *)comm, 1, 0);

    test_comm_use_and_free(&made);
    return NULL;
}

/* The argument is a communicator of this rank's side, and then one of all ranks. */
static void *join_sides_in_thread(void *comms)
{
    const MPI_Comm *pair = comms;
    MPI_Comm made = MPI_COMM_NULL;

    MPI_Intercomm_create(pair[0], 0, pair[1], 1 - test_rank % 2, 0, &made);
    test_comm_use_and_free(&made);
    return NULL;
}

/* Rank 0 has a thread for each argument, and the first has a head start. The other ranks take one
 * after the other, and begin with the last, which Open MPI likes least. */
static void in_threads(void *(*call)(void *), void *const arguments[THREADS])
{
    pthread_t workers[THREADS];

    for (int all_have_threads = 0; all_have_threads <= 1; all_have_threads++) {
        const bool has_threads = all_have_threads || test_rank == 0;

        for (size_t i = 0; i < THREADS; i++) {
            void *argument = arguments[has_threads ? i : THREADS - 1 - i];

            CHECK_EQ(pthread_create(&workers[i], NULL, call, argument), 0);
            CHECK(has_threads || pthread_join(workers[i], NULL) == 0);
            usleep(all_have_threads ? 0 : LATE_US);
        }
        for (size_t i = 0; has_threads && i < THREADS; i++) {
            CHECK_EQ(pthread_join(workers[i], NULL), 0);
        }
    }
}

static void threads(void)
{
    MPI_Comm comms[] = {MPI_COMM_WORLD, test_new_intracommunicator(), test_new_intercommunicator()};

    in_threads(construct_in_thread, (void *[]){&comms[0], &comms[1], &comms[2]});
    MPI_Comm_free(&comms[1]);
    MPI_Comm_free(&comms[2]);
}

/* Open MPI takes the steps of these two by other means than a collective on the parent. */
static void threads_without_duplicates(void)
{
    MPI_Comm pairs[THREADS][2];

    for (size_t i = 0; i < THREADS; i++) {
        MPI_Comm_split(MPI_COMM_WORLD, test_rank % 2, test_rank, &pairs[i][0]);
        pairs[i][1] = test_new_intracommunicator();
    }
    in_threads(create_group_in_thread, (void *[]){&pairs[0][1], &pairs[1][1], &pairs[2][1]});
    in_threads(join_sides_in_thread, (void *[]){pairs[0], pairs[1], pairs[2]});
    for (size_t i = 0; i < THREADS; i++) {
        MPI_Comm_free(&pairs[i][0]);
        MPI_Comm_free(&pairs[i][1]);
    }
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"blocking_collective", blocking_collective},
        {"nonblocking_collectives", nonblocking_collectives},
        {"blocking_constructors", blocking_constructors},
        {"subgroups", subgroups},
        {"further_duplicates", further_duplicates},
        {"other_communicator", other_communicator},
        {"failed_duplicates", failed_duplicates},
        {"threads", threads},
        {"threads_without_duplicates", threads_without_duplicates},
    };

    test_set_arguments(argc, argv);
    return test_main(argc, argv, tests,
                     TEST_COUNT(tests) - (test_number_option("threads", 0) != 0 ? 0 : 2));
}
