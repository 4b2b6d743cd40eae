/* The life of windows, and ranks that stay outside MPI. Options: those of rma/common.h. */
#include "config.h"

#include "rma/common.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SIZE = 256 * 1024,
    PART = SIZE / 4,
    NAME_SIZE = 64,
    POLL_US = 500
};

/* Ranks signal by directories, so a test that needs the absent rank in MPI never ends. */
static void raise_signal(const char *test, int rank)
{
    char name[NAME_SIZE];

    snprintf(name, sizeof(name), "%s-%d", test, rank);
    CHECK_EQ(mkdir(name, S_IRWXU), 0);
}

static void await_signal(const char *test, int rank)
{
    char name[NAME_SIZE];

    snprintf(name, sizeof(name), "%s-%d", test, rank);
    while (access(name, F_OK) != 0) {
        usleep(POLL_US);
    }
}

static void await_others(const char *test)
{
    for (int rank = 1; rank < test_ranks; rank++) {
        await_signal(test, rank);
    }
}

static void absent_target(void)
{
    rma_window_t window = rma_window_of_zeros(SIZE);
    test_buffer_t source = rma_origin(PART);
    test_buffer_t back = rma_origin(PART);
    const MPI_Aint counter = rma_at(&window, 0, PART);

    if (test_rank == 0) {
        raise_signal(__func__, 0);
        await_others(__func__);
        CHECK_EQ(rma_read_long(&window.memory, PART), test_ranks * (test_ranks - 1) / 2);
    } else {
        await_signal(__func__, 0);
        test_buffer_fill(&source, (uint64_t)test_rank, PART);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
        MPI_Put(source.data, PART, MPI_BYTE, 0, rma_at(&window, 0, 0), PART, MPI_BYTE, window.win);
        MPI_Win_flush(0, window.win);
        MPI_Get(back.data, PART, MPI_BYTE, 0, rma_at(&window, 0, 0), PART, MPI_BYTE, window.win);
        rma_write_long(&source, 0, test_rank);
        MPI_Accumulate(source.data, 1, MPI_LONG, 0, counter, 1, MPI_LONG, MPI_SUM, window.win);
        MPI_Win_unlock(0, window.win);
        test_buffer_expect(&back, (uint64_t)test_rank, PART);
        raise_signal(__func__, test_rank);
    }
    rma_window_free(&window);
    test_buffer_free(&source);
    test_buffer_free(&back);
}

/* Rank 0 leaves MPI in the midst of an accumulate, which the others must not be kept behind. */
static void absent_origin(void)
{
    rma_window_t window = rma_window_of_zeros(SIZE);
    test_buffer_t one = rma_origin(sizeof(long));
    const int target = test_ranks - 1;

    rma_write_long(&one, 0, 1);
    MPI_Win_lock_all(0, window.win);
    if (test_rank != 0) {
        await_signal(__func__, 0);
    }
    MPI_Accumulate(one.data, 1, MPI_LONG, target, rma_at(&window, target, 0), 1, MPI_LONG, MPI_SUM,
                   window.win);
    if (test_rank == 0) {
        raise_signal(__func__, 0);
        await_others(__func__);
    } else {
        MPI_Win_flush(target, window.win);
        raise_signal(__func__, test_rank);
    }
    MPI_Win_unlock_all(window.win);
    MPI_Barrier(MPI_COMM_WORLD);
    test_note_handover();
    CHECK_EQ(rma_read_long(&window.memory, 0), test_rank == target ? test_ranks : 0);
    rma_window_free(&window);
    test_buffer_free(&one);
}

/* The others have no memory in it, and have not used CUDA when it is made. */
static void one_rank_has_memory(void)
{
    test_buffer_t memory = {0};
    MPI_Win win = MPI_WIN_NULL;

    if (test_rank == 0) {
        memory = test_buffer_alloc(rma_kind("memory", 0), PART, 0);
        test_buffer_fill(&memory, 1, PART);
    }
    MPI_Win_create(memory.data, (MPI_Aint)memory.size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int round = 0; round < 3; round++) {
        test_buffer_t own =
            round == 0 ? test_buffer_alloc(TEST_PAGEABLE, PART, 0) : rma_origin(PART);

        MPI_Win_fence(0, win);
        MPI_Get(own.data, PART, MPI_BYTE, 0, 0, PART, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        test_buffer_expect(&own, 1, PART);
        test_buffer_free(&own);
    }
    MPI_Win_free(&win);
    if (test_rank == 0) {
        test_buffer_free(&memory);
    }
}

/* Regions come and go, and new ones get the addresses of the old. */
static void changing_regions(void)
{
    enum {
        REGIONS = 20,
        LENGTH = 5000
    };
    MPI_Win win = MPI_WIN_NULL;

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (size_t round = 0; round < 3; round++) {
        test_buffer_t source = rma_origin(LENGTH);
        test_buffer_t regions[REGIONS];
        MPI_Aint own[REGIONS];
        MPI_Aint next[REGIONS];

        test_buffer_fill(&source, round, LENGTH);
        for (size_t i = 0; i < REGIONS; i++) {
            regions[i] = test_buffer_alloc(rma_kind("memory", round + i), LENGTH, 0);
            MPI_Win_attach(win, regions[i].data, LENGTH);
            MPI_Get_address(regions[i].data, &own[i]);
        }
        MPI_Sendrecv(own, REGIONS, MPI_AINT, rma_previous(), 0, next, REGIONS, MPI_AINT, rma_next(),
                     0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_fence(0, win);
        for (size_t i = 0; i < REGIONS; i++) {
            MPI_Put(source.data, LENGTH - (int)i, MPI_BYTE, rma_next(), next[i], LENGTH, MPI_BYTE,
                    win);
        }
        MPI_Win_fence(0, win);
        for (size_t i = 0; i < REGIONS; i++) {
            test_buffer_expect(&regions[i], round, LENGTH - i);
            MPI_Win_detach(win, regions[i].data);
            test_buffer_free(&regions[i]);
        }
        test_buffer_free(&source);
    }
    MPI_Win_free(&win);
}

/* Each rank has a window to itself, and one on a communicator that is gone. */
static void other_communicators(void)
{
    test_buffer_t memory = test_buffer_alloc(rma_kind("memory", (size_t)test_rank), PART, 0);
    test_buffer_t source = rma_origin(PART);

    for (int is_alone = 0; is_alone < 2; is_alone++) {
        MPI_Comm comm = MPI_COMM_NULL;
        MPI_Win win = MPI_WIN_NULL;
        const int sender = is_alone ? test_rank : rma_next();

        MPI_Comm_split(MPI_COMM_WORLD, is_alone ? test_rank : 0, -test_rank, &comm);
        MPI_Win_create(memory.data, PART, 1, MPI_INFO_NULL, comm, &win);
        MPI_Comm_free(&comm);
        test_buffer_fill(&source, (uint64_t)test_rank, PART);
        MPI_Win_fence(0, win);
        MPI_Put(source.data, PART, MPI_BYTE, is_alone ? 0 : test_ranks - 1 - rma_previous(), 0,
                PART, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        test_buffer_expect(&memory, (uint64_t)sender, PART);
        MPI_Win_free(&win);
    }
    test_buffer_free(&memory);
    test_buffer_free(&source);
}

static void no_target(void)
{
    rma_window_t window = rma_window_of_zeros(SIZE);
    test_buffer_t own = rma_origin(3 * sizeof(long));
    MPI_Request requests[4];

#define OPERAND own.data, 1, MPI_LONG
#define RESULT own.data + sizeof(long), 1, MPI_LONG
#define NOWHERE MPI_PROC_NULL, SIZE, 1, MPI_LONG
    test_buffer_fill(&own, 1, own.size);
    MPI_Win_lock_all(0, window.win);
    MPI_Put(OPERAND, NOWHERE, window.win);
    MPI_Get(RESULT, NOWHERE, window.win);
    MPI_Accumulate(OPERAND, NOWHERE, MPI_SUM, window.win);
    MPI_Get_accumulate(OPERAND, RESULT, NOWHERE, MPI_SUM, window.win);
    MPI_Rput(OPERAND, NOWHERE, window.win, &requests[0]);
    MPI_Rget(RESULT, NOWHERE, window.win, &requests[1]);
    MPI_Raccumulate(OPERAND, NOWHERE, MPI_SUM, window.win, &requests[2]);
    MPI_Rget_accumulate(OPERAND, RESULT, NOWHERE, MPI_SUM, window.win, &requests[3]);
    MPI_Fetch_and_op(own.data, own.data + sizeof(long), MPI_LONG, MPI_PROC_NULL, SIZE, MPI_SUM,
                     window.win);
    MPI_Compare_and_swap(own.data, own.data + sizeof(long), own.data + 2 * sizeof(long), MPI_LONG,
                         MPI_PROC_NULL, SIZE, window.win);
    MPI_Waitall(TEST_COUNT(requests), requests, MPI_STATUSES_IGNORE);
    MPI_Win_unlock_all(window.win);
    test_buffer_expect(&own, 1, own.size);
    rma_window_free(&window);
    test_buffer_free(&own);
}

/* Windows of Open MPI's components and of the engine take each other's handles, and are used in
 * turn. */
static void handles_reused(void)
{
    enum {
        WINDOWS = 3
    };
    test_buffer_t source = rma_origin(PART);

    for (size_t round = 0; round < RMA_FLAVORS; round++) {
        rma_window_t windows[WINDOWS];

        for (size_t i = 0; i < WINDOWS; i++) {
            windows[i] = rma_window_create((rma_flavor_t)((round + i) % RMA_FLAVORS),
                                           rma_kind("memory", i), SIZE);
            MPI_Win_fence(0, windows[i].win);
        }
        test_buffer_fill(&source, round, PART);
        for (size_t i = 0; i < WINDOWS; i++) {
            MPI_Put(source.data, PART - (int)i, MPI_BYTE, rma_next(),
                    rma_at(&windows[i], rma_next(), 0), PART - (int)i, MPI_BYTE, windows[i].win);
        }
        for (size_t i = 0; i < WINDOWS; i++) {
            MPI_Win_fence(0, windows[i].win);
            test_buffer_expect(&windows[i].memory, round, PART - i);
            rma_window_free(&windows[i]);
        }
    }
    test_buffer_free(&source);
}

/* MPI_Finalize gets it, with an epoch open. */
static void never_freed(void)
{
    static rma_window_t window;
    static test_buffer_t source;

    window = rma_window_of_zeros(SIZE);
    source = rma_origin(PART);
    MPI_Win_lock_all(0, window.win);
    MPI_Put(source.data, PART, MPI_BYTE, rma_next(), rma_at(&window, rma_next(), 0), PART, MPI_BYTE,
            window.win);
    MPI_Win_flush_all(window.win);
    MPI_Barrier(MPI_COMM_WORLD);
    test_note_handover();
    CHECK_EQ(rma_read_long(&window.memory, 0), rma_read_long(&source, 0));
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(one_rank_has_memory), TEST(absent_target),
                                         TEST(absent_origin),       TEST(changing_regions),
                                         TEST(other_communicators), TEST(no_target),
                                         TEST(handles_reused),      TEST(never_freed)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
