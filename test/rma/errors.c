/* Calls that must fail, and leave the window as it was. Options: those of rma/common.h. */
#include "config.h"

#include "rma/common.h"

#include <stdint.h>
#include <stdlib.h>

enum {
    SIZE = 8192,
    WORDS = 4
};

static rma_window_t open_window(void)
{
    const rma_window_t window =
        rma_window_create(rma_flavor(), rma_kind("memory", (size_t)test_rank), SIZE);

    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    return window;
}

/* The window has not changed, and still works. */
static void close_window(rma_window_t *window)
{
    test_buffer_t own = rma_origin(SIZE / 2);

    MPI_Barrier(MPI_COMM_WORLD);
    test_buffer_expect(&window->memory, 0, 0);
    test_buffer_fill(&own, 1, own.size);
    CHECK_MPI(MPI_Win_fence(0, window->win));
    CHECK_MPI(MPI_Put(own.data, SIZE / 2, MPI_BYTE, rma_next(), rma_at(window, rma_next(), 0),
                      SIZE / 2, MPI_BYTE, window->win));
    CHECK_MPI(MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win));
    test_buffer_expect(&window->memory, 1, own.size);
    test_buffer_free(&own);
    rma_window_free(window);
}

/* Only the target knows what a dynamic window has on another node, so the flush may be the one. */
static void expect_out_of_range(const rma_window_t *window, int result)
{
    const int flushed = MPI_Win_flush(rma_next(), window->win);

    if (result == MPI_SUCCESS && window->flavor == RMA_DYNAMIC) {
        CHECK_MPI_ERROR(flushed, MPI_ERR_RMA_RANGE);
    } else {
        CHECK_MPI_ERROR(result, MPI_ERR_RMA_RANGE);
        CHECK_MPI(flushed);
    }
}

/* For `type`, which holds WORDS longs. */
static void try_each_call(const rma_window_t *window, MPI_Aint at, MPI_Datatype type)
{
    test_buffer_t operand = rma_origin(WORDS * sizeof(long));
    test_buffer_t result = rma_origin(WORDS * sizeof(long));
    MPI_Win win = window->win;
    MPI_Request request = MPI_REQUEST_NULL;

#define OPERAND operand.data, WORDS, MPI_LONG
#define RESULT result.data, WORDS, MPI_LONG
#define TARGET rma_next(), at, 1, type
    test_buffer_fill(&operand, 2, operand.size);
    expect_out_of_range(window, MPI_Put(OPERAND, TARGET, win));
    expect_out_of_range(window, MPI_Get(RESULT, TARGET, win));
    expect_out_of_range(window, MPI_Accumulate(OPERAND, TARGET, MPI_SUM, win));
    expect_out_of_range(window, MPI_Get_accumulate(OPERAND, RESULT, TARGET, MPI_REPLACE, win));

    const int started = MPI_Rget(RESULT, TARGET, win, &request);

    CHECK_MPI_ERROR(started == MPI_SUCCESS ? MPI_Wait(&request, MPI_STATUS_IGNORE) : started,
                    MPI_ERR_RMA_RANGE);
    test_buffer_expect(&result, 0, 0);
    test_buffer_free(&operand);
    test_buffer_free(&result);
}

static void try_type(const rma_window_t *window, MPI_Aint at, MPI_Datatype type)
{
    MPI_Type_commit(&type);
    try_each_call(window, at, type);
    MPI_Type_free(&type);
}

static void out_of_range(void)
{
    rma_window_t window = open_window();
    /* The guard bytes lie within a window that MPI has allocated. */
    const size_t margin = window.flavor == RMA_ALLOCATE ? TEST_GUARD_SIZE : 0;
    const MPI_Aint start = rma_at(&window, rma_next(), 0);
    const MPI_Aint end = rma_at(&window, rma_next(), SIZE + margin);
    const int beyond = (int)((SIZE + margin) / sizeof(long));
    test_buffer_t word = rma_origin(3 * sizeof(long));
    MPI_Datatype type = MPI_DATATYPE_NULL;

    CHECK_MPI(MPI_Win_lock_all(0, window.win));
    test_describe("one word too far");
    MPI_Type_contiguous(WORDS, MPI_LONG, &type);
    try_type(&window, rma_at(&window, rma_next(), SIZE + margin - (WORDS - 1) * sizeof(long)),
             type);
    test_describe("a displacement that overflows");
    MPI_Type_contiguous(WORDS, MPI_LONG, &type);
    try_type(&window, window.flavor == RMA_DYNAMIC ? -8 : ((MPI_Aint)1 << 61) + start, type);
    test_describe("one block beyond the end");
    MPI_Type_create_indexed_block(WORDS, 1, (const int[]){0, 2, beyond, 5}, MPI_LONG, &type);
    try_type(&window, start, type);
    test_describe("one block before the start");
    MPI_Type_vector(2, WORDS / 2, -WORDS - (int)(margin / sizeof(long)), MPI_LONG, &type);
    try_type(&window, start, type);
    test_describe("single words");
    expect_out_of_range(&window, MPI_Fetch_and_op(word.data, word.data + 8, MPI_LONG, rma_next(),
                                                  end, MPI_SUM, window.win));
    expect_out_of_range(&window, MPI_Compare_and_swap(word.data, word.data + 8, word.data + 16,
                                                      MPI_LONG, rma_next(), end, window.win));
    CHECK_MPI(MPI_Put(word.data, 0, MPI_LONG, rma_next(), end, 0, MPI_LONG, window.win));
    CHECK_MPI(MPI_Win_unlock_all(window.win));
    test_buffer_expect(&word, 0, 0);
    test_buffer_free(&word);
    close_window(&window);
}

static void wrong_epoch(void)
{
    rma_window_t window = open_window();
    test_buffer_t own = rma_origin(sizeof(long));
    MPI_Group self = rma_group_of(test_rank);
    MPI_Win win = window.win;
    const int next = rma_next();
    int flag = 0;

#define REFUSED(call) CHECK_MPI_ERROR(call, MPI_ERR_RMA_SYNC)
#define PUT MPI_Put(own.data, 1, MPI_LONG, next, rma_at(&window, next, 0), 1, MPI_LONG, win)
    test_buffer_fill(&own, 2, own.size);
    REFUSED(PUT);
    REFUSED(MPI_Win_unlock(next, win));
    REFUSED(MPI_Win_unlock_all(win));
    REFUSED(MPI_Win_flush(next, win));
    REFUSED(MPI_Win_flush_all(win));
    REFUSED(MPI_Win_complete(win));
    REFUSED(MPI_Win_wait(win));
    REFUSED(MPI_Win_test(win, &flag));

    CHECK_MPI(MPI_Win_lock(MPI_LOCK_SHARED, test_rank, 0, win));
    REFUSED(PUT);
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, test_rank, 0, win));
    REFUSED(MPI_Win_lock_all(0, win));
    REFUSED(MPI_Win_start(self, 0, win));
    REFUSED(MPI_Win_fence(0, win));
    CHECK_MPI_ERROR(MPI_Win_flush(test_ranks, win), MPI_ERR_RANK);
    CHECK_MPI(MPI_Win_unlock(test_rank, win));

    CHECK_MPI(MPI_Win_post(self, 0, win));
    CHECK_MPI(MPI_Win_start(self, 0, win));
    REFUSED(PUT);
    REFUSED(MPI_Win_post(self, 0, win));
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win));
    CHECK_MPI(MPI_Win_complete(win));
    CHECK_MPI(MPI_Win_wait(win));

    CHECK_MPI(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    REFUSED(PUT);
    MPI_Group_free(&self);
    test_buffer_free(&own);
    close_window(&window);
}

static void bad_arguments(void)
{
    rma_window_t window = open_window();
    test_buffer_t own = rma_origin(2 * sizeof(long));
    test_buffer_t freed = test_buffer_alloc(TEST_DEVICE, 4 << 20, 0);
    void *gone = freed.data;
    const MPI_Aint at = rma_at(&window, rma_next(), 0);

    test_buffer_free(&freed);
    CHECK_MPI(MPI_Win_lock_all(0, window.win));
    CHECK_MPI_ERROR(MPI_Put(own.data, 2, MPI_LONG, rma_next(), at, 1, MPI_LONG, window.win),
                    MPI_ERR_TRUNCATE);
    CHECK_MPI_ERROR(MPI_Get(own.data, 1, MPI_LONG, rma_next(), at, 2, MPI_LONG, window.win),
                    MPI_ERR_TRUNCATE);
    CHECK_MPI_ERROR(
        MPI_Fetch_and_op(own.data, own.data + 8, MPI_DOUBLE, rma_next(), at, MPI_BXOR, window.win),
        MPI_ERR_OP);
    CHECK_MPI_ERROR(MPI_Put(gone, 1, MPI_LONG, rma_next(), at, 1, MPI_LONG, window.win),
                    MPI_ERR_BUFFER);
    CHECK_MPI(MPI_Win_unlock_all(window.win));
    test_buffer_free(&own);
    close_window(&window);
}

static void attachments(void)
{
    rma_window_t window = open_window();
    uint8_t *data = window.memory.data;

    if (window.flavor == RMA_DYNAMIC) {
        CHECK_MPI_ERROR(MPI_Win_attach(window.win, data + 8, 8), MPI_ERR_RMA_ATTACH);
        CHECK_MPI_ERROR(MPI_Win_attach(window.win, data - 8, 9), MPI_ERR_RMA_ATTACH);
        CHECK(MPI_Win_detach(window.win, data + 8) != MPI_SUCCESS);
    } else {
        CHECK_MPI_ERROR(MPI_Win_attach(window.win, data, 8), MPI_ERR_RMA_FLAVOR);
    }
    close_window(&window);
}

/* Each rank in turn passes more memory than it has. */
static void failed_creation(void)
{
    test_buffer_t memory = test_buffer_alloc(TEST_DEVICE, SIZE, 0);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int culprit = 0; culprit < test_ranks; culprit++) {
        MPI_Win win = MPI_WIN_NULL;

        CHECK_MPI_ERROR(MPI_Win_create(memory.data, culprit == test_rank ? (MPI_Aint)1 << 40 : SIZE,
                                       1, MPI_INFO_NULL, MPI_COMM_WORLD, &win),
                        MPI_ERR_WIN);
        CHECK(win == MPI_WIN_NULL);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    test_buffer_free(&memory);

    rma_window_t window = open_window();

    close_window(&window);
}

static void failed_allocation(void)
{
    MPI_Win win = MPI_WIN_NULL;
    void *base = NULL;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Win_allocate(test_rank == 1 ? (MPI_Aint)1 << 60 : SIZE, 1, MPI_INFO_NULL,
                           MPI_COMM_WORLD, (void *)&base, &win) != MPI_SUCCESS);
    CHECK(MPI_Win_allocate_shared(test_rank == 1 ? (MPI_Aint)1 << 60 : SIZE, 1, MPI_INFO_NULL,
                                  MPI_COMM_WORLD, (void *)&base, &win) != MPI_SUCCESS);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(out_of_range),    TEST(wrong_epoch),
                                         TEST(bad_arguments),   TEST(attachments),
                                         TEST(failed_creation), TEST(failed_allocation)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
