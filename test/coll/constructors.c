/* Every constructor of communicators, in a random order and beside pending duplicates.
 *
 * Options: seed=N, steps=N. */
#include "config.h"

#include "support/job.h"

enum {
    PENDING = 6,
    MAX_POLLS = 40
};

static test_random_t shared; /* the same on all ranks */

static int draw(int limit)
{
    return (int)test_random_below(&shared, (uint64_t)limit);
}

static int rank_in(MPI_Comm comm)
{
    int rank = 0;

    MPI_Comm_rank(comm, &rank);
    return rank;
}

/* The ranks from a random one on, in steps of one or two. */
static MPI_Group some_of(MPI_Comm comm)
{
    const int first = draw(2);
    const int stride = 1 + draw(2);
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group some = MPI_GROUP_NULL;
    int size = 0;

    MPI_Comm_size(comm, &size);
    MPI_Comm_group(comm, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{first, size - 1, stride}}, &some);
    MPI_Group_free(&all);
    return some;
}

static void duplicate(MPI_Comm parent, MPI_Comm *made)
{
    MPI_Comm_dup(parent, made);
}

/* On an intercommunicator, a colour may be missing on the other side. */
static void split(MPI_Comm parent, MPI_Comm *made)
{
    const int colours = 1 + draw(3);
    const int colour = test_rank == draw(2 * test_ranks) ? MPI_UNDEFINED : test_rank % colours;

    MPI_Comm_split(parent, colour, -test_rank, made);
}

static void create(MPI_Comm parent, MPI_Comm *made)
{
    MPI_Group group = some_of(parent);

    MPI_Comm_create(parent, group, made);
    MPI_Group_free(&group);
}

static void merge(MPI_Comm parent, MPI_Comm *made)
{
    MPI_Intercomm_merge(parent, test_rank % 2, made);
}

static void create_group(MPI_Comm parent, MPI_Comm *made)
{
    MPI_Group group = some_of(parent);
    int rank = MPI_UNDEFINED;

    MPI_Group_rank(group, &rank);
    if (rank != MPI_UNDEFINED) {
        MPI_Comm_create_group(parent, group, 0, made);
    }
    MPI_Group_free(&group);
}

static void split_by_node(MPI_Comm parent, MPI_Comm *made)
{
    MPI_Comm_split_type(parent, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, made);
}

static void make_ring(MPI_Comm parent, MPI_Comm *made)
{
    MPI_Cart_create(parent, 1, (int[]){1 + draw(test_ranks)}, (int[]){1}, 0, made);
}

static void make_graph(MPI_Comm parent, MPI_Comm *made)
{
    const int own = rank_in(parent);
    const int next = (own + 1) % test_ranks;
    const int one = 1;

    MPI_Dist_graph_create(parent, 1, &own, &one, &next, &one, MPI_INFO_NULL, 0, made);
}

static void join_sides(MPI_Comm parent, MPI_Comm *made)
{
    const int parity = rank_in(parent) % 2;
    MPI_Comm side = MPI_COMM_NULL;

    MPI_Comm_split(parent, parity, 0, &side);
    MPI_Intercomm_create(side, 0, parent, 1 - parity, 0, made);
    MPI_Comm_free(&side);
}

static void construct(MPI_Comm parent)
{
    typedef void constructor_t(MPI_Comm parent, MPI_Comm * made);
    static constructor_t *const on_inter[] = {duplicate, split, create, merge};
    static constructor_t *const on_intra[] = {duplicate,     split,     create,     create_group,
                                              split_by_node, make_ring, make_graph, join_sides};
    MPI_Comm made = MPI_COMM_NULL;
    int is_inter = 0;

    MPI_Comm_test_inter(parent, &is_inter);
    (is_inter ? on_inter[draw(TEST_COUNT(on_inter))] : on_intra[draw(TEST_COUNT(on_intra))])(parent,
                                                                                             &made);
    if (made != MPI_COMM_NULL) {
        test_comm_use_and_free(&made);
    }
}

static void finish(MPI_Request *request, MPI_Comm *comm)
{
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (*comm != MPI_COMM_NULL) {
        test_comm_use_and_free(comm);
    }
}

/* Each rank polls for a time of its own, so the duplications are at different steps on each. */
static void random_order(void)
{
    const uint64_t seed = (uint64_t)test_number_option("seed", 1);
    const int steps = (int)test_number_option("steps", 400);
    test_random_t own = {seed * 64 + (uint64_t)test_rank + 1};
    MPI_Comm parents[] = {MPI_COMM_WORLD, test_new_intracommunicator(),
                          test_new_intercommunicator()};
    MPI_Request requests[PENDING];
    MPI_Comm pending[PENDING];

    shared = (test_random_t){seed};
    for (int i = 0; i < PENDING; i++) {
        requests[i] = MPI_REQUEST_NULL;
        pending[i] = MPI_COMM_NULL;
    }
    for (int step = 0; step < steps; step++) {
        MPI_Comm parent = parents[draw(TEST_COUNT(parents))];
        const int slot = draw(PENDING);
        int is_done = 0;

        test_describe("step %d", step);
        if (draw(2) == 0) {
            construct(parent);
            continue;
        }
        finish(&requests[slot], &pending[slot]);
        MPI_Comm_idup(parent, &pending[slot], &requests[slot]);
        for (size_t polls = test_random_size(&own, MAX_POLLS); polls > 0; polls--) {
            MPI_Test(&requests[slot], &is_done, MPI_STATUS_IGNORE);
        }
    }
    for (int i = 0; i < PENDING; i++) {
        finish(&requests[i], &pending[i]);
    }
    MPI_Comm_free(&parents[1]);
    MPI_Comm_free(&parents[2]);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {{"random_order", random_order}};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
