/* A tour of the one-sided paths for the fake driver to make calls fail in. Each epoch must give the
 * right bytes or an error on every rank, and a second tour must go well. Prints the calls that the
 * library made. */
#include "config.h"

#include "gpu/common.h"
#include "rma/common.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool has_failed;

static bool succeeded(int result)
{
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;

    if (result != MPI_SUCCESS) {
        has_failed = true;
        MPI_Error_string(result, text, &length);
        printf("rank %d: an operation failed: %s\n", test_rank, text);
    }
    return result == MPI_SUCCESS;
}

/* On how many ranks? */
static int count(bool condition)
{
    int ranks = condition;

    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return ranks;
}

/* An exclusive or into zeros is a put that goes through the arithmetic. */
static void run_epoch(MPI_Win win, const test_buffer_t *memory, const test_buffer_t *source,
                      gpu_layout_t layout, bool accumulates)
{
    const uint64_t seed = gpu_new_seed();
    uint8_t *expected = test_calloc(memory->size, 1);
    uint8_t *pattern = test_calloc(memory->size, 1);
    MPI_Datatype type = gpu_layout_type(layout, memory->size);

    test_buffer_write(memory, 0, expected, memory->size);
    test_buffer_fill(source, seed, source->size);
    test_pattern_fill(pattern, memory->size, seed, 0);
    MPI_Sendrecv(pattern, 1, type, 0, 0, expected, 1, type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);

    const bool is_opened = succeeded(MPI_Win_fence(0, win));
    const bool is_issued = succeeded(
        accumulates ? MPI_Accumulate(source->data, 1, type, rma_next(), 0, 1, type, MPI_BXOR, win)
                    : MPI_Put(source->data, 1, type, rma_next(), 0, 1, type, win));
    const bool is_closed = succeeded(MPI_Win_fence(0, win));

    /* The targets of a window that the engine has hear of a failure too. */
    CHECK(test_memory_is_host(memory->kind) || count(is_closed) % test_ranks == 0);
    if (count(is_opened && is_issued && is_closed) == test_ranks) {
        uint8_t *actual = test_buffer_snapshot(memory);

        test_bytes_expect(actual, expected, memory->size);
        free(actual);
    }
    MPI_Type_free(&type);
    free(expected);
    free(pattern);
}

static void visit(test_memory_t window_kind, test_memory_t origin_kind, size_t size)
{
    test_buffer_t memory = test_buffer_alloc(window_kind, size, 0);
    test_buffer_t source = test_buffer_alloc(origin_kind, size, 0);
    MPI_Win win = MPI_WIN_NULL;

    test_describe("from %s to %s, %zu bytes", test_memory_name(origin_kind),
                  test_memory_name(window_kind), size);

    const int made = count(succeeded(
        MPI_Win_create(memory.data, (MPI_Aint)size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win)));

    CHECK_EQ(made % test_ranks, 0);
    if (made != 0) {
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        for (int epoch = 0; epoch < 2 * GPU_LAYOUTS; epoch++) {
            run_epoch(win, &memory, &source, (gpu_layout_t)(epoch / 2), epoch % 2 != 0);
        }
        CHECK_MPI(MPI_Win_free(&win));
    }
    test_buffer_free(&memory);
    test_buffer_free(&source);
}

static void tour(void)
{
    visit(TEST_DEVICE, TEST_DEVICE, LARGE);
    visit(TEST_DEVICE, TEST_PAGEABLE, SMALL);
    visit(TEST_POOL, TEST_DEVICE, LARGE);
    visit(TEST_VMM_FD, TEST_POOL, LARGE);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK_EQ(setvbuf(stdout, NULL, _IOLBF, 0), 0);
    test_cuda_context();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    tour();
    MPI_Barrier(MPI_COMM_WORLD); /* so that closing the last mappings is always part of it */
    FAKE(fakecuda_suspend_failures, true);
    gpu_barrier();
    has_failed = false;
    tour();
    CHECK(!has_failed);
    printf("rank %d: windows recovered\n", test_rank);
    test_finalize();
    for (size_t i = 0; FAKE(fakecuda_called_function, i) != NULL; i++) {
        const char *name = FAKE(fakecuda_called_function, i);

        printf("rank %d called %s %" PRIu64 " times\n", test_rank, name,
               FAKE(fakecuda_library_calls, name));
    }
    return EXIT_SUCCESS;
}
