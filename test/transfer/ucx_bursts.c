/* The UCX lane's ways for a fast network: bursts on UCT directly, and long messages in pieces. */
#include "config.h"

#include "transfer/batch.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    BURST = 64,
    FLOOD = 3000, /* more than any transport has room for */
    LONG = 40000
};

static unsigned long long direct_sends(void)
{
    return test_counter("uct_sends");
}

static void exchange_uniform(int size, int count, arrival_t arrival)
{
    batch_t batch = batch_create_uniform(size, count);

    batch_transfer(&batch, arrival);
    batch_finish(&batch);
}

/* Until every rank has its connection. Returns whether they do. */
static bool warm_up(int rounds)
{
    int are_direct = 0;

    for (int round = 0; round < rounds && are_direct == 0; round++) {
        exchange_uniform(8, BURST, RECEIVES_FIRST);
        are_direct = direct_sends() != 0;
        MPI_Allreduce(MPI_IN_PLACE, &are_direct, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
    return are_direct != 0;
}

/* A program without bursts pays for no second connection. */
static void test_lone_messages(void)
{
    for (int round = 0; round < 2 * KIB; round++) {
        int value = round;

        MPI_Sendrecv_replace(&value, 1, MPI_INT, right, 0, left, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
        CHECK_EQ(value, round);
    }
    CHECK_EQ(direct_sends(), 0);
}

static void test_stays_on_ucp(void)
{
    CHECK(!warm_up(40));
    CHECK_EQ(direct_sends(), 0);
}

static void test_every_size(void)
{
    CHECK(warm_up(200));

    const unsigned long long before = direct_sends();

    for (int size = 0; size <= 2 * KIB; size += size < 600 ? 1 : 181) {
        exchange_uniform(size, 3, size % 2 == 0 ? RECEIVES_FIRST : SENDS_FIRST);
    }
    CHECK(direct_sends() - before >= 3 * 600);
}

/* One tag, so each message must find the receive of its own place, whichever way it has come. */
static void test_in_order(void)
{
    static const int choices[] = {0, 4, 8, 8, 8, 8, 8, 8, 100, 700, 2 * KIB, 3000, LONG, 70000};
    int *sizes = test_calloc(FLOOD, sizeof(*sizes));

    CHECK(warm_up(200));
    for (int i = 0; i < FLOOD; i++) {
        sizes[i] = i % 500 < 400 ? 8 : choices[(unsigned)(i * i / 7) % TEST_COUNT(choices)];
    }

    batch_t batch = batch_create(sizes, FLOOD);

    for (int i = 0; i < FLOOD; i++) {
        batch_isend(&batch, i, 0);
    }
    for (int i = 0; i < FLOOD; i++) {
        MPI_Status status;

        batch_irecv(&batch, i, left, 0);
        MPI_Wait(&batch.receives[i], &status);
        batch_received(&batch, i, 0, &status);
    }
    batch_finish(&batch);
    free(sizes);
}

/* The first long message shows the lane what network it has. */
static void test_pieces(void)
{
    static const int sizes[] = {8 * KIB + 1, 8, 16 * KIB, LONG, 0, 64 * KIB - 1, 64 * KIB};

    exchange_uniform(LONG, 1, RECEIVES_FIRST);
    for (arrival_t arrival = RECEIVES_FIRST; arrival <= SENDS_FIRST; arrival++) {
        batch_t batch = batch_create(sizes, TEST_COUNT(sizes));

        batch_transfer(&batch, arrival);
        batch_finish(&batch);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (size_t room = 0; room < LONG; room += 4 * KIB + room / 4) {
        test_buffer_t out = test_buffer_alloc(source_memory, LONG, 0);
        test_buffer_t in = test_buffer_alloc(target_memory, room, 0);
        MPI_Request request = MPI_REQUEST_NULL;

        test_buffer_fill(&out, room, LONG);
        MPI_Irecv(in.data, (int)room, MPI_BYTE, left, 0, MPI_COMM_WORLD, &request);
        barrier();
        CHECK_MPI(MPI_Send(out.data, LONG, MPI_BYTE, right, 0, MPI_COMM_WORLD));
        CHECK_MPI_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
        test_buffer_expect(&in, room, room);
        test_buffer_free(&out);
        test_buffer_free(&in);
    }
}

/* With pieces that are small enough to go directly, the counter shows them. */
static void test_pieces_are_sent(void)
{
    CHECK(warm_up(200));
    exchange_uniform(LONG, 1, RECEIVES_FIRST);

    const unsigned long long before = direct_sends();

    exchange_uniform(LONG, 1, RECEIVES_FIRST);
    CHECK(direct_sends() - before >= LONG / KIB);
}

/* Rank 0 goes into MPI_Finalize with messages that have found no room. */
static void test_let_go(void)
{
    static batch_t batch;

    CHECK(warm_up(200));
    batch = batch_create_uniform(8, FLOOD);
    if (test_rank == 0) {
        batch_isend_all(&batch);
        for (int i = 0; i < FLOOD; i++) {
            MPI_Request_free(&batch.sends[i]);
        }
    } else {
        usleep(100 * 1000);
        batch_irecv_all(&batch);
        batch_wait(&batch);
        batch_finish(&batch);
    }
    test_finalize();
    _exit(0);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"lone_messages", test_lone_messages},
        {"stays_on_ucp", test_stays_on_ucp},
        {"every_size", test_every_size},
        {"in_order", test_in_order},
        {"pieces", test_pieces},
        {"pieces_are_sent", test_pieces_are_sent},
        {"let_go", test_let_go},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
