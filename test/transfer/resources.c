/* What a job takes from the machine, and what it does with little. */
#include "config.h"

#include "support/usage.h"
#include "transfer/batch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>

static void test_all_pairs(void)
{
    for (int distance = 0; distance < test_ranks; distance++) {
        batch_t batch = batch_create_on(MPI_COMM_WORLD, (test_rank + distance) % test_ranks,
                                        (test_rank + test_ranks - distance) % test_ranks,
                                        sample_sizes, SAMPLES - 1);

        batch_irecv_all(&batch);
        batch_isend_all(&batch);
        batch_wait(&batch);
        batch_finish(&batch);
    }
}

/* Every rank maps the node's whole segment, so its share is that size over the ranks. */
static void test_footprint(void)
{
    const size_t share = test_usage().segment_bytes / test_ranks;

    CHECK_MSG(share > 0 && share < 8 * MIB, "%zu bytes of shared memory a rank", share);
    if (test_rank == 0) {
        printf("%zu KiB of shared memory a rank\n", share / KIB);
    }
}

static void test_no_descriptors_left(void)
{
    struct rlimit limit;

    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    const struct rlimit low = {test_usage().descriptors, limit.rlim_max};
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
    while (open("/dev/null", O_RDONLY) >= 0) {
    }
    test_all_pairs();
    exchange_around(MPI_COMM_WORLD);
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"all_pairs", test_all_pairs},
        {"footprint", test_footprint},
        {"no_descriptors_left", test_no_descriptors_left},
    };

    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
