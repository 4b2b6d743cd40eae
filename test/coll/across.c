/* Collectives on a communicator that spans nodes. */
#include "config.h"

#include "coll/counts.h"
#include "coll/draw.h"

enum {
    ACROSS = 262144 / sizeof(int), /* coll_smipc_across_size, in elements */
    CONTROL_BYTES = 4096
};

static const collective_t hierarchical[] = {
    ALLREDUCE, REDUCE, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK, BCAST, ALLGATHER, ALLGATHERV};

static counts_t run_hierarchical(const trial_t *trial)
{
    const counts_t added = counts_of_trial(workspace, trial);
    CHECK_EQ(added.hierarchical_collectives, 1);
    CHECK_EQ(added.staged_collectives, 0);
    return added;
}

/* In the second communicator, the ranks of a node do not follow each other. */
static void test_every_call(void)
{
    MPI_Comm shuffled = split(0, (test_rank * 2 + test_rank / 2 + 2) % test_ranks, "shuffled");
    for (size_t i = 0; i < FORMS * TEST_COUNT(hierarchical); i++) {
        const collective_t collective = hierarchical[i / FORMS];
        /* A v form draws between none and all of its count for each rank. */
        trial_t trial =
            plain_trial(&shared_random, i % 2 ? shuffled : MPI_COMM_WORLD, collective,
                        (form_t)(i % FORMS), (ALLGATHERV == collective ? 4 : 1) * ACROSS + (int)i);
        trial.in_place = 0 == below(&shared_random, 2);
        trial.offset = sizeof(int) * (size_t)own_choice(&trial, 2, 4);
        if (0 != below(&shared_random, 3)) {
            use_any_gpu_memory(&trial);
        }
        run_hierarchical(&trial);
    }
    MPI_Comm_free(&shuffled);
}

/* The ranks of the node without host memory must learn of it too. */
static void test_fallbacks(void)
{
    for (size_t i = 0; i < TEST_COUNT(hierarchical); i++) {
        trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, hierarchical[i],
                                    (form_t)(i % FORMS), ACROSS);
        if ((int)i % test_ranks == test_rank) {
            trial.send_memory = trial.receive_memory = TEST_PAGEABLE;
        }
        trial_run(workspace, &trial);

        trial = plain_trial(&shared_random, MPI_COMM_WORLD, hierarchical[i],
                            (form_t)((i + 1) % FORMS), ACROSS / 2);
        use_triples(&trial, &shared_random);
        trial_run(workspace, &trial);
    }
    const trial_t small =
        plain_trial(&shared_random, MPI_COMM_WORLD, ALLREDUCE, BLOCKING, ACROSS - 1);
    const counts_t added = counts_of_trial(workspace, &small);
    CHECK_EQ(added.hierarchical_collectives, 0);
    CHECK_EQ(added.staged_collectives, 1);
}

static unsigned long long sum_over(MPI_Comm comm, unsigned long long value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, comm);
    return value;
}

/* A message counts at both ends. Each of N nodes sends and receives 2 (N - 1) / N of an allreduce,
 * and receives once each byte of a broadcast or an allgather that it lacks. */
static void test_bytes(void)
{
    const int count = 4 * ACROSS + 3;
    const struct {
        collective_t collective;
        int blocks;
    } calls[] = {{ALLREDUCE, 2}, {BCAST, 1}, {ALLGATHER, test_ranks}};
    MPI_Comm node = MPI_COMM_NULL;
    int place = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &place);
    const unsigned long long nodes = sum_over(MPI_COMM_WORLD, 0 == place);
    for (size_t i = 0; i < FORMS * TEST_COUNT(calls); i++) {
        trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, calls[i / FORMS].collective,
                                    (form_t)(i % FORMS), count);
        use_any_gpu_memory(&trial);
        const unsigned long long least =
            2 * (nodes - 1) * sizeof(int) * count * (size_t)calls[i / FORMS].blocks;
        const unsigned long long own = run_hierarchical(&trial).ucx_bytes;
        const unsigned long long total = sum_over(MPI_COMM_WORLD, own);
        const unsigned long long on_node = sum_over(node, own);
        CHECK_MSG(total >= least && total <= least + CONTROL_BYTES, "ucx_bytes are %llu, not %llu",
                  total, least);
        CHECK_MSG(ALLREDUCE != trial.collective || on_node <= least / nodes * 101 / 100,
                  "this node has %llu of the %llu ucx_bytes", on_node, total);
    }
    MPI_Comm_free(&node);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"every_call", test_every_call},
        {"fallbacks", test_fallbacks},
        {"bytes", test_bytes},
    };
    return trials_main(argc, argv, tests, TEST_COUNT(tests));
}
