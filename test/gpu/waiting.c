/* The kernel that a waiting rank launches ahead: when there is one, and that it copies right. */
#include "config.h"

#include "gpu/common.h"

#include <stdlib.h>

enum {
    MOST_PIECES = 9, /* one more than a job holds */
    PIECE_ROOM = 4096
};

/* Bounces pieces of random sizes and alignments to and fro, each time one place further on. The
 * bytes that end up at the far end have passed through every copy. */
static void relay(unsigned hops, unsigned longest_pause_us)
{
    test_random_t random = {hops};
    const size_t stage = (size_t)MOST_PIECES * PIECE_ROOM;
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, 3 * stage, 0);

    gpu_warm_up(&buffer);
    for (int pieces = 1; pieces <= MOST_PIECES; pieces++) {
        const size_t size = 1 + test_random_below(&random, PIECE_ROOM - 16);
        const uint64_t seed = gpu_new_seed();
        MPI_Request requests[MOST_PIECES];
        size_t at = 0;

        test_describe("%d pieces of %zu bytes", pieces, size);
        test_buffer_fill(&buffer, seed, test_rank == 0 ? (size_t)pieces * size : 0);
        for (unsigned hop = 0; hop < hops; hop++) {
            const size_t next = (hop / 2 + 1) % 3 * stage + test_random_below(&random, 16);
            const double until =
                MPI_Wtime() + 1e-6 * (double)test_random_below(&random, longest_pause_us + 1);
            const bool sends = (int)(hop % 2) == test_rank;

            at = sends ? at : next;
            while (sends && MPI_Wtime() < until) {
            }
            for (int i = 0; i < pieces; i++) {
                uint8_t *piece = buffer.data + at + (size_t)i * size;

                if (sends) {
                    MPI_Isend(piece, (int)size, MPI_BYTE, 1 - test_rank, 0, MPI_COMM_WORLD,
                              &requests[i]);
                } else {
                    MPI_Irecv(piece, (int)size, MPI_BYTE, 1 - test_rank, 0, MPI_COMM_WORLD,
                              &requests[i]);
                }
            }
            MPI_Waitall(pieces, requests, MPI_STATUSES_IGNORE);
        }
        uint8_t *bytes = test_buffer_snapshot(&buffer);
        test_pattern_expect(bytes + at, (size_t)pieces * size, seed, 0);
        free(bytes);
    }
    test_buffer_free(&buffer);
}

/* Options: `allowed` is 0 for a job that must have none; `pause` is in microseconds. */
static void it_serves_where_it_may(void)
{
    const bool may = !gpu_takes_turns() && test_number_option("allowed", 1) != 0;

    relay(may ? gpu_rounds(60, 4000) : 20, (unsigned)test_number_option("pause", 0));
    CHECK_EQ(test_counter_sum("waiter_launches") != 0, may);
    /* The fake's kernel is a thread, which the scheduler may keep away for its short life. */
    if (!gpu_is_fake() || test_number_option("pause", 0) == 0) {
        CHECK_EQ(test_counter_sum("waiter_copies") != 0, may);
    }
}

/* A long-lived kernel must not serve old bytes from its cache. */
static void it_sees_new_bytes_at_an_old_address(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, SMALL, 0);

    for (unsigned round = 0; round < gpu_rounds(20, 500); round++) {
        gpu_pass(&buffer, SMALL, (int)(round / 8 % 2));
    }
    test_buffer_free(&buffer);
}

/* Rank 1 returns from MPI_Waitany with a device receive unanswered. cudaFree waits for every
 * kernel, and rank 0 sends only after that. */
static void it_ends_with_a_receive_pending(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
    test_buffer_t other = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
    MPI_Request requests[2];
    int index = 0;

    const uint64_t seed = gpu_prepare(&buffer, 0);
    relay(20, 0);
    if (test_rank == 1) {
        MPI_Irecv(buffer.data, SMALL, MPI_BYTE, 0, 2, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        CHECK_EQ(index, 1);
        test_buffer_free(&other);
        gpu_signal_raise();
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    } else {
        test_buffer_free(&other);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
        gpu_signal_await();
        MPI_Send(buffer.data, SMALL, MPI_BYTE, 1, 2, MPI_COMM_WORLD);
    }
    test_buffer_expect(&buffer, seed, SMALL);
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(it_serves_where_it_may),
        TEST(it_sees_new_bytes_at_an_old_address),
        TEST(it_ends_with_a_receive_pending),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
