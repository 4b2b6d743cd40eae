/* Calls that are refused, and streams that fail. Two ranks; each test needs a job of its own. */
#include "config.h"

#include "stream/common.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void combine(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in;
    (void)inout;
    (void)count;
    (void)type;
    FAIL("a refused operator was called");
}

static void refuse_objects(void)
{
    MPIX_Stream stream = MPIX_STREAM_NULL;
    MPI_Comm plain = MPI_COMM_NULL;
    MPI_Info info = MPI_INFO_NULL;

    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "hipStream_t");
    CHECK_MPI_ERROR(MPIX_Stream_create(info, &stream), MPI_ERR_INFO_VALUE);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPI_Info_set(info, "value", "0x1");
    CHECK_MPI_ERROR(MPIX_Stream_create(info, &stream), MPI_ERR_INFO_VALUE);
    CHECK_MPI_ERROR(MPIX_Info_set_hex(info, "value", &info, -1), MPI_ERR_INFO_VALUE);
    CHECK_MPI_ERROR(MPIX_Stream_free(&stream), MPI_ERR_ARG);
    MPI_Info_free(&info);

    /* As in MPICH, a stream need not be a GPU's. */
    CHECK_MPI(MPIX_Stream_create(MPI_INFO_NULL, &stream));
    CHECK_MPI(MPIX_Stream_comm_create(MPI_COMM_WORLD, test_rank == 0 ? stream : MPIX_STREAM_NULL,
                                      &plain));
    CHECK_MPI(MPI_Barrier(plain));
    CHECK_MPI_ERROR(MPIX_Send_enqueue(NULL, 0, MPI_BYTE, 0, 0, plain), MPI_ERR_COMM);
    CHECK_MPI_ERROR(MPIX_Send_enqueue(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_MPI(MPI_Comm_free(&plain));
    CHECK_MPI(MPIX_Stream_free(&stream));
}

static void refuse_arguments(MPI_Comm comm, uint8_t *data)
{
    MPI_Op own = MPI_OP_NULL;

    CHECK_MPI_ERROR(MPIX_Send_enqueue(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm), MPI_ERR_RANK);
    CHECK_MPI_ERROR(MPIX_Send_enqueue(data, 1, MPI_INT, 0, MPI_ANY_TAG, comm), MPI_ERR_TAG);
    CHECK_MPI_ERROR(MPIX_Send_enqueue(data, 1, MPI_INT, test_ranks, 0, comm), MPI_ERR_RANK);
    CHECK_MPI_ERROR(MPIX_Send_enqueue(data, 1, MPI_INT, 0, -2, comm), MPI_ERR_TAG);
    CHECK_MPI_ERROR(MPIX_Send_enqueue(data, -1, MPI_INT, 0, 0, comm), MPI_ERR_COUNT);
    CHECK_MPI_ERROR(MPIX_Send_enqueue(data, 1, MPI_DATATYPE_NULL, 0, 0, comm), MPI_ERR_TYPE);
    CHECK_MPI_ERROR(MPIX_Send_enqueue(NULL, 1, MPI_INT, 0, 0, comm), MPI_ERR_BUFFER);
    CHECK_MPI_ERROR(MPIX_Send_enqueue(data, 1 << 30, MPI_DOUBLE, 0, 0, comm), MPI_ERR_BUFFER);
    CHECK_MPI_ERROR(MPIX_Bcast_enqueue(data, 1, MPI_INT, -1, comm), MPI_ERR_ROOT);
    CHECK_MPI_ERROR(MPIX_Allgather_enqueue(data, 2, MPI_INT, data + 8, 1, MPI_INT, comm),
                    MPI_ERR_COUNT);
    CHECK_MPI_ERROR(MPIX_Allreduce_enqueue(MPI_IN_PLACE, data, 1, MPI_FLOAT, MPI_BAND, comm),
                    MPI_ERR_OP);
    CHECK_MPI_ERROR(MPIX_Allreduce_enqueue(MPI_IN_PLACE, data, 1, MPI_LONG_DOUBLE, MPI_SUM, comm),
                    MPI_ERR_OP);
    MPI_Op_create(combine, 1, &own);
    CHECK_MPI_ERROR(MPIX_Allreduce_enqueue(MPI_IN_PLACE, data, 1, MPI_INT, own, comm), MPI_ERR_OP);
    MPI_Op_free(&own);
}

/* Each rank is refused by itself, so it names itself as the root unless the other rank matters. */
static void refuse_collectives(MPI_Comm comm, uint8_t *data)
{
    const int ones[] = {1, 1};
    const int negative[] = {1, -1};
    const int places[] = {0, 1};
    const MPI_Datatype types[] = {MPI_INT, MPI_DATATYPE_NULL};
    uint8_t *other = data + SMALL / 2;
    const int root = test_rank;

    CHECK_MPI_ERROR(MPIX_Barrier_enqueue(MPI_COMM_WORLD), MPI_ERR_COMM);
    CHECK_MPI_ERROR(MPIX_Gather_enqueue(data, 1, MPI_INT, other, 1, MPI_INT, 2, comm),
                    MPI_ERR_ROOT);
    CHECK_MPI_ERROR(MPIX_Gather_enqueue(data, 0, MPI_INT, other, 1, MPI_INT, root, comm),
                    MPI_ERR_COUNT);
    CHECK_MPI_ERROR(
        MPIX_Gather_enqueue(MPI_IN_PLACE, 1, MPI_INT, other, 1, MPI_INT, 1 - root, comm),
        MPI_ERR_BUFFER);
    CHECK_MPI_ERROR(MPIX_Gatherv_enqueue(data, 1, MPI_INT, other, ones, NULL, MPI_INT, root, comm),
                    MPI_ERR_ARG);
    CHECK_MPI_ERROR(
        MPIX_Scatterv_enqueue(MPI_IN_PLACE, ones, places, MPI_INT, other, 1, MPI_INT, root, comm),
        MPI_ERR_BUFFER);
    CHECK_MPI_ERROR(
        MPIX_Allgatherv_enqueue(data, 1, MPI_INT, other, negative, places, MPI_INT, comm),
        MPI_ERR_COUNT);
    CHECK_MPI_ERROR(
        MPIX_Alltoallw_enqueue(data, ones, places, types, other, ones, places, types, comm),
        MPI_ERR_TYPE);
    CHECK_MPI_ERROR(MPIX_Alltoall_enqueue(MPI_IN_PLACE, 0, MPI_INT, data, 1 << 30, MPI_INT, comm),
                    MPI_ERR_BUFFER);
    CHECK_MPI_ERROR(MPIX_Neighbor_alltoall_enqueue(data, 1, MPI_INT, other, 1, MPI_INT, comm),
                    MPI_ERR_TOPOLOGY);
    CHECK_MPI_ERROR(MPIX_Reduce_enqueue(data, other, 1, MPI_INT, MPI_SUM, -1, comm), MPI_ERR_ROOT);
    CHECK_MPI_ERROR(MPIX_Reduce_enqueue(MPI_IN_PLACE, other, 1, MPI_INT, MPI_SUM, 1 - root, comm),
                    MPI_ERR_BUFFER);
    CHECK_MPI_ERROR(MPIX_Reduce_scatter_enqueue(data, other, NULL, MPI_INT, MPI_SUM, comm),
                    MPI_ERR_COUNT);
    CHECK_MPI_ERROR(MPIX_Reduce_scatter_enqueue(data, other, negative, MPI_INT, MPI_SUM, comm),
                    MPI_ERR_COUNT);
    CHECK_MPI_ERROR(MPIX_Reduce_scatter_block_enqueue(data, other, 1, MPI_INT, MPI_OP_NULL, comm),
                    MPI_ERR_OP);
}

static void refuse_mixed_blocks(const lane_t *lane, uint8_t *data)
{
    static int on_host;
    const int ones[] = {1, 1};
    const MPI_Datatype ints[] = {MPI_INT, MPI_INT};
    const MPI_Aint near[] = {0, sizeof(int)};
    const MPI_Aint apart[] = {0, (MPI_Aint)((uintptr_t)&on_host - (uintptr_t)data)};
    MPI_Comm ring = MPI_COMM_NULL;

    MPI_Cart_create(MPI_COMM_WORLD, 1, &test_ranks, ones, 0, &ring);

    lane_t other = lane_beside(lane, ring);

    CHECK_MPI_ERROR(MPIX_Neighbor_alltoallw_enqueue(data, ones, apart, ints, data + SMALL / 2, ones,
                                                    near, ints, other.comm),
                    MPI_ERR_BUFFER);
    CHECK_MPI(MPI_Comm_free(&other.comm));
    MPI_Comm_free(&ring);
}

static void refuse_requests(const lane_t *lane)
{
    static MPI_Request requests[1025];
    MPI_Request pair[2];

    for (size_t i = 0; i < TEST_COUNT(requests); i++) {
        CHECK_MPI_ERROR(
            MPIX_Isend_enqueue(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, lane->comm, &requests[i]),
            i < 1024 ? MPI_SUCCESS : MPI_ERR_OTHER);
    }
    pair[0] = pair[1] = requests[0];
    CHECK_MPI_ERROR(MPIX_Waitall_enqueue(2, pair, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    CHECK_MPI_ERROR(MPI_Wait(&pair[0], MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    MPI_Isend(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, lane->comm, &pair[1]);
    CHECK_MPI_ERROR(MPIX_Wait_enqueue(&pair[1], MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    MPI_Wait(&pair[1], MPI_STATUS_IGNORE);

    lane_capture(lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CHECK_MPI_ERROR(MPIX_Wait_enqueue(&requests[0], MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    CU(cuGraphExecDestroy, lane_instantiate(lane));
    CHECK_MPI(MPIX_Waitall_enqueue(1024, requests, MPI_STATUSES_IGNORE));
}

/* None of them does any harm. */
static void refusals(void)
{
    lane_t lane = lane_open();
    test_buffer_t out = lane_buffer(0, SMALL, 0);
    test_buffer_t in = lane_buffer(0, SMALL, 0);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    refuse_objects();
    refuse_arguments(lane.comm, out.data);
    refuse_collectives(lane.comm, out.data);
    refuse_mixed_blocks(&lane, out.data);
    refuse_requests(&lane);
    test_buffer_fill(&out, lane_seed(test_rank, 0), SMALL);
    lane_shift(&lane, &out, &in, SMALL, 0);
    lane_sync(&lane);
    test_buffer_expect(&in, lane_seed(lane.previous, 0), SMALL);
    lane_close(&lane);
}

static void memory_of_another_gpu(void)
{
    lane_t lane = lane_open();

    test_cuda_use_device(1);

    test_buffer_t buffer = lane_buffer(0, SMALL, 0);

    CHECK_MPI_ERROR(MPIX_Send_enqueue(buffer.data, SMALL, MPI_BYTE, 0, 0, lane.comm),
                    MPI_ERR_BUFFER);
    lane_close(&lane);
}

/* Rank 1 cannot allocate its ports. Both ranks learn of it, and a second try succeeds. */
static void setup_fails_on_one_rank(void)
{
    lane_t lane = lane_open();
    MPI_Comm second = MPI_COMM_NULL;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    FAKE(fakecuda_fail, test_rank == 1 ? "cuMemAlloc:1:2" : "");
    CHECK_MPI_ERROR(MPIX_Stream_comm_create(MPI_COMM_WORLD, lane.stream, &second), MPI_ERR_OTHER);
    CHECK(second == MPI_COMM_NULL);
    CHECK_MPI(MPIX_Stream_comm_create(MPI_COMM_WORLD, lane.stream, &second));
    CHECK_MPI(MPI_Comm_free(&second));
    lane_close(&lane);
}

static void expect_failed(const lane_t *lane, const test_buffer_t *buffer)
{
    CHECK_EQ(lane_error(lane), MPI_ERR_OTHER);
    CHECK_EQ(lane_error(lane), MPI_ERR_OTHER);
    CHECK_MPI_ERROR(MPIX_Send_enqueue(NULL, 0, MPI_BYTE, test_rank, 0, lane->comm), MPI_ERR_OTHER);
    test_buffer_expect(buffer, 0, 0);
    printf("rank %d was released\n", test_rank);
    CHECK_EQ(fflush(stdout), 0);
}

/* Two waits, since the second must not take as long again. */
static void receive_in_vain(const lane_t *lane, const test_buffer_t *buffer)
{
    for (int i = 0; i < 2; i++) {
        (void)MPIX_Recv_enqueue(buffer->data, (int)buffer->size, MPI_BYTE, lane->previous, 0,
                                lane->comm, MPI_STATUS_IGNORE);
    }
}

/* Rank 0's launch fails, which releases rank 1. */
static void launch_fails(void)
{
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, SMALL, 0);

    if (test_rank == 0) {
        gpu_signal_await();
        FAKE(fakecuda_fail, "cuLaunchKernel:1");
        CHECK_MPI_ERROR(MPIX_Send_enqueue(buffer.data, SMALL, MPI_BYTE, 1, 0, lane.comm),
                        MPI_ERR_OTHER);
    } else {
        receive_in_vain(&lane, &buffer);
        gpu_signal_raise();
    }
    expect_failed(&lane, &buffer);
    test_buffer_free(&buffer);
    lane_close(&lane);
}

/* The message is still there for an ordinary receive. */
static void ordinary_send(void)
{
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, test_number_option("size", SMALL), 0);
    int number = 7 * test_rank;

    if (test_rank == 0) {
        CHECK_MPI(MPIX_Recv_enqueue(buffer.data, (int)buffer.size, MPI_BYTE,
                                    test_number_option("wild", 0) != 0 ? MPI_ANY_SOURCE : 1, 5,
                                    lane.comm, MPI_STATUS_IGNORE));
    } else {
        CHECK_MPI(MPI_Send(&number, 1, MPI_INT, 0, 5, lane.comm));
        receive_in_vain(&lane, &buffer);
    }
    expect_failed(&lane, &buffer);
    if (test_rank == 0) {
        CHECK_MPI(MPI_Recv(&number, 1, MPI_INT, 1, 5, lane.comm, MPI_STATUS_IGNORE));
    }
    CHECK_EQ(number, 7);
    test_buffer_free(&buffer);
    lane_close(&lane);
}

/* Otherwise the graph would offer its peer the address of memory that has gone. */
static void free_is_not_told(void)
{
    lane_t lane = lane_open();
    test_buffer_t out = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    test_buffer_t in = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    lane_capture(&lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    lane_shift(&lane, &out, &in, LARGE, 0);
    CU(cuGraphExecDestroy, lane_instantiate(&lane));
    gpu_barrier();
    FAKE(fakecuda_fail, test_rank == 0 ? "cuStreamCreate:1" : "cuStreamWriteValue32:1");
    test_buffer_free(&out);
    expect_failed(&lane, &in);
    test_buffer_free(&in);
    lane_close(&lane);
}

/* Rank 1 is killed with no kernel running. The launcher must let rank 0 live. */
static void peer_dies(void)
{
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, MIB, 0);

    CHECK(signal(SIGTERM, SIG_IGN) != SIG_ERR);
    if (test_rank == 0) {
        receive_in_vain(&lane, &buffer);
    }
    gpu_barrier();
    if (test_rank == 1) {
        CHECK_EQ(raise(SIGKILL), 0);
    }
    expect_failed(&lane, &buffer);
    _exit(0);
}

/* Fails the stream by a graph, so that no call of MPI's can return the error. */
static MPI_Request launch_amid_request(const lane_t *lane, const test_buffer_t *buffer)
{
    MPI_Request request = MPI_REQUEST_NULL;

    lane_capture(lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CHECK_MPI(MPIX_Send_enqueue(NULL, 0, MPI_BYTE, test_rank, 1, lane->comm));

    CUgraphExec graph = lane_instantiate(lane);

    CHECK_MPI(
        MPIX_Irecv_enqueue(buffer->data, SMALL, MPI_BYTE, test_rank, 0, lane->comm, &request));
    CHECK_MPI(MPIX_Send_enqueue(NULL, 0, MPI_BYTE, test_rank, 2, lane->comm));
    gpu_barrier();
    CU(cuGraphLaunch, graph, lane->cuda);
    CU(cuGraphExecDestroy, graph);
    return request;
}

static void graph_amid_requests(void)
{
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, SMALL, 0);
    MPI_Request request = launch_amid_request(&lane, &buffer);

    expect_failed(&lane, &buffer);
    CHECK_MPI_ERROR(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
    CHECK(request == MPI_REQUEST_NULL);
    test_buffer_free(&buffer);
    lane_close(&lane);
}

/* The handler of one of the stream's communicators is enough. */
static void failure_is_fatal(void)
{
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, SMALL, 0);
    MPI_Comm fatal = MPI_COMM_NULL;

    MPIX_Stream_comm_create(MPI_COMM_WORLD, lane.stream, &fatal);
    launch_amid_request(&lane, &buffer);
    CU(cuStreamSynchronize, lane.cuda);
    FAIL("rank %d was released", test_rank);
}

/* The program never asks. */
static void free_reports_the_failure(void)
{
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, SMALL, 0);
    MPI_Request request = launch_amid_request(&lane, &buffer);

    CU(cuStreamSynchronize, lane.cuda);
    CHECK_MPI_ERROR(MPI_Comm_free(&lane.comm), MPI_ERR_OTHER);
    CHECK_MPI_ERROR(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
    test_buffer_free(&buffer);
    lane_close(&lane);
}

/* The program never asks, and never frees the communicator. */
static void truncation_is_fatal(void)
{
    lane_t lane = lane_open();
    test_buffer_t out = lane_buffer(0, SMALL, 0);
    test_buffer_t in = lane_buffer(0, 1, 0);

    MPI_Comm_set_errhandler(lane.comm, MPI_ERRORS_ARE_FATAL);
    lane_shift(&lane, &out, &in, SMALL, 0);
}

/* MPI_Finalize waits for what is enqueued, also when the CUDA stream is gone. */
static void nothing_is_freed(void)
{
    lane_t lane = lane_open();
    test_buffer_t out = lane_buffer(0, MIB, 0);
    test_buffer_t in = lane_buffer(1, MIB, 0);

    test_buffer_fill(&out, lane_seed(test_rank, 0), MIB);
    lane_shift(&lane, &out, &in, MIB, 0);
    CU(cuStreamDestroy, lane.cuda);
    test_finalize();
    test_buffer_expect(&in, lane_seed(lane.previous, 0), MIB);
    _exit(0);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(refusals),
        TEST(memory_of_another_gpu),
        TEST(setup_fails_on_one_rank),
        TEST(launch_fails),
        TEST(ordinary_send),
        TEST(free_is_not_told),
        TEST(peer_dies),
        TEST(graph_amid_requests),
        TEST(failure_is_fatal),
        TEST(free_reports_the_failure),
        TEST(truncation_is_fatal),
        TEST(nothing_is_freed),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
