/* Collectives between their start and their wait. The ranks are ordered outside MPI, so a start
 * that waits for another rank, or a collective that needs an MPI call to end, hangs these tests.
 * Option: count=N, the elements of a block in the tests that also run across nodes. */
#include "config.h"

#include "coll/draw.h"
#include "support/signals.h"

#include <unistd.h>

enum {
    POLL_US = 300,
    MORE_THAN_IN_FLIGHT = 40,
    PERSISTENT_COUNT = 5,
    MIXED_COUNT = 20
};

static workspace_t *workspaces[MORE_THAN_IN_FLIGHT];

static void create_workspaces(int count)
{
    for (int i = 0; i < count; i++) {
        workspaces[i] = workspace_create();
    }
}

static void free_workspaces(int count)
{
    for (int i = 0; i < count; i++) {
        workspace_free(workspaces[i]);
    }
}

/* The ranks pass between these two one after the other. */
static void await_turn(void)
{
    for (int rank = 0; rank < test_rank; rank++) {
        test_signal_await(rank);
    }
}

static void end_turn(void)
{
    test_signal_raise();
    for (int rank = test_rank + 1; rank < test_ranks; rank++) {
        test_signal_await(rank);
    }
}

static void await_result(const workspace_t *own)
{
    while (!trial_has_result(own)) {
        usleep(POLL_US);
    }
}

static trial_t gpu_trial(MPI_Comm comm, collective_t collective, form_t form)
{
    trial_t trial =
        plain_trial(&shared_random, comm, collective, form, (int)test_number_option("count", MANY));
    trial.in_place = 0 == below(&shared_random, 3);
    if (0 != below(&shared_random, 3)) {
        use_any_gpu_memory(&trial);
    }
    return trial;
}

/* The n-th of the collectives that stay on the GPUs, within a node or across nodes too. */
static collective_t gpu_collective(int n)
{
    static const collective_t across[] = {
        ALLREDUCE, BCAST, REDUCE, ALLGATHER, REDUCE_SCATTER, ALLGATHERV, REDUCE_SCATTER_BLOCK};
    if (0 != test_number_option("count", 0)) {
        return across[(size_t)n % TEST_COUNT(across)];
    }
    n %= COLLECTIVES - 1;
    return (collective_t)(n < ALLTOALLW ? n : n + 1);
}

static void run_unattended(const trial_t *trial, bool synchronizes)
{
    trial_prepare(workspace, trial);
    await_turn();
    CHECK_MPI(trial_launch(workspace));
#if SMIPC_HAVE_CUDA
    if (synchronizes) {
        CU(cuCtxSynchronize);
    }
#else
    (void)synchronizes;
#endif
    end_turn();
    await_result(workspace);
    test_signal_barrier();
    trial_finish(workspace);
}

/* Every other time, each rank waits for its GPU before the next has started. */
static void test_unattended(void)
{
    const int calls = 0 != test_number_option("count", 0) ? 7 : 2 * (COLLECTIVES - 1);
    for (int i = 0; i < calls; i++) {
        const trial_t trial =
            gpu_trial(MPI_COMM_WORLD, gpu_collective(i), i % 2 ? PERSISTENT : NONBLOCKING);
        run_unattended(&trial, 0 == i / 2 % 2);
    }
}

static void test_unattended_on_new_communicator(void)
{
    MPI_Comm comm = split(0, -test_rank, "reversed");
    const trial_t trial = gpu_trial(comm, ALLREDUCE, NONBLOCKING);
    run_unattended(&trial, true);
    MPI_Comm_free(&comm);
}

static void test_long_queue(void)
{
    const int count = 0 != test_number_option("count", 0) ? MIXED_COUNT : MORE_THAN_IN_FLIGHT;
    create_workspaces(count);
    for (int i = 0; i < count; i++) {
        const trial_t trial = gpu_trial(MPI_COMM_WORLD, gpu_collective(i), NONBLOCKING);
        trial_prepare(workspaces[i], &trial);
    }
    await_turn();
    for (int i = 0; i < count; i++) {
        CHECK_MPI(trial_launch(workspaces[i]));
    }
    end_turn();
    for (int i = 0; i < count; i++) {
        await_result(workspaces[i]);
    }
    test_signal_barrier();
    for (int i = 0; i < count; i++) {
        trial_finish(workspaces[test_rank % 2 ? i : count - 1 - i]);
    }
    free_workspaces(count);
}

/* In the later rounds, some have host memory on one rank. */
static void test_persistent_in_any_order(void)
{
    create_workspaces(PERSISTENT_COUNT);
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < PERSISTENT_COUNT; i++) {
            trial_t trial = gpu_trial(MPI_COMM_WORLD,
                                      gpu_collective(0 == round ? 0 : round * PERSISTENT_COUNT + i),
                                      PERSISTENT);
            if (round >= 2 && 0 == i % 2 && i % test_ranks == test_rank) {
                trial.send_memory = trial.receive_memory = TEST_PAGEABLE;
            }
            trial_prepare(workspaces[i], &trial);
        }
        await_turn();
        for (int i = 0; i < PERSISTENT_COUNT; i++) {
            const int place = (i + test_rank) % PERSISTENT_COUNT;
            CHECK_MPI(
                trial_launch(workspaces[test_rank % 2 ? PERSISTENT_COUNT - 1 - place : place]));
        }
        end_turn();
        const trial_t between = gpu_trial(MPI_COMM_WORLD, ALLREDUCE, BLOCKING);
        trial_run(workspace, &between);
        for (int i = 0; i < PERSISTENT_COUNT; i++) {
            trial_finish(workspaces[i]);
        }
    }
    free_workspaces(PERSISTENT_COUNT);
}

/* A call that only Open MPI serves. It numbers those in the order in which it sees them. */
typedef struct {
    MPI_Request request;
    MPI_Comm duplicate;
    int own;
    int neighbours[2];
} bystander_t;

static void start_bystander(bystander_t *bystander, MPI_Comm ring, int number)
{
    *bystander = (bystander_t){.duplicate = MPI_COMM_NULL, .own = -1};
    if (4 == number % 5) {
        MPI_Comm_idup(ring, &bystander->duplicate, &bystander->request);
    } else if (0 == number % 2) {
        MPI_Ibarrier(ring, &bystander->request);
    } else {
        bystander->own = number * test_ranks + test_rank;
        MPI_Ineighbor_allgather(&bystander->own, 1, MPI_INT, bystander->neighbours, 1, MPI_INT,
                                ring, &bystander->request);
    }
}

static void finish_bystander(bystander_t *bystander)
{
    const int first = bystander->own - test_rank;
    MPI_Wait(&bystander->request, MPI_STATUS_IGNORE);
    if (MPI_COMM_NULL != bystander->duplicate) {
        const trial_t trial = gpu_trial(bystander->duplicate, ALLREDUCE, NONBLOCKING);
        trial_run(workspace, &trial);
        MPI_Comm_free(&bystander->duplicate);
    } else if (bystander->own >= 0) {
        CHECK_EQ(bystander->neighbours[0], first + (test_rank + test_ranks - 1) % test_ranks);
        CHECK_EQ(bystander->neighbours[1], first + (test_rank + 1) % test_ranks);
    }
}

/* A rank with device buffers learns only later that another has sent a call to Open MPI. */
static void test_mixed_with_bystanders(void)
{
    const int periodic = true;
    bystander_t bystanders[MIXED_COUNT];
    MPI_Comm ring = MPI_COMM_NULL;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &test_ranks, &periodic, false, &ring);
    create_workspaces(MIXED_COUNT);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < MIXED_COUNT; i++) {
            trial_t trial = i % 4 == 3
                                ? random_trial(&shared_random, ring,
                                               below(&shared_random, COLLECTIVES), NONBLOCKING)
                                : gpu_trial(ring, gpu_collective(i), NONBLOCKING);
            if (below(&shared_random, 2 * test_ranks) == test_rank) {
                trial.send_memory = trial.receive_memory = TEST_PAGEABLE;
            }
            trial_prepare(workspaces[i], &trial);
        }
        await_turn();
        for (int i = 0; i < MIXED_COUNT; i++) {
            CHECK_MPI(trial_launch(workspaces[i]));
            start_bystander(&bystanders[i], ring, i);
        }
        if (0 == round) {
            end_turn();
        } else {
            test_signal_raise(); /* and straight on into blocking calls, ahead of the others */
        }
        int rank_sum = test_rank;
        MPI_Allreduce(MPI_IN_PLACE, &rank_sum, 1, MPI_INT, MPI_SUM, ring);
        CHECK_EQ(rank_sum, test_ranks * (test_ranks - 1) / 2);
        MPI_Barrier(ring);
        for (int i = 0; i < MIXED_COUNT; i++) {
            trial_finish(workspaces[(i + 7 * test_rank) % MIXED_COUNT]);
            finish_bystander(&bystanders[i]);
        }
    }
    for (int rank = test_rank + 1; rank < test_ranks; rank++) {
        test_signal_await(rank);
    }
    free_workspaces(MIXED_COUNT);
    MPI_Comm_free(&ring);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"unattended", test_unattended},
        {"unattended_on_new_communicator", test_unattended_on_new_communicator},
        {"long_queue", test_long_queue},
        {"persistent_in_any_order", test_persistent_in_any_order},
        {"mixed_with_bystanders", test_mixed_with_bystanders},
    };
    return trials_main(argc, argv, tests, TEST_COUNT(tests));
}
