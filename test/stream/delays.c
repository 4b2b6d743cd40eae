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

/* Ordinary messages lie there meanwhile: one with the tag of a receive that has ended, and one
 * whose tag has the hash of the awaited one. */
static void late_beside_ordinary_messages(void)
{
    static const int ordinary_tags[] = {1, 2 + 61};
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, SMALL, 0);

    for (int tag = 1; tag <= 2; tag++) {
        if (test_rank == 0) {
            CHECK_MPI(MPIX_Recv_enqueue(buffer.data, SMALL, MPI_BYTE, 1, tag, lane.comm,
                                        MPI_STATUS_IGNORE));
            continue;
        }
        usleep(tag == 1 ? DELAY_US / 20 : DELAY_US);
        test_buffer_fill(&buffer, (uint64_t)tag, SMALL);
        CHECK_MPI(MPIX_Send_enqueue(buffer.data, SMALL, MPI_BYTE, 0, tag, lane.comm));
        lane_sync(&lane);
        for (size_t i = 0; tag == 1 && i < TEST_COUNT(ordinary_tags); i++) {
            CHECK_MPI(MPI_Send(NULL, 0, MPI_BYTE, 0, ordinary_tags[i], lane.comm));
        }
    }
    lane_sync(&lane);
    for (size_t i = 0; test_rank == 0 && i < TEST_COUNT(ordinary_tags); i++) {
        CHECK_MPI(MPI_Recv(NULL, 0, MPI_BYTE, 1, ordinary_tags[i], lane.comm, MPI_STATUS_IGNORE));
    }
    test_buffer_expect(&buffer, 2, SMALL);
    test_buffer_free(&buffer);
    lane_close(&lane);
}

/* Where ranks take turns, the later one moves both messages. Rank 0 is stopped to show that, in
 * round after round until it has been the earlier one and its buffers are mapped. */
static void last_to_arrive_does_all(void)
{
    lane_t lane = lane_open();
    test_buffer_t out = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    test_buffer_t in = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    pid_t first = getpid();

    MPI_Bcast(&first, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int round = 0, was_alone = 0; !was_alone; round++) {
        test_buffer_fill(&out, lane_seed(test_rank, (size_t)round), LARGE);
        if (test_rank == 0) {
            lane_shift(&lane, &out, &in, LARGE, 0);
            usleep(DELAY_US / 10);
            CHECK_EQ(raise(SIGSTOP), 0);
        } else {
            while (!is_stopped(first)) {
                usleep(1000);
            }
            lane_shift(&lane, &out, &in, LARGE, 0);
            usleep(DELAY_US / 5);
            was_alone = CU_TRY(cuStreamQuery, lane.cuda) == CUDA_SUCCESS;
            CHECK_EQ(kill(first, SIGCONT), 0);
        }
        lane_sync(&lane);
        test_buffer_expect(&in, lane_seed(lane.previous, (size_t)round), LARGE);
        MPI_Bcast(&was_alone, 1, MPI_INT, 1, MPI_COMM_WORLD);
    }
    test_buffer_free(&in);
    test_buffer_free(&out);
    lane_close(&lane);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(late_peer), TEST(stopped_amid_replays),
                                         TEST(late_beside_ordinary_messages),
                                         TEST(last_to_arrive_does_all)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
