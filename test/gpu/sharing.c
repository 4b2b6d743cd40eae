/* VMM and pool memory that can be exported as descriptors is mapped, and given back when freed. */
#include "config.h"

#include "gpu/common.h"
#include "support/usage.h"

/* More than pool_min_uses. */
#define POOL_USES 10

static const test_memory_t exportable[] = {TEST_VMM_FD, TEST_POOL_FD};

static void use_often(const test_buffer_t *buffer)
{
    for (int use = 0; use < 2 * POOL_USES; use++) {
        gpu_pass(buffer, LARGE, use % 2);
    }
}

static void every_layout_goes_by_ipc(void)
{
    for (size_t pair = 0; pair < TEST_COUNT(exportable) * TEST_COUNT(exportable); pair++) {
        const test_memory_t kind = exportable[test_rank == 0 ? pair / 2 : pair % 2];
        test_buffer_t buffer = test_buffer_alloc(kind, 2 * LARGE, 8);

        use_often(&buffer);
        const unsigned long long before = test_counter("ipc_messages");
        for (int round = 0; round < 2 * GPU_LAYOUTS; round++) {
            test_describe("pair %zu, round %d", pair, round);
            CHECK_MPI(gpu_transfer(&buffer, (gpu_layout_t)(round / 2), round % 2));
        }
        CHECK_EQ(test_counter("ipc_messages") - before, 2 * GPU_LAYOUTS);
        test_buffer_free(&buffer);
    }
}

static void a_collective_maps_them_at_once(void)
{
    for (size_t i = 0; i < TEST_COUNT(exportable); i++) {
        test_buffer_t buffer = test_buffer_alloc(exportable[i], 5 * MIB, 0);
        const unsigned long long before = test_counter("direct_collectives");
        const uint64_t seed = gpu_sum_prepare(&buffer);

        CHECK_MPI(gpu_sum(&buffer));
        test_buffer_expect(&buffer, seed, buffer.size);
        CHECK_EQ(test_counter("direct_collectives") - before, 1);
        test_buffer_free(&buffer);
    }
}

/* The addresses repeat, with new memory behind them. */
static void freed_memory_comes_back(void)
{
    gpu_round_trip(TEST_VMM_FD, LARGE);
    gpu_barrier();
    const size_t available = gpu_free_memory();
    const size_t descriptors = test_usage().descriptors;

    gpu_barrier();
    for (size_t round = 0; round < 8; round++) {
        test_describe("round %zu", round);
        test_buffer_t buffer = test_buffer_alloc(exportable[round / 4], 3 * MIB, 0);

        use_often(&buffer);
        CHECK(test_counter_sum("import_bytes") >= LARGE);
        test_buffer_free(&buffer);
        if (round % 4 == 3) {
            gpu_barrier();
            CHECK(test_counter("import_bytes") % (32 * MIB) == 0); /* only bounce buffers */
            CHECK(!gpu_is_fake() || round > 3 || gpu_free_memory() == available);
            gpu_barrier();
        }
    }
    /* The real driver keeps some of its own for a pool. */
    CHECK(!gpu_is_fake() || (gpu_free_memory() > 0 && test_usage().descriptors <= descriptors));
}

static void short_lived_pool_memory_is_not_mapped(void)
{
    const unsigned long long before = test_counter("bounce_messages");

    for (int round = 0; round < POOL_USES; round++) {
        gpu_round_trip(TEST_POOL_FD, LARGE);
    }
    CHECK_EQ(test_counter("bounce_messages") - before, 2 * POOL_USES);
}

/* More answers than a socket holds come while the receiver is away. */
static void many_requests_at_once(void)
{
    enum {
        BUFFERS = 24
    };
    test_buffer_t buffers[BUFFERS];
    MPI_Request requests[BUFFERS];
    uint64_t seeds[BUFFERS];
    const unsigned long long before = test_counter("ipc_messages");

    for (int i = 0; i < BUFFERS; i++) {
        buffers[i] = test_buffer_alloc(test_rank == 0 ? TEST_VMM_FD : TEST_POOL, LARGE, 0);
        seeds[i] = gpu_prepare(&buffers[i], 0);
        requests[i] = gpu_start(&buffers[i], GPU_CONTIGUOUS, 0);
    }
    for (int turn = 0; turn < 2; turn++) {
        if (test_rank == turn) {
            gpu_signal_raise();
            gpu_signal_await();
        } else {
            gpu_signal_await();
            for (int i = 0, found = 0; i < 100; i++) {
                MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
            }
            gpu_signal_raise();
        }
    }
    MPI_Waitall(BUFFERS, requests, MPI_STATUSES_IGNORE);
    CHECK_EQ(test_counter("ipc_messages") - before, BUFFERS);
    for (int i = 0; i < BUFFERS; i++) {
        test_buffer_expect(&buffers[i], seeds[i], LARGE);
        test_buffer_free(&buffers[i]);
    }
}

/* For a job in which exporting or importing fails. */
static void a_refusal_means_the_bounce_buffer(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_VMM_FD, LARGE, 0);
    const unsigned long long before = test_counter("bounce_messages");

    gpu_warm_up(&buffer);
    CHECK_EQ(test_counter("bounce_messages") - before, MANY_USES);
    CHECK(FAKE(fakecuda_library_calls, "cuMemExportToShareableHandle") <= 2);
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(freed_memory_comes_back),        TEST(every_layout_goes_by_ipc),
        TEST(a_collective_maps_them_at_once), TEST(short_lived_pool_memory_is_not_mapped),
        TEST(many_requests_at_once),          TEST(a_refusal_means_the_bounce_buffer),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
