/* MPIX_Sendrecv_enqueue, and persistent requests in a stream. */
#include "config.h"

#include "stream/common.h"

/* A ring of large messages would hang if the send came before the receive. */
static void sendrecv(void)
{
    static const size_t sizes[] = {0, SMALL, 300 * KIB};
    lane_t lane = lane_open();
    MPI_Status status;

    for (size_t round = 0; round < 2 * TEST_COUNT(sizes); round++) {
        const size_t size = sizes[round / 2];
        const bool is_captured = round % 2 == 1;
        test_buffer_t out = lane_buffer(round, size, 0);
        test_buffer_t in = lane_buffer(round / 2, size + 8, 0);

        test_buffer_fill(&out, lane_seed(test_rank, round), size);
        if (is_captured) {
            lane_capture(&lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
        }
        CHECK_MPI(MPIX_Sendrecv_enqueue(out.data, (int)size, MPI_BYTE, lane.next, test_rank,
                                        in.data, (int)in.size, MPI_BYTE, lane.previous,
                                        lane.previous, lane.comm, &status));
        if (is_captured) {
            lane_replay(&lane);
        }
        lane_sync(&lane);
        test_buffer_expect(&in, lane_seed(lane.previous, round), size);
        lane_expect_status(&status, lane.previous, lane.previous, size);
        test_buffer_free(&in);
        test_buffer_free(&out);
    }
    CHECK_MPI(MPIX_Sendrecv_enqueue(NULL, 1, MPI_INT, MPI_PROC_NULL, 0, NULL, 1, MPI_INT,
                                    MPI_PROC_NULL, 0, lane.comm, &status));
    lane_sync(&lane);
    lane_expect_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    lane_close(&lane);
}

/* A receive from the previous rank, a send to the next, and a send to nobody. */
typedef struct {
    test_buffer_t out;
    test_buffer_t in;
    MPI_Request requests[3];
} ring_t;

static ring_t ring_open(const lane_t *lane, size_t size)
{
    ring_t ring = {.out = lane_buffer(0, size, 0), .in = lane_buffer(1, size, 0)};
    MPI_Datatype type = MPI_DATATYPE_NULL;

    MPI_Type_contiguous((int)size, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    CHECK_MPI(MPIX_Recv_init_enqueue(ring.in.data, 1, type, lane->previous, 7, lane->comm,
                                     &ring.requests[0]));
    CHECK_MPI(MPIX_Send_init_enqueue(ring.out.data, 1, type, lane->next, 7, lane->comm,
                                     &ring.requests[1]));
    CHECK_MPI(
        MPIX_Send_init_enqueue(NULL, 1, type, MPI_PROC_NULL, 7, lane->comm, &ring.requests[2]));
    MPI_Type_free(&type);
    return ring;
}

static void ring_enqueue(ring_t *ring)
{
    CHECK_MPI(MPIX_Startall_enqueue(3, ring->requests));
    CHECK_MPI(MPIX_Waitall_enqueue(3, ring->requests, MPI_STATUSES_IGNORE));
}

static void ring_fill(const ring_t *ring, size_t round)
{
    test_buffer_fill(&ring->out, lane_seed(test_rank, round), ring->out.size);
}

static void ring_expect(const ring_t *ring, const lane_t *lane, size_t round)
{
    CU(cuStreamSynchronize, lane->cuda);
    test_note_handover();
    test_buffer_expect(&ring->in, lane_seed(lane->previous, round), ring->in.size);
}

static void ring_free_requests(ring_t *ring)
{
    for (size_t i = 0; i < TEST_COUNT(ring->requests); i++) {
        CHECK_MPI(MPI_Request_free(&ring->requests[i]));
        CHECK(ring->requests[i] == MPI_REQUEST_NULL);
    }
}

static void ring_free_buffers(ring_t *ring)
{
    test_buffer_free(&ring->in);
    test_buffer_free(&ring->out);
}

/* The same requests serve plain calls and a graph, which outlives them. */
static void restarts(void)
{
    lane_t lane = lane_open();
    ring_t ring = ring_open(&lane, RENDEZVOUS);
    MPI_Status statuses[3];
    size_t round = 0;

    for (; round < 3; round++) {
        ring_fill(&ring, round);
        ring_enqueue(&ring);
        ring_expect(&ring, &lane, round);
    }
    lane_capture(&lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    ring_enqueue(&ring);
    ring_enqueue(&ring);

    CUgraphExec graph = lane_instantiate(&lane);

    /* A started request matches any enqueued call, and a wait passes over an inactive one. */
    ring_fill(&ring, round);
    CHECK_MPI(MPIX_Start_enqueue(&ring.requests[0]));
    CHECK_MPI(MPIX_Send_enqueue(ring.out.data, RENDEZVOUS, MPI_BYTE, lane.next, 7, lane.comm));
    CHECK_MPI(MPIX_Waitall_enqueue(3, ring.requests, statuses));
    ring_expect(&ring, &lane, round);
    lane_expect_status(&statuses[0], lane.previous, 7, RENDEZVOUS);
    lane_expect_status(&statuses[1], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    ring_free_requests(&ring);
    while (++round < 7) {
        ring_fill(&ring, round);
        CU(cuGraphLaunch, graph, lane.cuda);
        ring_expect(&ring, &lane, round);
    }
    CU(cuGraphExecDestroy, graph);
    lane_sync(&lane);
    ring_free_buffers(&ring);
    lane_close(&lane);
}

/* Requests work after MPI_Comm_free, and the last to be freed waits for the stream in its place. */
static void outlive(void)
{
    lane_t lane = lane_open();
    ring_t ring = ring_open(&lane, SMALL);

    CHECK_MPI(MPI_Comm_free(&lane.comm));
    CHECK_MPI(MPIX_Stream_free(&lane.stream));
    ring_fill(&ring, 0);
    ring_enqueue(&ring);
    ring_free_requests(&ring);
    CHECK_EQ(CU_TRY(cuStreamQuery, lane.cuda), CUDA_SUCCESS);
    ring_expect(&ring, &lane, 0);
    ring_free_buffers(&ring);
    CU(cuStreamDestroy, lane.cuda);
}

static void refuse_too_many(const lane_t *lane)
{
    static MPI_Request requests[1025];

    for (size_t i = 0; i < TEST_COUNT(requests); i++) {
        CHECK_MPI(
            MPIX_Send_init_enqueue(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, lane->comm, &requests[i]));
    }
    CHECK_MPI_ERROR(MPIX_Startall_enqueue(TEST_COUNT(requests), requests), MPI_ERR_OTHER);
    for (size_t i = 0; i < TEST_COUNT(requests); i++) {
        CHECK_MPI(MPI_Request_free(&requests[i]));
    }
}

/* None of them starts anything, or the last message would find the wrong receive. */
static void refusals(void)
{
    lane_t lane = lane_open();
    ring_t ring = ring_open(&lane, SMALL);
    MPI_Request pair[] = {ring.requests[0], ring.requests[0]};
    MPI_Request other = MPI_REQUEST_NULL;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_MPI_ERROR(MPIX_Sendrecv_enqueue(ring.out.data, 1 << 30, MPI_DOUBLE, lane.next, 7,
                                          ring.in.data, SMALL, MPI_BYTE, lane.previous, 7,
                                          lane.comm, MPI_STATUS_IGNORE),
                    MPI_ERR_BUFFER);
    CHECK_MPI_ERROR(
        MPIX_Send_init_enqueue(ring.out.data, 1 << 30, MPI_DOUBLE, 0, 7, lane.comm, &other),
        MPI_ERR_BUFFER);
    CHECK_MPI_ERROR(MPIX_Recv_init_enqueue(ring.in.data, 1, MPI_INT, 0, 7, lane.comm, NULL),
                    MPI_ERR_REQUEST);
    CHECK_MPI_ERROR(MPIX_Startall_enqueue(2, pair), MPI_ERR_REQUEST);
    CHECK_MPI_ERROR(MPIX_Start_enqueue(&other), MPI_ERR_REQUEST);
    CHECK_MPI(MPI_Send_init(NULL, 0, MPI_BYTE, lane.next, 7, lane.comm, &other));
    CHECK_MPI_ERROR(MPIX_Start_enqueue(&other), MPI_ERR_REQUEST);
    CHECK_MPI(MPI_Request_free(&other));
    CHECK_MPI_ERROR(MPI_Start(&ring.requests[0]), MPI_ERR_REQUEST);
    CHECK_MPI(MPI_Wait(&ring.requests[0], MPI_STATUS_IGNORE));
    refuse_too_many(&lane);

    ring_fill(&ring, 0);
    CHECK_MPI(MPIX_Startall_enqueue(3, ring.requests));
    CHECK_MPI_ERROR(MPIX_Start_enqueue(&ring.requests[0]), MPI_ERR_REQUEST);
    CHECK_MPI_ERROR(MPI_Request_free(&ring.requests[0]), MPI_ERR_REQUEST);
    CHECK_MPI_ERROR(MPI_Wait(&pair[0], MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    CHECK_MPI(MPIX_Waitall_enqueue(3, ring.requests, MPI_STATUSES_IGNORE));
    ring_expect(&ring, &lane, 0);
    ring_free_requests(&ring);
    ring_free_buffers(&ring);
    lane_close(&lane);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(sendrecv), TEST(restarts), TEST(outlive),
                                         TEST(refusals)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
