/* What the calls launch, and what they leave alone. Two ranks. */
#include "config.h"

#include "stream/common.h"

#include <time.h>

/* Needs a GPU that is not shared in turns. The receives come in the reverse order. */
static void one_launch_for_a_wait(void)
{
    static const size_t counts[] = {2, 16, 20, 22, 64, 66, 200, 600};
    lane_t lane = lane_open();
    MPI_Request requests[600];

    if (gpu_takes_turns()) {
        test_skip("the ranks take turns on the GPU");
    }
    for (size_t turn = 0; turn < TEST_COUNT(counts); turn++) {
        const size_t pairs = counts[turn] / 2;
        const size_t size = turn % 2 == 0 ? 5 * KIB : SMALL;
        test_buffer_t out = lane_buffer(0, pairs * size, 0);
        test_buffer_t in = lane_buffer(0, pairs * size, 0);
        const unsigned long long before = test_counter("stream_launches");

        test_describe("%zu requests", counts[turn]);
        lane_capture(&lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
        for (size_t i = 0; i < pairs; i++) {
            const size_t last = pairs - 1 - i;

            CHECK_MPI(MPIX_Irecv_enqueue(in.data + last * size, (int)size, MPI_BYTE, lane.previous,
                                         (int)last, lane.comm, &requests[2 * i]));
            CHECK_MPI(MPIX_Isend_enqueue(out.data + i * size, (int)size, MPI_BYTE, lane.next,
                                         (int)i, lane.comm, &requests[2 * i + 1]));
        }
        CHECK_MPI(MPIX_Waitall_enqueue((int)counts[turn], requests, MPI_STATUSES_IGNORE));

        CUgraphExec graph = lane_instantiate(&lane);

        for (size_t replay = 0; replay < 2; replay++) {
            test_buffer_fill(&out, lane_seed(test_rank, replay), out.size);
            CU(cuGraphLaunch, graph, lane.cuda);
            lane_sync(&lane);
            test_buffer_expect(&in, lane_seed(lane.previous, replay), in.size);
        }
        CHECK_EQ(test_counter("stream_launches") - before, 1);
        CU(cuGraphExecDestroy, graph);
        test_buffer_free(&in);
        test_buffer_free(&out);
    }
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

/* However long a peer takes, a large receive then polls with one block. */
static void helpers_leave(void)
{
    const struct timespec pause = {0, 100000000};
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, 600 * KIB, 0);

    if (test_rank == 0) {
        CHECK_MPI(MPIX_Recv_enqueue(buffer.data, (int)buffer.size, MPI_BYTE, 1, 0, lane.comm,
                                    MPI_STATUS_IGNORE));
        for (int quiet = 0; quiet < 3;) {
            CHECK_EQ(nanosleep(&pause, NULL), 0);
            quiet = FAKE(fakecuda_polling_blocks) == 1 ? quiet + 1 : 0;
        }
        gpu_signal_raise();
    } else {
        test_buffer_fill(&buffer, 1, buffer.size);
        gpu_signal_await();
        CHECK_MPI(MPIX_Send_enqueue(buffer.data, (int)buffer.size, MPI_BYTE, 0, 0, lane.comm));
    }
    lane_sync(&lane);
    test_buffer_expect(&buffer, 1, buffer.size);
    test_buffer_free(&buffer);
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

/* Each graph has a datatype with a table on the GPU, which the program frees at once. */
static void graphs_give_back(void)
{
    enum {
        GRAPHS = 24
    };
    lane_t lane = lane_open();
    test_buffer_t out = lane_buffer(0, 512 * KIB, 0);
    test_buffer_t in = lane_buffer(0, out.size, 0);
    size_t first = 0;

    for (size_t round = 0; round < GRAPHS; round++) {
        MPI_Datatype type = gpu_layout_type(GPU_INDEXED, out.size);
        MPI_Status status;

        test_buffer_fill(&out, lane_seed(test_rank, round), out.size);
        lane_capture(&lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
        CHECK_MPI(MPIX_Sendrecv_enqueue(out.data, 1, type, lane.next, 0, in.data, 1, type,
                                        lane.previous, 0, lane.comm, &status));
        MPI_Type_free(&type);

        CUgraphExec graph = lane_instantiate(&lane);

        CU(cuGraphLaunch, graph, lane.cuda);
        CU(cuGraphExecDestroy, graph);
        lane_sync(&lane);
        gpu_layout_expect(&in, GPU_INDEXED, lane_seed(lane.previous, round));
        gpu_barrier();
        first = round == 3 ? gpu_free_memory() : first;
        gpu_barrier();
    }
    CHECK(gpu_free_memory() + 8 * MIB > first);
    test_buffer_free(&in);
    test_buffer_free(&out);
    lane_close(&lane);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(one_launch_for_a_wait), TEST(one_launch_for_a_small_sum), TEST(no_kernel_polls),
        TEST(memory_comes_back),     TEST(graphs_give_back),           TEST(helpers_leave)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
