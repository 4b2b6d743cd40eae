/* A collective that fails must end on every rank, say so wherever the result is wrong, and leave
 * the communicator fit for the next. Option: count=N, the elements of a block. */
#include "config.h"

#include "coll/counts.h"
#include "coll/draw.h"
#include "gpu/common.h"

#include <stdio.h>

enum {
    RULE_SIZE = 64
};

static int block_count(void)
{
    return (int)test_number_option("count", 2 * MANY);
}

static int sum_of(int value)
{
    CHECK_MPI(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    return value;
}

static trial_t draw(collective_t collective, int turn)
{
    trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, collective, (form_t)(turn % FORMS),
                                block_count());
    trial.send_memory = trial.receive_memory = turn % 2 ? TEST_POOL : TEST_DEVICE;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    return trial;
}

static int launch_and_wait(void)
{
    const int error = trial_launch(workspace);
    return MPI_SUCCESS != error ? error : trial_wait(workspace);
}

static void expect_recovery(int turn)
{
    const trial_t trial = draw(ALLREDUCE, turn);
    const counts_t added = counts_of_trial(workspace, &trial);
    CHECK_EQ(added.direct_collectives + added.hierarchical_collectives, 1);
}

/* The last rank's count is too small. */
static void test_mismatched_counts(void)
{
    static const collective_t collectives[] = {
        ALLREDUCE, REDUCE_SCATTER_BLOCK, SCAN, BCAST, ALLGATHER, ALLTOALL};
    for (int turn = 0; turn < 3 * (int)TEST_COUNT(collectives); turn++) {
        trial_t trial = draw(collectives[turn / 3], turn);
        const bool is_short = test_rank == test_ranks - 1;
        trial.root = 0;
        trial.count = is_short ? trial.count / 3 : trial.count;
        trial_prepare(workspace, &trial);
        const int error = launch_and_wait();
        if (is_short || trial.collective >= FIRST_REDUCTION) {
            CHECK_MPI_ERROR(error, MPI_ERR_TRUNCATE);
        }
        trial_expect_margins(workspace);
        trial_abandon(workspace);
        expect_recovery(turn);
    }
}

/* Returns whether any rank has had an error. */
static bool run_failing(const trial_t *trial, const char *rule, int failing_rank)
{
    trial_prepare(workspace, trial);
    FAKE(fakecuda_fail, test_rank == failing_rank ? rule : "");
    const int error = launch_and_wait();
    FAKE(fakecuda_fail, "");
    CHECK_MSG(MPI_SUCCESS != error || trial_has_result(workspace),
              "a wrong result and no error, with %s on rank %d", rule, failing_rank);
    trial_abandon(workspace);
    return 0 != sum_of(MPI_SUCCESS != error);
}

/* Each call fails from the start, and from midway on. Some have a fallback. */
static void test_failing_calls(void)
{
    static const char *const names[] = {"cuIpcGetMemHandle", "cuIpcOpenMemHandle", "cuMemAlloc",
                                        "cuMemHostRegister", "cuLaunchKernel",     "cuMemcpyAsync",
                                        "cuCtxPushCurrent"};
    static const collective_t collectives[] = {ALLREDUCE, ALLGATHER};
    bool has_failed = false;
    for (int turn = 0; turn < 8 * (int)TEST_COUNT(names); turn++) {
        char rule[RULE_SIZE];
        const trial_t trial = draw(collectives[turn / 2 % 2], turn);
        snprintf(rule, sizeof(rule), "%s:%d+", names[turn / 8], turn / 4 % 2 ? 3 : 1);
        has_failed |= run_failing(&trial, rule, below(&shared_random, test_ranks));
        if (7 == turn % 8) {
            expect_recovery(turn);
        }
    }
    CHECK(has_failed);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"failing_calls", test_failing_calls},
        {"mismatched_counts", test_mismatched_counts},
    };
    return trials_main(argc, argv, tests, TEST_COUNT(tests));
}
