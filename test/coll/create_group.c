/* MPI_Comm_create_group must take nothing over from the parent, and leave its messages alone. */
#include "config.h"

#include "support/job.h"

#include <pthread.h>
#include <unistd.h>

enum {
    THREADS = 3,
    ROUNDS = 20,
    LATE_US = 20000,
    MAX_MESSAGES = 5000 /* of a rank, for one construction in each thread */
};

static int tag_bound(MPI_Comm comm)
{
    const int *bound = NULL;
    int is_set = 0;

    MPI_Comm_get_attr(comm, MPI_TAG_UB, (void *)&bound, &is_set);
    CHECK(is_set);
    return *bound;
}

static void create_and_use(MPI_Comm parent, int stride, int tag)
{
    MPI_Comm made = test_new_group_communicator(parent, stride, tag);

    if (made != MPI_COMM_NULL) {
        test_comm_use_and_free(&made);
    }
}

static int count_copy(MPI_Comm comm, int key, void *copies, void *value, void *copy, int *keep)
{
    ++*(int *)copies;
    return MPI_COMM_DUP_FN(comm, key, NULL, value, copy, keep);
}

static void inherits_only_error_handler(void)
{
    MPI_Comm ring = MPI_COMM_NULL;
    int keyval = MPI_KEYVAL_INVALID;
    int copies = 0;

    MPI_Cart_create(MPI_COMM_WORLD, 1, &test_ranks, &(int){1}, 0, &ring);
    MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN);
    MPI_Comm_create_keyval(count_copy, MPI_COMM_NULL_DELETE_FN, &keyval, &copies);
    MPI_Comm_set_attr(ring, keyval, NULL);
    for (int stride = 1; stride <= 2 && test_rank % stride == 0; stride++) {
        MPI_Comm made = test_new_group_communicator(ring, stride, 0);
        MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
        void *value = NULL;
        int is_set = 0;
        int topology = MPI_CART;

        MPI_Comm_get_attr(made, keyval, (void *)&value, &is_set);
        CHECK(!is_set);
        CHECK_EQ(copies, 0);
        MPI_Topo_test(made, &topology);
        CHECK_EQ(topology, MPI_UNDEFINED);
        MPI_Comm_get_errhandler(made, &handler);
        CHECK(handler == MPI_ERRORS_RETURN);
        MPI_Errhandler_free(&handler);
        test_comm_use_and_free(&made);
    }
    MPI_Comm_free(&ring);
    MPI_Comm_free_keyval(&keyval);
}

/* Libraries ask the communicator that they are given. */
static void has_tag_bound(void)
{
    MPI_Comm made = test_new_group_communicator(MPI_COMM_WORLD, 1, 0);

    CHECK_EQ(tag_bound(made), tag_bound(MPI_COMM_WORLD));
    MPI_Comm_free(&made);
}

/* Each rank has a message from one neighbour waiting, and later a receive that takes any. */
static void pending_messages(void)
{
    const int tags[] = {0, 1, 1 << 24, tag_bound(MPI_COMM_WORLD)};
    const int next = (test_rank + 1) % test_ranks;
    const int previous = (test_rank + test_ranks - 1) % test_ranks;

    for (size_t i = 0; i < TEST_COUNT(tags); i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        int received = -1;

        test_describe("tag %d", tags[i]);
        MPI_Isend(&test_rank, 1, MPI_INT, next, tags[i], MPI_COMM_WORLD, &request);
        create_and_use(MPI_COMM_WORLD, 1, tags[i]);
        MPI_Recv(&received, 1, MPI_INT, previous, tags[i], MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(received, previous);

        MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
        create_and_use(MPI_COMM_WORLD, 2, tags[i]);
        MPI_Send(&next, 1, MPI_INT, next, tags[i], MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(received, test_rank);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

/* Rank 0 waits for the others in the call. They come only once a duplicate is done, for which they
 * need rank 0 to have made progress meanwhile. */
static void late_ranks(void)
{
    MPI_Comm other = test_new_intracommunicator();
    MPI_Comm duplicate = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;

    usleep(test_rank == 0 ? 0 : LATE_US);
    MPI_Comm_idup(other, &duplicate, &request);
    if (test_rank != 0) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    create_and_use(MPI_COMM_WORLD, 1, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    test_comm_use_and_free(&duplicate);
    MPI_Comm_free(&other);
}

typedef struct {
    MPI_Comm parent;
    int tag;
} call_t;

static void *create_in_thread(void *argument)
{
    const call_t *call = argument;

    create_and_use(call->parent, 1, call->tag);
    return NULL;
}

/* Each rank starts its threads in another order. The messages show constructions that keep asking
 * for the same id until luck parts them. */
static void at_once(call_t calls[THREADS])
{
    for (int round = 0; round < ROUNDS; round++) {
        const unsigned long long before = test_messages_sent();
        pthread_t workers[THREADS];

        for (int i = 0; i < THREADS; i++) {
            call_t *call = &calls[(i + round + test_rank) % THREADS];

            CHECK_EQ(pthread_create(&workers[i], NULL, create_in_thread, call), 0);
        }
        for (int i = 0; i < THREADS; i++) {
            CHECK_EQ(pthread_join(workers[i], NULL), 0);
        }
        CHECK(test_messages_sent() - before < MAX_MESSAGES);
    }
}

static void threads(void)
{
    MPI_Comm others[] = {test_new_intracommunicator(), test_new_intracommunicator()};

    at_once((call_t[]){{MPI_COMM_WORLD, 0}, {MPI_COMM_WORLD, 1 << 24}, {MPI_COMM_WORLD, 1 << 30}});
    at_once((call_t[]){{MPI_COMM_WORLD, 0}, {others[0], 0}, {others[1], 0}});
    MPI_Comm_free(&others[0]);
    MPI_Comm_free(&others[1]);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"inherits_only_error_handler", inherits_only_error_handler},
        {"has_tag_bound", has_tag_bound},
        {"pending_messages", pending_messages},
        {"late_ranks", late_ranks},
        {"threads", threads},
    };

    test_set_arguments(argc, argv);
    return test_main(argc, argv, tests,
                     TEST_COUNT(tests) - (test_number_option("threads", 0) != 0 ? 0 : 1));
}
