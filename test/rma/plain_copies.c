/* A plain copy into a window may return before it has landed, and a peer's get must see it all the
 * same. Options: those of rma/common.h, with memory on the GPU. */
#include "config.h"

#include "gpu/common.h"
#include "rma/common.h"

enum {
    ROUNDS = 4
};

static long get_from_next(const rma_window_t *window)
{
    static long seen;

    MPI_Get(&seen, 1, MPI_LONG, rma_next(), rma_at(window, rma_next(), 0), 1, MPI_LONG,
            window->win);
    MPI_Win_fence(0, window->win);
    return seen;
}

static void a_fence_waits_for_them(void)
{
    rma_window_t window = rma_window_of_zeros(LARGE);

    for (long round = 1; round <= ROUNDS; round++) {
        CU(cuMemcpyHtoD, (uintptr_t)window.memory.data, &round, sizeof(round));
        MPI_Win_fence(0, window.win);
        CHECK_EQ(get_from_next(&window), round);
    }
    rma_window_free(&window);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(a_fence_waits_for_them)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
