/* Enqueued sends and receives, among any number of ranks from 2. */
#include "config.h"

#include "stream/common.h"
#include "transfer/layouts.h"

#include <limits.h>
#include <stdlib.h>

static void every_size(void)
{
    static const size_t sizes[] = {0,          1,         7,         4 * KIB,       32 * KIB,
                                   RENDEZVOUS, 128 * KIB, 192 * KIB, 200 * KIB + 3, 0};
    lane_t lane = lane_open();

    for (size_t i = 0; i < TEST_COUNT(sizes) * lane_memory_kinds(); i++) {
        const size_t listed = i % TEST_COUNT(sizes);
        const size_t size =
            listed + 1 < TEST_COUNT(sizes) ? sizes[listed] : test_number_option("largest", MIB + 5);
        test_buffer_t out = lane_buffer(i / TEST_COUNT(sizes), size, i % 3);
        test_buffer_t in = lane_buffer(i, size + i % 2 * 100 * KIB, i % 4 * 4);

        test_describe("%zu bytes from %s to %s", size, test_memory_name(out.kind),
                      test_memory_name(in.kind));
        test_buffer_fill(&out, lane_seed(test_rank, i), size);
        lane_shift(&lane, &out, &in, size, i % 2 == 0 ? 0 : INT_MAX);
        lane_sync(&lane);
        test_buffer_expect(&in, lane_seed(lane.previous, i), size);
        test_buffer_free(&in);
        test_buffer_free(&out);
    }
    lane_close(&lane);
}

/* Rank 0's calls return although its stream waits for rank 1, which waits for those calls. No rank
 * is in MPI while the data goes round, and a copy on the stream passes it on. */
static void in_stream_order(void)
{
    lane_t lane = lane_open();
    test_buffer_t in = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    test_buffer_t out = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    if (test_rank == 1) {
        test_buffer_fill(&out, 1, LARGE);
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_MPI(MPIX_Send_enqueue(out.data, LARGE, MPI_BYTE, lane.next, 5, lane.comm));
    }
    CHECK_MPI(MPIX_Recv_enqueue(in.data, LARGE, MPI_BYTE, lane.previous, 5, lane.comm,
                                MPI_STATUS_IGNORE));
    if (test_rank != 1) {
        CU(cuMemcpyDtoDAsync, (uintptr_t)out.data, (uintptr_t)in.data, LARGE, lane.cuda);
        CHECK_MPI(MPIX_Send_enqueue(out.data, LARGE, MPI_BYTE, lane.next, 5, lane.comm));
        CU(cuMemsetD8Async, (uintptr_t)out.data, TEST_BLANK, LARGE, lane.cuda);
    }
    if (test_rank == 0) {
        CHECK_EQ(CU_TRY(cuStreamQuery, lane.cuda), CUDA_ERROR_NOT_READY);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    }
    lane_sync(&lane);
    test_buffer_expect(&in, 1, LARGE);
    test_buffer_free(&in);
    test_buffer_free(&out);
    lane_close(&lane);
}

typedef struct {
    size_t position;
    size_t size;
    int tag;
} piece_t;

/* Messages of one tag keep their order, and the tags come in any. */
static void order_receives(test_random_t *random, const piece_t *pieces, size_t *order,
                           size_t count)
{
    bool *is_taken = test_calloc(count, sizeof(*is_taken));

    for (size_t i = 0; i < count; i++) {
        size_t chosen = test_random_below(random, count);

        while (is_taken[chosen]) {
            chosen = (chosen + 1) % count;
        }
        for (order[i] = 0; is_taken[order[i]] || pieces[order[i]].tag != pieces[chosen].tag;) {
            order[i]++;
        }
        is_taken[order[i]] = true;
    }
    free(is_taken);
}

/* The requests are awaited in groups of `group`, from the last. */
static void shuffle(const lane_t *lane, size_t round, size_t count, size_t largest, size_t group)
{
    test_random_t random = {round + test_number_option("seed", 1) * 1000};
    piece_t *pieces = test_calloc(count, sizeof(*pieces));
    size_t *order = test_calloc(count, sizeof(*order));
    MPI_Request *requests = test_calloc(2 * count, sizeof(MPI_Request));
    size_t total = 0;

    for (size_t i = 0; i < count; total += pieces[i++].size) {
        pieces[i].position = total;
        pieces[i].size = test_random_size(&random, largest);
        pieces[i].tag = (int)test_random_below(&random, count / 2 + 1);
    }
    order_receives(&random, pieces, order, count);

    test_buffer_t out = lane_buffer(round, total, 0);
    test_buffer_t in = lane_buffer(round / 2, total, 0);

    test_describe("round %zu: %zu messages in groups of %zu", round, count, group);
    /* By the repeats, the peers have mapped the buffers. */
    for (size_t repeat = 0; repeat < test_number_option("repeats", 1); repeat++) {
        test_buffer_fill(&out, lane_seed(test_rank, round + repeat), total);
        for (size_t i = 0; i < count; i++) {
            const piece_t *wanted = &pieces[order[i]];

            CHECK_MPI(MPIX_Isend_enqueue(out.data + pieces[i].position, (int)pieces[i].size,
                                         MPI_BYTE, lane->next, pieces[i].tag, lane->comm,
                                         &requests[2 * i]));
            CHECK_MPI(MPIX_Irecv_enqueue(in.data + wanted->position, (int)wanted->size, MPI_BYTE,
                                         lane->previous, wanted->tag, lane->comm,
                                         &requests[2 * i + 1]));
        }
        for (size_t end = 2 * count, taken = 0; end > 0; end -= taken) {
            taken = end < group ? end : group;
            CHECK_MPI(
                MPIX_Waitall_enqueue((int)taken, &requests[end - taken], MPI_STATUSES_IGNORE));
        }
        lane_sync(lane);
        test_buffer_expect(&in, lane_seed(lane->previous, round + repeat), total);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    test_buffer_free(&in);
    test_buffer_free(&out);
    free((void *)requests);
    free(order);
    free(pieces);
}

static void tags_in_any_order(void)
{
    lane_t lane = lane_open();

    for (size_t round = 0; round < test_number_option("rounds", 12); round++) {
        const size_t count = 2 + round * round % 37;

        shuffle(&lane, round, count, round % 2 == 0 ? 4 * KIB : 300 * KIB,
                round % 3 == 2 ? 1 + count / 3 : 2 * count);
    }
    lane_close(&lane);
}

/* Five times, so that the ring of envelopes is lapped. */
static void as_many_as_fit(void)
{
    lane_t lane = lane_open();

    for (size_t round = 0; round < 5; round++) {
        shuffle(&lane, round, 512, 64, 1024);
    }
    lane_close(&lane);
}

/* The receiver takes one message at a time, last first, and most have found no eager slot. */
static void unexpected_messages(void)
{
    enum {
        COUNT = 50
    };
    lane_t lane = lane_open();
    test_buffer_t buffer = lane_buffer(0, COUNT * SMALL, 0);
    MPI_Request requests[COUNT];

    if (test_rank == 0) {
        test_buffer_fill(&buffer, 2, buffer.size);
        for (int i = 0; i < COUNT; i++) {
            CHECK_MPI(MPIX_Isend_enqueue(buffer.data + i * SMALL, SMALL, MPI_BYTE, 1, i, lane.comm,
                                         &requests[i]));
        }
        CHECK_MPI(MPIX_Waitall_enqueue(COUNT, requests, MPI_STATUSES_IGNORE));
    }
    for (int i = COUNT - 1; i >= 0 && test_rank == 1; i--) {
        CHECK_MPI(MPIX_Recv_enqueue(buffer.data + i * SMALL, SMALL, MPI_BYTE, 0, i, lane.comm,
                                    MPI_STATUS_IGNORE));
    }
    lane_sync(&lane);
    test_buffer_expect(&buffer, 2, test_rank <= 1 ? buffer.size : 0);
    test_buffer_free(&buffer);
    lane_close(&lane);
}

/* A wait on one communicator moves the requests of another, and neither they nor ordinary calls
 * take each other's messages. The second is freed with a request under way. */
static void communicators_of_one_stream(void)
{
    lane_t lane = lane_open();
    lane_t other = lane;
    test_buffer_t out[2];
    test_buffer_t in[2];
    MPI_Request requests[2];
    int ordinary = test_rank;

    CHECK_MPI(MPIX_Stream_comm_create(MPI_COMM_WORLD, lane.stream, &other.comm));
    for (size_t i = 0; i < 2; i++) {
        out[i] = lane_buffer(i, LARGE, 0);
        in[i] = lane_buffer(i, LARGE, 0);
        test_buffer_fill(&out[i], lane_seed(test_rank, i), LARGE);
    }
    CHECK_MPI(
        MPIX_Isend_enqueue(out[0].data, LARGE, MPI_BYTE, lane.next, 0, lane.comm, &requests[0]));
    CHECK_MPI(
        MPIX_Isend_enqueue(out[1].data, LARGE, MPI_BYTE, lane.next, 0, other.comm, &requests[1]));
    CHECK_MPI(MPIX_Recv_enqueue(in[1].data, LARGE, MPI_BYTE, lane.previous, 0, other.comm,
                                MPI_STATUS_IGNORE));
    MPI_Sendrecv_replace(&ordinary, 1, MPI_INT, lane.next, 0, lane.previous, 0, lane.comm,
                         MPI_STATUS_IGNORE);
    CHECK_EQ(ordinary, lane.previous);
    CHECK_MPI(MPI_Comm_free(&other.comm));
    CHECK_MPI(MPIX_Recv_enqueue(in[0].data, LARGE, MPI_BYTE, lane.previous, 0, lane.comm,
                                MPI_STATUS_IGNORE));
    CHECK_MPI(MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE));
    lane_sync(&lane);
    for (size_t i = 0; i < 2; i++) {
        test_buffer_expect(&in[i], lane_seed(lane.previous, i), LARGE);
        test_buffer_free(&in[i]);
        test_buffer_free(&out[i]);
    }
    lane_close(&lane);
}

/* On the default stream. */
static void self_and_nobody(void)
{
    lane_t lane = lane_open_on(NULL);
    test_buffer_t out = lane_buffer(0, MIB, 0);
    test_buffer_t in = lane_buffer(1, MIB, 0);
    MPI_Request requests[4] = {[3] = MPI_REQUEST_NULL};
    MPI_Status statuses[4];

    test_buffer_fill(&out, 3, MIB);
    CHECK_MPI(MPIX_Send_enqueue(out.data, SMALL, MPI_BYTE, test_rank, 1, lane.comm));
    CHECK_MPI(MPIX_Send_enqueue(out.data, MIB, MPI_BYTE, MPI_PROC_NULL, 1, lane.comm));
    CHECK_MPI(MPIX_Recv_enqueue(in.data, MIB, MPI_BYTE, test_rank, 1, lane.comm, &statuses[0]));
    lane_sync(&lane);
    lane_expect_status(&statuses[0], test_rank, 1, SMALL);
    test_buffer_expect(&in, 3, SMALL);

    CHECK_MPI(
        MPIX_Isend_enqueue(out.data, MIB - 1, MPI_BYTE, test_rank, 2, lane.comm, &requests[0]));
    CHECK_MPI(
        MPIX_Irecv_enqueue(in.data, MIB, MPI_BYTE, MPI_PROC_NULL, 2, lane.comm, &requests[1]));
    CHECK_MPI(MPIX_Irecv_enqueue(in.data, MIB, MPI_BYTE, test_rank, 2, lane.comm, &requests[2]));
    CHECK_MPI(MPIX_Waitall_enqueue(4, requests, statuses));
    CHECK_MPI(MPIX_Wait_enqueue(&requests[0], MPI_STATUS_IGNORE));
    lane_sync(&lane);
    lane_expect_status(&statuses[1], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    lane_expect_status(&statuses[2], test_rank, 2, MIB - 1);
    lane_expect_status(&statuses[3], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    test_buffer_expect(&in, 3, MIB - 1);
    test_buffer_free(&in);
    test_buffer_free(&out);
    lane_close(&lane);
}

static void truncation(void)
{
    static const size_t sizes[][2] = {{SMALL, SMALL - 1}, {SMALL, 0},       {MIB, 0},
                                      {MIB, 3},           {MIB, 128 * KIB}, {MIB, MIB - 1}};
    lane_t lane = lane_open();

    for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
        test_buffer_t out = lane_buffer(i, sizes[i][0], 0);
        test_buffer_t in = lane_buffer(i / 2, sizes[i][1], 0);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Status status;

        test_describe("%zu bytes into %zu", out.size, in.size);
        test_buffer_fill(&out, lane_seed(test_rank, i), out.size);
        CHECK_MPI(MPIX_Isend_enqueue(out.data, (int)out.size, MPI_BYTE, lane.next, 0, lane.comm,
                                     &request));
        CHECK_MPI(MPIX_Recv_enqueue(in.data, (int)in.size, MPI_BYTE, lane.previous, 0, lane.comm,
                                    &status));
        CHECK_MPI(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE));
        CHECK_EQ(lane_error(&lane), MPI_ERR_TRUNCATE);
        CHECK_MPI_ERROR(status.MPI_ERROR, MPI_ERR_TRUNCATE);
        lane_expect_status(&status, lane.previous, 0, in.size);
        test_buffer_expect(&in, lane_seed(lane.previous, i), in.size);

        lane_shift(&lane, &out, &in, in.size, 0);
        lane_sync(&lane);
        test_buffer_free(&in);
        test_buffer_free(&out);
    }
    lane_close(&lane);
}

/* The types are freed before the stream has come to them. */
static void pass_layouts(const lane_t *lane, size_t round, layout_t from, layout_t to)
{
    test_buffer_t out = lane_buffer(round, layout_span(from), round % 2 * 4);
    test_buffer_t in = lane_buffer(round / 2, layout_span(to), 0);
    uint8_t *sent = test_calloc(1, out.size + 1);
    uint8_t *expected = test_buffer_snapshot(&in);
    MPI_Request requests[2];

    test_pattern_fill(sent, out.size, lane_seed(lane->previous, round), 0);
    layout_copy(to, expected, from, sent);
    test_buffer_fill(&out, lane_seed(test_rank, round), out.size);
    CHECK_MPI(MPIX_Irecv_enqueue(in.data - layout_start(to), to.count, to.type, lane->previous, 0,
                                 lane->comm, &requests[0]));
    CHECK_MPI(MPIX_Isend_enqueue(out.data - layout_start(from), from.count, from.type, lane->next,
                                 0, lane->comm, &requests[1]));
    MPI_Type_free(&from.type);
    MPI_Type_free(&to.type);
    CHECK_MPI(MPIX_Waitall_enqueue(2, requests, MPI_STATUSES_IGNORE));
    lane_sync(lane);

    uint8_t *received = test_buffer_snapshot(&in);

    test_bytes_expect(received, expected, in.size);
    free(received);
    free(expected);
    free(sent);
    test_buffer_free(&in);
    test_buffer_free(&out);
}

static void datatypes(void)
{
    lane_t lane = lane_open();

    for (int i = 0; i < 3 * NAMED_LAYOUTS; i++) {
        const int ints = LAYOUT_UNIT * (i < NAMED_LAYOUTS ? 3 : i < 2 * NAMED_LAYOUTS ? 200 : 2500);
        const int from = i % NAMED_LAYOUTS;
        const int to = (5 * i + i / NAMED_LAYOUTS) % NAMED_LAYOUTS;

        test_describe("%d ints from %s to %s", ints, layout_name(from), layout_name(to));
        pass_layouts(&lane, (size_t)i, layout_named(from, ints), layout_named(to, ints));
    }
    lane_close(&lane);
}

/* Each rank's first stream waits for a message that a second stream sends. */
static void two_streams(void)
{
    lane_t lanes[2];
    test_buffer_t out = lane_buffer(0, LARGE, 0);
    test_buffer_t in[2];

    test_buffer_fill(&out, lane_seed(test_rank, 0), LARGE);
    for (size_t i = 0; i < 2; i++) {
        lanes[i] = lane_open();
        in[i] = lane_buffer(i, LARGE, 0);
    }
    for (int i = 0; i < 2; i++) {
        lane_shift(&lanes[(test_rank + i) % 2], &out, &in[i], LARGE, 0);
    }
    for (size_t i = 0; i < 2; i++) {
        lane_sync(&lanes[i]);
    }
    for (size_t i = 0; i < 2; i++) {
        test_buffer_expect(&in[i], lane_seed(lanes[0].previous, 0), LARGE);
        test_buffer_free(&in[i]);
        lane_close(&lanes[i]);
    }
    test_buffer_free(&out);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(every_size),      TEST(in_stream_order),     TEST(tags_in_any_order),
        TEST(as_many_as_fit),  TEST(unexpected_messages), TEST(communicators_of_one_stream),
        TEST(self_and_nobody), TEST(truncation),          TEST(datatypes),
        TEST(two_streams),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
