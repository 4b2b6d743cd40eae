/* Counts the bytes that this process's kernels and copies move between the GPUs and the host. */
#include "config.h"

#include "fakecuda/driver.h"

_Static_assert(FAKECUDA_HOST == FAKE_HOST_DEVICE, "one number stands for the host");

/* Written without the lock, by the one piece of work that is running. */
static uint64_t moved[FAKECUDA_HOST + 1][FAKECUDA_HOST + 1];

uint64_t *fake_link(int from, int to)
{
    if (from < 0 || from > FAKECUDA_HOST || to < 0 || to > FAKECUDA_HOST) {
        fake_abort("there is no link from %d to %d", from, to);
    }
    return &moved[from][to];
}

uint64_t fakecuda_bytes_moved(int from, int to)
{
    return __atomic_load_n(fake_link(from, to), __ATOMIC_RELAXED);
}
