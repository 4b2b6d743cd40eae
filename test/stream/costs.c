/* What the calls launch, and what they leave alone. Two ranks. */
#include "config.h"

#include "stream/common.h"

#include <time.h>

/* Needs a GPU that is not shared in turns. */
static void one_launch_for_a_wait(void)
{
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, 24 * SMALL, 0);
    const unsigned long long before = test_counter("stream_launches");
    MPI_Request requests[24];

    if (gpu_takes_turns()) {
        test_skip("the ranks take turns on the GPU");
    }
    for (size_t i = 0; i < TEST_COUNT(requests); i += 2) {
        CHECK_MPI(MPIX_Irecv_enqueue(buffer.data + i * SMALL, SMALL, MPI_BYTE, lane.previous, 0,
                                     lane.comm, &requests[i]));
        CHECK_MPI(MPIX_Isend_enqueue(buffer.data + (i + 1) * SMALL, SMALL, MPI_BYTE, lane.next, 0,
                                     lane.comm, &requests[i + 1]));
    }
    CHECK_MPI(MPIX_Waitall_enqueue(TEST_COUNT(requests), requests, MPI_STATUSES_IGNORE));
    lane_sync(&lane);
    CHECK_EQ(test_counter("stream_launches") - before, 1);
    lane_close(&lane);
}

/* Likewise. In place, so that a sum which came before a send would show. */
static void one_launch_for_a_small_sum(void)
{
    enum {
        SUMS = 20
    };
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, sizeof(int), 0);
    const unsigned long long before = test_counter("stream_launches");
    int sum = 1 + test_rank;

    if (gpu_takes_turns()) {
        test_skip("the ranks take turns on the GPU");
    }
    test_buffer_write(&buffer, 0, &sum, sizeof(sum));
    for (int i = 0; i < SUMS; i++) {
        CHECK_MPI(
            MPIX_Allreduce_enqueue(MPI_IN_PLACE, buffer.data, 1, MPI_INT, MPI_SUM, lane.comm));
    }
    lane_sync(&lane);
    test_buffer_read(&buffer, 0, &sum, sizeof(sum));
    CHECK_EQ(sum, 3 << (SUMS - 1));
    CHECK_EQ(test_counter("stream_launches") - before, SUMS);
    lane_close(&lane);
}

/* Rank 1 is late, and first sends many messages that rank 0 is not waiting for. */
static void no_kernel_polls(void)
{
    enum {
        UNWANTED = 20
    };
    const struct timespec pause = {0, 5000000};
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, 100 * KIB, 0);

    if (test_rank == 1) {
        test_buffer_fill(&buffer, 1, buffer.size);
    }
    for (int i = 0; i <= UNWANTED; i++) {
        const int tag = test_rank == 0 ? UNWANTED - i : i;
        const int size = tag == UNWANTED ? (int)buffer.size : 0;

        if (test_rank == 0) {
            CHECK_MPI(MPIX_Recv_enqueue(buffer.data, size, MPI_BYTE, 1, tag, lane.comm,
                                        MPI_STATUS_IGNORE));
        } else {
            CHECK_EQ(nanosleep(&pause, NULL), 0);
            CHECK_MPI(MPIX_Send_enqueue(buffer.data, size, MPI_BYTE, 0, tag, lane.comm));
        }
    }
    lane_sync(&lane);
    test_buffer_expect(&buffer, 1, buffer.size);
    CHECK_EQ(FAKE(fakecuda_kernel_pauses), 0);
    lane_close(&lane);
}

static void memory_comes_back(void)
{
    size_t first = 0;

    for (int round = 0; round < 8; round++) {
        lane_t lane = lane_open();

        lane_close(&lane);
        gpu_barrier();
        gpu_barrier();
        first = round == 1 ? gpu_free_memory() : first;
    }
    CHECK(gpu_free_memory() + 110 * MIB > first);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(one_launch_for_a_wait),
                                         TEST(one_launch_for_a_small_sum), TEST(no_kernel_polls),
                                         TEST(memory_comes_back)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
