/* Epochs end although a kernel of the program's, which waits for them, fills the GPU. */
#include "config.h"

#include "gpu/common.h"
#include "rma/common.h"

#include <stdlib.h>

static void beside_a_kernel(void)
{
    const gpu_spinner_t spinner = gpu_spinner_create();
    rma_window_t window = rma_window_of_zeros(4 * LARGE);
    test_buffer_t source = rma_origin(LARGE);
    const int words = (int)(LARGE / sizeof(long));
    uint8_t *actual = NULL;

    test_buffer_fill(&source, (uint64_t)test_rank, LARGE);
    gpu_barrier();
    if (test_rank == 0) {
        gpu_spinner_start(&spinner, true);
    }
    MPI_Win_fence(0, window.win);
    MPI_Put(source.data, words, MPI_LONG, rma_next(), rma_at(&window, rma_next(), 0), words,
            MPI_LONG, window.win);
    MPI_Accumulate(source.data, words, MPI_LONG, rma_next(), rma_at(&window, rma_next(), LARGE),
                   words, MPI_LONG, MPI_SUM, window.win);
    MPI_Win_fence(0, window.win);
    if (test_rank == 0) {
        gpu_spinner_stop(&spinner);
    }
    gpu_barrier();
    actual = test_buffer_snapshot(&window.memory);
    test_pattern_expect(actual, LARGE, (uint64_t)rma_previous(), 0);
    test_pattern_expect(actual + LARGE, LARGE, (uint64_t)rma_previous(), 0);
    free(actual);
    rma_window_free(&window);
    test_buffer_free(&source);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(beside_a_kernel)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
