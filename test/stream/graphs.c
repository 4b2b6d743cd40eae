/* Enqueued calls in graphs. */
#include "config.h"

#include "stream/common.h"

#include <stdlib.h>

/* Each mode's capture is its communicator's first use, and its replays alternate with plain calls
 * of the same tag. The datatype is gone before the first. */
static void replays_among_plain_calls(void)
{
    for (size_t round = 0; round < 6; round++) {
        const size_t size = round % 2 == 0 ? SMALL : 400 * KIB;
        lane_t lane = lane_open();
        test_buffer_t out = lane_buffer(round, size, 0);
        test_buffer_t in = lane_buffer(round / 2, size, 0);
        test_buffer_t sparse = lane_buffer(round, size, 0);
        MPI_Datatype type = gpu_layout_type(GPU_INDEXED, size);
        MPI_Request request = MPI_REQUEST_NULL;

        lane_capture(&lane, (CUstreamCaptureMode)(round / 2));
        CHECK_MPI(MPIX_Isend_enqueue(out.data, 1, type, lane.next, 1, lane.comm, &request));
        lane_shift(&lane, &out, &in, size, 0);
        CHECK_MPI(MPIX_Recv_enqueue(sparse.data, 1, type, lane.previous, 1, lane.comm,
                                    MPI_STATUS_IGNORE));
        CHECK_MPI(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE));
        MPI_Type_free(&type);

        CUgraphExec graph = lane_instantiate(&lane);

        lane_sync(&lane);
        test_buffer_expect(&in, 0, 0);
        for (size_t turn = 0; turn < 6; turn++) {
            test_describe("round %zu, turn %zu", round, turn);
            test_buffer_fill(&out, lane_seed(test_rank, turn), size);
            test_note_handover();
            if (turn % 3 == 2) {
                lane_shift(&lane, &out, &in, size, 0);
            } else {
                CU(cuGraphLaunch, graph, lane.cuda);
            }
            lane_sync(&lane);
            test_buffer_expect(&in, lane_seed(lane.previous, turn), size);
            gpu_layout_expect(&sparse, GPU_INDEXED,
                              lane_seed(lane.previous, turn % 3 == 2 ? turn - 1 : turn));
        }
        CU(cuGraphExecDestroy, graph);
        test_buffer_free(&sparse);
        test_buffer_free(&in);
        test_buffer_free(&out);
        lane_close(&lane);
    }
}

static void enqueue_step(const lane_t *lane, const test_buffer_t *value,
                         const test_buffer_t *passed)
{
    lane_shift(lane, value, passed, value->size, 0);
    CHECK_MPI(
        MPIX_Allreduce_enqueue(passed->data, value->data, 1, MPI_UINT64_T, MPI_SUM, lane->comm));
}

/* Nothing synchronizes. Each step multiplies a number by the count of ranks, which should be odd,
 * and only the even ranks use a graph. */
static void many_replays(void)
{
    const size_t steps = test_number_option("steps", 100);
    lane_t lane = lane_open();
    test_buffer_t value = lane_buffer(0, sizeof(uint64_t), 0);
    test_buffer_t passed = lane_buffer(1, sizeof(uint64_t), 0);
    uint64_t expected = 1;
    uint64_t result = 0;

    test_buffer_write(&value, 0, &expected, sizeof(expected));
    lane_capture(&lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    enqueue_step(&lane, &value, &passed);

    CUgraphExec graph = lane_instantiate(&lane);

    for (size_t step = 0; step < steps; step++) {
        if (test_rank % 2 == 0 && step % 7 != 0) {
            CU(cuGraphLaunch, graph, lane.cuda);
        } else {
            enqueue_step(&lane, &value, &passed);
        }
        expected *= (uint64_t)test_ranks;
    }
    lane_sync(&lane);
    test_buffer_read(&value, 0, &result, sizeof(result));
    CHECK(expected != 0);
    CHECK_EQ(result, expected);
    CU(cuGraphExecDestroy, graph);
    test_buffer_free(&passed);
    test_buffer_free(&value);
    lane_close(&lane);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(replays_among_plain_calls), TEST(many_replays)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
