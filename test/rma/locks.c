/* Shared and exclusive locks on rank 0's window. Ranks 1 and 2 read; the writer is rank 3 if there
 * is one, else rank 0. Options: those of rma/common.h. */
#include "config.h"

#include "rma/common.h"

#include <unistd.h>

enum {
    HOLD_US = 50 * 1000, /* gives a faulty lock time to show; no result depends on it */
    HANDOVER_US = 20 * 1000,
    POLL_US = 100,
    ROUNDS = 100
};

enum {
    LOCKED_TAG,
    DONE_TAG
};

static rma_window_t window;
static test_buffer_t word;

static bool is_writer(void)
{
    return test_rank == (test_ranks > 3 ? 3 : 0);
}

static bool is_reader(void)
{
    return test_rank == 1 || test_rank == 2;
}

static void open_window(void)
{
    CHECK(test_ranks >= 3);
    window = rma_window_of_zeros(2 * sizeof(long));
    word = rma_origin(sizeof(long));
}

static void close_window(void)
{
    rma_window_free(&window);
    test_buffer_free(&word);
}

static void put(long value)
{
    rma_write_long(&word, 0, value);
    MPI_Put(word.data, 1, MPI_LONG, 0, rma_at(&window, 0, 0), 1, MPI_LONG, window.win);
    MPI_Win_flush(0, window.win);
}

static long get(void)
{
    MPI_Get(word.data, 1, MPI_LONG, 0, rma_at(&window, 0, 0), 1, MPI_LONG, window.win);
    MPI_Win_flush(0, window.win);
    return rma_read_long(&word, 0);
}

static void write_exclusively(long value)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
    put(value);
    MPI_Win_unlock(0, window.win);
}

static void lock_shared(void)
{
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.win);
}

/* One reader asks for rank 0's lock, and the other for all. */
static void writer_keeps_readers_out(void)
{
    open_window();
    if (is_writer()) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        put(1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_writer()) {
        usleep(HOLD_US);
        put(2);
        MPI_Win_unlock(0, window.win);
    } else if (test_rank == 1) {
        lock_shared();
        CHECK_EQ(get(), 2);
        MPI_Win_unlock(0, window.win);
    } else if (test_rank == 2) {
        MPI_Win_lock_all(0, window.win);
        CHECK_EQ(get(), 2);
        MPI_Win_unlock_all(window.win);
    }
    close_window();
}

/* Rank 1 keeps its lock, and so the writer out, until rank 2 has had many of its own. */
static void readers_pass_a_waiting_writer(void)
{
    open_window();
    if (test_rank == 1) {
        lock_shared();
        CHECK_EQ(get(), 0);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_writer()) {
        write_exclusively(1);
    } else if (test_rank == 1) {
        MPI_Recv(NULL, 0, MPI_BYTE, 2, DONE_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(get(), 0);
        MPI_Win_unlock(0, window.win);
    } else if (test_rank == 2) {
        usleep(HOLD_US);
        for (int round = 0; round < ROUNDS; round++) {
            lock_shared();
            CHECK_EQ(get(), 0);
            MPI_Win_unlock(0, window.win);
        }
        MPI_Send(NULL, 0, MPI_BYTE, 1, DONE_TAG, MPI_COMM_WORLD);
    }
    close_window();
}

static void await_handover(int other)
{
    const double start = MPI_Wtime();
    int has_locked = 0;

    while (!has_locked && MPI_Wtime() - start < HANDOVER_US * 1e-6) {
        usleep(POLL_US);
        MPI_Iprobe(other, LOCKED_TAG, MPI_COMM_WORLD, &has_locked, MPI_STATUS_IGNORE);
    }
    if (has_locked) {
        MPI_Recv(NULL, 0, MPI_BYTE, other, LOCKED_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* Each reader lets go only when the other has the lock again, or is slow to get it. They go on
 * until they see what the writer writes, so the test ends only if the writer gets its turn. */
static void writer_is_not_starved(void)
{
    const int other = 3 - test_rank;

    open_window();
    if (test_rank == 1) {
        lock_shared();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_writer()) {
        write_exclusively(1);
    } else if (is_reader()) {
        MPI_Status status = {.MPI_TAG = LOCKED_TAG};

        if (test_rank == 1) {
            await_handover(other);
            MPI_Win_unlock(0, window.win);
        }
        for (long value = 0; value == 0;) {
            lock_shared();
            value = get();
            MPI_Send(NULL, 0, MPI_BYTE, other, LOCKED_TAG, MPI_COMM_WORLD);
            await_handover(other);
            MPI_Win_unlock(0, window.win);
        }
        MPI_Send(NULL, 0, MPI_BYTE, other, DONE_TAG, MPI_COMM_WORLD);
        while (status.MPI_TAG != DONE_TAG) {
            MPI_Recv(NULL, 0, MPI_BYTE, other, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        }
    }
    close_window();
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(writer_keeps_readers_out),
                                         TEST(readers_pass_a_waiting_writer),
                                         TEST(writer_is_not_starved)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
