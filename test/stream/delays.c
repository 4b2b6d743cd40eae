/* Peers that are late, and ranks that are stopped. Errors are fatal. The cases set every time in
 * the tuning that concerns a wait below DELAY_US. */
#include "config.h"

#include "stream/common.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    DELAY_US = 400000,
    STEPS = 40,
    RANKS_MAX = 8
};

/* Rank 1 stays away until the case has seen rank 0's warning, and made this file. */
static void late_peer(void)
{
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, MIB, 0);

    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_ARE_FATAL);
    if (test_rank == 1) {
        test_buffer_fill(&buffer, 1, MIB);
        while (access("warned", F_OK) != 0) {
            usleep(1000);
        }
        MPIX_Send_enqueue(buffer.data, MIB, MPI_BYTE, 0, 0, lane.comm);
    } else {
        MPIX_Recv_enqueue(buffer.data, MIB, MPI_BYTE, 1, 0, lane.comm, MPI_STATUS_IGNORE);
    }
    lane_sync(&lane);
    test_buffer_expect(&buffer, 1, MIB);
    test_buffer_free(&buffer);
    lane_close(&lane);
}

static bool is_stopped(pid_t process)
{
    char text[PATH_MAX];

    snprintf(text, sizeof(text), "/proc/%d/stat", (int)process);

    FILE *file = fopen(text, "re");

    CHECK(file != NULL && fgets(text, sizeof(text), file) != NULL);
    CHECK_EQ(fclose(file), 0);
    return strstr(text, ") T ") != NULL;
}

/* The ranks from 1 on stop amid their replays, which wait for those of rank 0. That one wakes them,
 * with its own stream waiting for theirs. Each step multiplies a number by the count of ranks. */
static void stopped_amid_replays(void)
{
    const pid_t self = getpid();
    pid_t processes[RANKS_MAX];
    lane_t lane = lane_open();
    test_buffer_t value = lane_buffer(0, sizeof(uint64_t), 0);
    uint64_t expected = 1;
    uint64_t result = 0;

    CHECK(test_ranks <= RANKS_MAX);
    MPI_Allgather(&self, 1, MPI_INT, processes, 1, MPI_INT, MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_ARE_FATAL);
    test_buffer_write(&value, 0, &expected, sizeof(expected));
    lane_capture(&lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, value.data, 1, MPI_UINT64_T, MPI_SUM, lane.comm);

    CUgraphExec graph = lane_instantiate(&lane);

    for (int step = 0; step < STEPS; step++) {
        for (int rank = 1; test_rank == 0 && step == STEPS / 2 && rank < test_ranks; rank++) {
            while (!is_stopped(processes[rank])) {
                usleep(1000);
            }
        }
        CU(cuGraphLaunch, graph, lane.cuda);
        expected *= (uint64_t)test_ranks;
    }
    usleep(test_rank == 0 ? DELAY_US : DELAY_US / 4);
    CHECK(test_rank == 0 || raise(SIGSTOP) == 0);
    for (int rank = 1; test_rank == 0 && rank < test_ranks; rank++) {
        CHECK_EQ(kill(processes[rank], SIGCONT), 0);
    }
    lane_sync(&lane);
    test_buffer_read(&value, 0, &result, sizeof(result));
    CHECK_EQ(result, expected);
    CU(cuGraphExecDestroy, graph);
    test_buffer_free(&value);
    lane_close(&lane);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(late_peer), TEST(stopped_amid_replays)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
