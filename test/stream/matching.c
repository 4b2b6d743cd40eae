/* Wildcards, requests that have no wait yet, and ranks without a stream. */
#include "config.h"

#include "stream/common.h"

#include <stdlib.h>

enum {
    MESSAGES = 6,
    FIRST_TAG = 10
};

static size_t size_of(int message)
{
    return message % 3 == 2 ? LARGE : SMALL + (size_t)message;
}

static void send_all(const lane_t *lane, int destination)
{
    for (int i = 0; i < MESSAGES; i++) {
        test_buffer_t out = lane_buffer((size_t)i, size_of(i), 0);

        test_buffer_fill(&out, lane_seed(test_rank, (size_t)i), out.size);
        CHECK_MPI(MPIX_Send_enqueue(out.data, (int)out.size, MPI_BYTE, destination, FIRST_TAG + i,
                                    lane->comm));
        lane_sync(lane);
        test_buffer_free(&out);
    }
}

static void expect_message(const test_buffer_t *in, const MPI_Status *status, int message)
{
    int count = -1;

    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK_EQ(status->MPI_TAG, FIRST_TAG + message);
    CHECK_EQ(count, size_of(message));
    test_buffer_expect(in, lane_seed(status->MPI_SOURCE, (size_t)message), size_of(message));
}

/* The first receive names the second message, and the wildcards take the others in their order. A
 * barrier's message, which comes before them all, must not match. */
static void any_tag(void)
{
    lane_t lane = lane_open();
    test_buffer_t in[MESSAGES] = {0};
    MPI_Request requests[MESSAGES];
    MPI_Status statuses[MESSAGES] = {0};

    for (int i = 0; i < MESSAGES && test_rank == 0; i++) {
        in[i] = lane_buffer((size_t)i, LARGE, 0);
    }
    for (int i = 0; i < MESSAGES && test_rank == 0; i++) {
        CHECK_MPI(MPIX_Irecv_enqueue(in[i].data, LARGE, MPI_BYTE, test_ranks - 1,
                                     i == 0 ? FIRST_TAG + 1 : MPI_ANY_TAG, lane.comm,
                                     &requests[i]));
    }
    CHECK_MPI(MPIX_Barrier_enqueue(lane.comm));
    if (test_rank == test_ranks - 1) {
        send_all(&lane, 0);
    } else if (test_rank == 0) {
        CHECK_MPI(MPIX_Waitall_enqueue(MESSAGES, requests, statuses));
    }
    lane_sync(&lane);
    for (int i = 0; i < MESSAGES && test_rank == 0; i++) {
        CHECK_EQ(statuses[i].MPI_SOURCE, test_ranks - 1);
        expect_message(&in[i], &statuses[i], i < 2 ? 1 - i : i);
        test_buffer_free(&in[i]);
    }
    lane_close(&lane);
}

/* The last rank takes each sender's messages in their order, two in a wait. */
static void any_source(void)
{
    lane_t lane = lane_open();
    int *next = test_calloc((size_t)test_ranks, sizeof(*next));

    if (test_rank != test_ranks - 1) {
        send_all(&lane, test_ranks - 1);
    }
    for (int got = 0; test_rank == test_ranks - 1 && got < MESSAGES * test_rank; got += 2) {
        test_buffer_t in[2] = {lane_buffer((size_t)got / 2, LARGE, 0), lane_buffer(0, LARGE, 0)};
        MPI_Request requests[2];
        MPI_Status statuses[2];

        for (int i = 0; i < 2; i++) {
            CHECK_MPI(MPIX_Irecv_enqueue(in[i].data, LARGE, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG,
                                         lane.comm, &requests[i]));
        }
        CHECK_MPI(MPIX_Waitall_enqueue(2, requests, statuses));
        lane_sync(&lane);
        for (int i = 0; i < 2; i++) {
            CHECK(statuses[i].MPI_SOURCE >= 0 && statuses[i].MPI_SOURCE < test_rank);
            expect_message(&in[i], &statuses[i], next[statuses[i].MPI_SOURCE]++);
            test_buffer_free(&in[i]);
        }
    }
    free(next);
    lane_close(&lane);
}

/* One rank's stream waits for a request that the other has only recorded. That one synchronizes its
 * stream and enters a barrier, before it enqueues the wait. */
static void without_a_wait(void)
{
    lane_t lane = lane_open();

    for (size_t round = 0; round < 4 * lane_memory_kinds(); round++) {
        const size_t size = round % 4 < 2 ? SMALL : 300 * KIB;
        const bool records = test_rank == (int)(round % 2);
        test_buffer_t buffer = lane_buffer(round / 4, size, 0);
        MPI_Request request = MPI_REQUEST_NULL;

        test_describe("round %zu", round);
        if (test_rank == 0) {
            test_buffer_fill(&buffer, round, size);
            CHECK_MPI(
                MPIX_Isend_enqueue(buffer.data, (int)size, MPI_BYTE, 1, 0, lane.comm, &request));
        } else if (test_rank == 1) {
            CHECK_MPI(
                MPIX_Irecv_enqueue(buffer.data, (int)size, MPI_BYTE, 0, 0, lane.comm, &request));
        }
        if (!records) {
            CHECK_MPI(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE));
        }
        lane_sync(&lane);
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_MPI(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE));
        lane_sync(&lane);
        test_buffer_expect(&buffer, round, test_rank <= 1 ? size : 0);
        test_buffer_free(&buffer);
    }
    lane_close(&lane);
}

/* Rank 1 gives no stream, and so has only the ordinary calls. */
static void ordinary_rank(void)
{
    lane_t lane = lane_open();
    lane_t mixed = lane;
    test_buffer_t buffer = lane_buffer(0, LARGE, 0);
    MPI_Status status;

    CHECK_MPI(MPIX_Stream_comm_create(lane.comm, test_rank != 1 ? lane.stream : MPIX_STREAM_NULL,
                                      &mixed.comm));
    if (test_rank == 1) {
        test_buffer_fill(&buffer, lane_seed(1, 2), LARGE);
        MPI_Send(buffer.data, LARGE, MPI_BYTE, 0, FIRST_TAG + 2, mixed.comm);
        test_buffer_clear(&buffer);
        MPI_Recv(buffer.data, LARGE, MPI_BYTE, 0, 0, mixed.comm, MPI_STATUS_IGNORE);
        test_buffer_expect(&buffer, lane_seed(1, 2), LARGE);
    } else if (test_rank == 0) {
        CHECK_MPI_ERROR(
            MPIX_Recv_enqueue(buffer.data, LARGE, MPI_BYTE, MPI_ANY_SOURCE, 0, mixed.comm, &status),
            MPI_ERR_RANK);
        CHECK_MPI(
            MPIX_Recv_enqueue(buffer.data, LARGE, MPI_BYTE, 1, MPI_ANY_TAG, mixed.comm, &status));
        CHECK_MPI(MPIX_Send_enqueue(buffer.data, LARGE, MPI_BYTE, 1, 0, mixed.comm));
        lane_sync(&mixed);
        expect_message(&buffer, &status, 2);
    }
    CHECK_MPI(MPI_Comm_free(&mixed.comm));
    test_buffer_free(&buffer);
    lane_close(&lane);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(any_tag), TEST(any_source), TEST(without_a_wait),
                                         TEST(ordinary_rank)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
