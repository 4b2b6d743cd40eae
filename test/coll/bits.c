/* Sums floats whose rounding depends on the order. Every rank must get the same bits, whatever the
 * memory and the form, and whoever is late. Prints their hashes, so that two runs can be compared.
 * Unless ordered=0, they must be those of a sum in rank order. */
#include "config.h"

#include "coll/draw.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    LATE_US = 3000
};

/* Across nodes the order is another, and a misaligned buffer has the call staged. */
static bool is_ordered(void)
{
    return 0 != test_number_option("ordered", 1);
}

static float inexact(int rank, int index)
{
    test_random_t random = {(uint64_t)index * MAX_PEERS + (uint64_t)rank};
    const uint64_t bits = test_random_next(&random);
    return (float)(bits >> 40) / (float)(3U << bits % 20);
}

static unsigned long long hash_of(const void *data, size_t size)
{
    unsigned long long hash = 0;
    for (size_t i = 0; i < size; i++) {
        hash = hash * 1000003 + ((const uint8_t *)data)[i];
    }
    return hash;
}

static void check_sums(const float *values, int count, int ranks)
{
    const float tolerance = is_ordered() ? 0 : 1e-6F;
    for (int i = 0; i < count; i++) {
        float sum = inexact(0, i);
        for (int rank = 1; rank < ranks; rank++) {
            sum += inexact(rank, i);
        }
        CHECK_MSG(fabsf(values[i] - sum) <= sum * tolerance, "element %d is %a, not %a", i,
                  values[i], sum);
    }
}

/* The variant decides the form, the kinds of memory, the alignment and the late rank. */
static unsigned long long sum_inexact(collective_t collective, int count, int variant)
{
    const size_t size = (size_t)count * sizeof(float);
    trial_t drawn = {.seed = (uint64_t)variant, .receive_memory = TEST_DEVICE};
    if (variant >= FORMS) {
        use_any_gpu_memory(&drawn);
    }
    test_describe("%s of %d floats, variant %d", collective_name(collective), count, variant);
    float *values = test_calloc(1, size);
    for (int i = 0; i < count; i++) {
        values[i] = inexact(test_rank, i);
    }
    const bool is_misaligned = is_ordered() && variant == FORMS + test_rank;
    test_buffer_t buffer = test_buffer_alloc(drawn.receive_memory, size, is_misaligned ? 2 : 0);
    test_buffer_write(&buffer, 0, values, size);
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(variant % test_ranks == test_rank ? LATE_US : 0);
    call_complete(&(call_t){collective, (form_t)(variant % FORMS), MPI_COMM_WORLD, .op = MPI_SUM,
                            .send = {.address = MPI_IN_PLACE},
                            .receive = {buffer.data, .counts = {count}, .types = {MPI_FLOAT}}});
    test_buffer_read(&buffer, 0, values, size);
    test_buffer_free(&buffer);
    if (0 == variant) {
        check_sums(values, count, SCAN == collective ? test_rank + 1 : test_ranks);
    }
    const unsigned long long hash = hash_of(values, size);
    free(values);
    return hash;
}

static unsigned long long sum_in_every_way(collective_t collective, int count)
{
    const unsigned long long hash = sum_inexact(collective, count, 0);
    for (int variant = 1; variant < 2 * FORMS; variant++) {
        CHECK_EQ(sum_inexact(collective, count, variant), hash);
    }
    return hash;
}

static void allreduce(int count)
{
    const unsigned long long hash = sum_in_every_way(ALLREDUCE, count);
    unsigned long long first = hash;
    MPI_Bcast(&first, 1, MPI_UNSIGNED_LONG_LONG, 0, MPI_COMM_WORLD);
    CHECK_EQ(hash, first);
    if (0 == test_rank) {
        printf("bits %llx\n", hash);
    }
}

static void test_small(void)
{
    allreduce(FEW);
    allreduce(MANY);
    sum_in_every_way(SCAN, MANY);
}

static void test_large(void)
{
    allreduce(10 * MANY + 1);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {{"small", test_small}, {"large", test_large}};
    return trials_main(argc, argv, tests, TEST_COUNT(tests));
}
