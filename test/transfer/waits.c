/* Which calls give up the CPU, and that a barrier holds. */
#include "config.h"

#include "support/job.h"

#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local unsigned long yields;
static _Thread_local const char *mark_of_yield; /* a folder that the next yield makes, or NULL */

/* Takes the place of the C library's, for the plugin too. */
int sched_yield(void)
{
    yields++;
    if (mark_of_yield != NULL) {
        CHECK_EQ(mkdir(mark_of_yield, S_IRWXU), 0);
        mark_of_yield = NULL;
    }
    return (int)syscall(SYS_sched_yield);
}

/* For a job that yields as soon as it may, and in which Open MPI itself never does. */
static void only_blocking_calls_yield(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    int flag = 0;
    int index = 0;

    if (test_rank != 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        usleep(100000);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        return;
    }
    MPI_Irecv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    yields = 0;
    for (int i = 0; i < 100; i++) {
        MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        MPI_Testall(1, &request, &flag, MPI_STATUSES_IGNORE);
        MPI_Testany(1, &request, &index, &flag, MPI_STATUS_IGNORE);
        MPI_Testsome(1, &request, &flag, &index, MPI_STATUSES_IGNORE);
        MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
        MPI_Iprobe(1, 1, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
        MPI_Improbe(1, 1, MPI_COMM_WORLD, &flag, &message, MPI_STATUS_IGNORE);
    }
    CHECK_EQ(yields, 0);
    MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(yields > 0);
}

/* For a job that yields after a few idle polls. Rank 0 enters each barrier only once rank 1 has
 * yielded in it, and so polls just once. */
static void short_waits_do_not_add_up(void)
{
    cpu_set_t cpus;

    CHECK_EQ(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
    if (CPU_COUNT(&cpus) < test_ranks) {
        test_skip("ranks that share a CPU yield at once");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    yields = 0;
    for (int round = 0; round < 20; round++) {
        char mark[32];

        snprintf(mark, sizeof(mark), "yield-%d", round);
        while (test_rank == 0 && access(mark, F_OK) != 0) {
            usleep(100);
        }
        mark_of_yield = test_rank == 1 ? mark : NULL;
        MPI_Barrier(MPI_COMM_WORLD);
    }
    CHECK(test_rank != 0 || yields == 0);
}

/* Each rank is late in turn, and leaves a mark outside MPI before it enters. */
static void nobody_leaves_a_barrier_early(void)
{
    for (int round = 0; round < 4 * test_ranks; round++) {
        char mark[32];
        int sum = 1;

        snprintf(mark, sizeof(mark), "mark-%d", round);
        if (round % test_ranks == test_rank) {
            usleep(2000);
            CHECK_EQ(mkdir(mark, S_IRWXU), 0);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_EQ(access(mark, F_OK), 0);
        /* In these a rank can run ahead of the others. */
        for (int i = 0; i < round % 3; i++) {
            MPI_Bcast(&sum, 1, MPI_INT, round % test_ranks, MPI_COMM_WORLD);
        }
    }
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"only_blocking_calls_yield", only_blocking_calls_yield},
        {"short_waits_do_not_add_up", short_waits_do_not_add_up},
        {"nobody_leaves_a_barrier_early", nobody_leaves_a_barrier_early},
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
