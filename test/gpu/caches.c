/* The export and import caches: stale mappings, limits, and freed memory coming back. */
#include "config.h"

#include "gpu/common.h"

#define BLOCK (2 * MIB)
/* A buffer of this size and its guards fill a block of the driver exactly. */
#define BLOCK_DATA (BLOCK - 2 * TEST_GUARD_SIZE)

static void expect_only_ipc(unsigned long long ipc_before, unsigned long long messages)
{
    CHECK_EQ(test_counter("ipc_messages") - ipc_before, messages);
}

static void reuse_an_address(size_t size, unsigned uses)
{
    const void *previous = NULL;
    bool repeated = false;

    for (unsigned round = 0; round < gpu_rounds(200, 12); round++) {
        test_describe("%zu bytes, round %u", size, round);
        test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, size, round % 2 * 128);

        repeated = repeated || buffer.base == previous;
        previous = buffer.base;
        for (unsigned use = 0; use < uses; use++) {
            (round % 4 < 2 ? gpu_pass : gpu_pull)(&buffer, size, (int)((round / 4 + use) % 2));
        }
        test_buffer_free(&buffer);
    }
    CHECK(repeated);
}

static void same_address_again(void)
{
    const unsigned long long before = test_counter("ipc_messages");

    reuse_an_address(LARGE, 1);
    reuse_an_address(MIB + 8, 1);
    expect_only_ipc(before, 2 * gpu_rounds(200, 12));
    reuse_an_address(SMALL, MANY_USES);
}

static void pull_from_fresh_allocations(size_t count, size_t size)
{
    test_buffer_t buffers[3];

    for (size_t i = 0; i < count; i++) {
        buffers[i] = test_buffer_alloc(TEST_DEVICE, size, 0);
    }
    for (size_t i = 0; i < count; i++) {
        gpu_pull(&buffers[i], size, 0);
    }
    for (size_t i = 0; i < count; i++) {
        test_buffer_free(&buffers[i]);
    }
}

static void overlapping_allocations(void)
{
    /* The driver gives each of the larger size a block, and packs the smaller into one. */
    const size_t sizes[] = {BLOCK_DATA, LARGE};
    const unsigned long long before = test_counter("ipc_messages");

    for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
        pull_from_fresh_allocations(3, sizes[i]);
        pull_from_fresh_allocations(1, 3 * sizes[i]);
        pull_from_fresh_allocations(3, sizes[i]);
    }
    expect_only_ipc(before, 14);
}

/* The two allocations do not overlap, but the blocks that the driver shares for them do. */
static void overlapping_blocks(void)
{
    const unsigned long long before = test_counter("ipc_messages");

    pull_from_fresh_allocations(1, LARGE);
    test_buffer_t unsent = test_buffer_alloc(TEST_DEVICE, 4 * LARGE, 0);
    pull_from_fresh_allocations(1, LARGE);
    test_buffer_free(&unsent);
    pull_from_fresh_allocations(1, LARGE);
    expect_only_ipc(before, 3);
}

/* A small allocation's block is freed and made anew, while many other exports stay alive. */
static void overlapping_blocks_among_many(void)
{
    enum {
        OTHERS = 100
    };
    CUdeviceptr others[OTHERS];
    test_buffer_t view = {.kind = TEST_DEVICE, .size = LARGE, .context = test_cuda_context()};

    for (size_t i = 0; i < OTHERS; i++) {
        CU(cuMemAlloc, &others[i], BLOCK);
        view.data = (uint8_t *)gpu_pointer(others[i]) + TEST_GUARD_SIZE;
        gpu_pass(&view, LARGE, 0);
    }
    for (int round = 0; round < 8; round++) {
        test_buffer_t old = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
        test_buffer_t unsent = test_buffer_alloc(TEST_DEVICE, 4 * LARGE, 0);

        gpu_pull(&old, LARGE, 0);
        pull_from_fresh_allocations(3, BLOCK_DATA);
        test_buffer_free(&old);
        test_buffer_free(&unsent);
        unsent = test_buffer_alloc(TEST_DEVICE, 4 * LARGE, 0);
        pull_from_fresh_allocations(1, LARGE);
        test_buffer_free(&unsent);
    }
    for (size_t i = 0; i < OTHERS; i++) {
        CU(cuMemFree, others[i]);
    }
}

/* The first half of each allocation is sent in slices, and the second half receives. */
static void more_in_flight_than_entries(void)
{
    enum {
        ALLOCATIONS = 32,
        SLICES = 3
    };
    const size_t half = SLICES * LARGE;
    const int peer = 1 - test_rank;
    test_buffer_t buffers[ALLOCATIONS];
    MPI_Request requests[ALLOCATIONS * SLICES * 2];
    static uint8_t received[SLICES * LARGE];
    int count = 0;

    for (size_t i = 0; i < ALLOCATIONS; i++) {
        buffers[i] = test_buffer_alloc(TEST_DEVICE, 2 * half, 0);
        test_buffer_fill(&buffers[i], 2 * i + (size_t)test_rank, half);
    }
    for (size_t offset = 0; offset < half; offset += LARGE) {
        for (size_t i = 0; i < ALLOCATIONS; i++) {
            MPI_Irecv(buffers[i].data + half + offset, LARGE, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                      &requests[count++]);
            MPI_Isend(buffers[i].data + offset, LARGE, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                      &requests[count++]);
        }
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (size_t i = 0; i < ALLOCATIONS; i++) {
        test_buffer_read(&buffers[i], half, received, half);
        test_pattern_expect(received, half, 2 * i + (size_t)peer, 0);
        test_buffer_free(&buffers[i]);
    }
}

/* Rank 0 sends from allocations that it frees, each at a new address. The options entries and
 * bytes repeat the job's limits. */
static void limits_hold(void)
{
    enum {
        ROUNDS = 24
    };
    const size_t size = 4 * BLOCK - 2 * TEST_GUARD_SIZE;
    const size_t entries = test_number_option("entries", SIZE_MAX);
    const size_t bytes = test_number_option("bytes", entries * 4 * BLOCK);
    test_buffer_t target = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    CUdeviceptr placeholders[ROUNDS];

    gpu_warm_up(&target);
    const size_t available = gpu_free_memory();
    for (size_t round = 0; round < ROUNDS; round++) {
        test_describe("round %zu", round);
        if (test_rank == 1) {
            gpu_pull(&target, LARGE, 0);
            CHECK(test_counter("import_entries") <= entries);
            CHECK(test_counter("import_bytes") <= bytes);
            continue;
        }
        test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, size, 0);
        gpu_pull(&buffer, LARGE, 0);
        test_buffer_free(&buffer);
        CU(cuMemAddressReserve, &placeholders[round], 4 * BLOCK, 0, 0, 0);
        /* Other jobs share a real GPU. One allocation may be on its way out. */
        CHECK(!gpu_is_fake() || gpu_free_memory() + bytes + 4 * BLOCK >= available);
    }
    for (size_t round = 0; round < ROUNDS && test_rank == 0; round++) {
        CU(cuMemAddressFree, placeholders[round], 4 * BLOCK);
    }
    test_buffer_free(&target);
}

static void memory_stays_flat(void)
{
    gpu_round_trip(TEST_DEVICE, BLOCK_DATA);
    const size_t available = gpu_free_memory();

    for (unsigned round = 0; round < gpu_rounds(100, 20); round++) {
        pull_from_fresh_allocations(1, BLOCK_DATA);
        /* Each rank's allocation of this round and of the last. */
        CHECK(!gpu_is_fake() || gpu_free_memory() + 4 * BLOCK >= available);
        CHECK(test_counter("import_entries") <= 4);
    }
}

static void pass_small_fresh_buffers(unsigned rounds, size_t entries)
{
    for (unsigned round = 0; round < rounds; round++) {
        test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, SMALL + round % 64 * 64, 0);

        gpu_pass(&buffer, SMALL, 0);
        test_buffer_free(&buffer);
        CHECK(test_counter("import_entries") <= entries);
    }
}

/* A receiver does open the handle of a sender that the scheduler keeps away, so a few may. */
static void small_messages_open_nothing(void)
{
    enum {
        HUGE_ROUNDS = 6
    };
    const unsigned rounds = gpu_rounds(1000, 30);
    unsigned long long before = test_counter("import_misses");

    pass_small_fresh_buffers(rounds, SIZE_MAX);
    CHECK(test_counter("import_misses") - before <= rounds / 10);
    before = test_counter("import_misses");
    for (int round = 0; round < HUGE_ROUNDS; round++) {
        test_buffer_t huge = test_buffer_alloc(TEST_DEVICE, 8 * MIB, 0);

        gpu_pass(&huge, 4 * KIB, 0);
        test_buffer_free(&huge);
    }
    CHECK(test_counter("import_misses") - before <= HUGE_ROUNDS / 2);
}

/* For a job in which a small message goes by IPC, unless its receive comes late. */
static void small_allocations_stay_bounded(void)
{
    const unsigned long long before = test_counter("ipc_messages");
    const unsigned rounds = gpu_rounds(5000, 50);

    pass_small_fresh_buffers(rounds, test_number_option("entries", 0));
    CHECK(test_counter("ipc_messages") > before);
}

static void mappings_are_reused(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    const unsigned long long misses = test_counter("import_misses");
    const unsigned long long hits = test_counter("import_hits");

    for (int i = 0; i < MANY_USES; i++) {
        gpu_pull(&buffer, LARGE, 0);
    }
    CHECK_EQ(test_counter("import_misses") - misses, test_rank);
    CHECK(test_rank == 0 || test_counter("import_hits") - hits >= MANY_USES - 1);
    test_buffer_free(&buffer);
}

static void a_barrier_returns_freed_memory(void)
{
    const size_t size = 4096 * MIB;
    test_buffer_t buffer = {.kind = TEST_DEVICE, .size = LARGE, .context = test_cuda_context()};
    CUdeviceptr address = 0;

    gpu_round_trip(TEST_DEVICE, LARGE);
    gpu_barrier();
    const size_t available = gpu_free_memory();
    gpu_barrier();
    CU(cuMemAlloc, &address, test_rank == 0 ? size : BLOCK);
    buffer.base = gpu_pointer(address);
    buffer.data = buffer.base + TEST_GUARD_SIZE;
    gpu_pull(&buffer, LARGE, 0);
    CHECK(test_rank == 0 || test_counter("import_bytes") >= size);
    gpu_pull(&buffer, LARGE, 1);
    test_buffer_free(&buffer);
    gpu_barrier();
    CHECK_EQ(test_counter("import_entries"), 0);
    if (gpu_is_fake()) {
        CHECK_EQ(FAKE(fakecuda_open_handles), 0);
        CHECK_EQ(gpu_free_memory(), available);
    }
}

enum {
    CROWD = 1800
};

static void pass_each(const CUdeviceptr *crowd)
{
    for (size_t i = 0; i < CROWD; i++) {
        if (test_rank == 0) {
            MPI_Send(gpu_pointer(crowd[i]), LARGE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(gpu_pointer(crowd[i]), LARGE, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        }
    }
}

/* They all stay mapped, cost a barrier next to nothing, and hide no large buffer from it. */
static void a_crowd_of_buffers(void)
{
    static CUdeviceptr crowd[CROWD];

    test_cuda_context();
    for (size_t i = 0; i < CROWD; i++) {
        CU(cuMemAlloc, &crowd[i], LARGE);
    }

    const unsigned long long evictions = test_counter("import_evictions");

    pass_each(crowd);
    pass_each(crowd);
    CHECK_EQ(test_counter("import_evictions"), evictions);

    test_buffer_t large = test_buffer_alloc(TEST_DEVICE, test_rank == 0 ? 64 * MIB : LARGE, 0);

    gpu_pull(&large, LARGE, 0);
    pass_each(crowd);
    if (gpu_is_fake()) {
        const uint64_t before = FAKE(fakecuda_library_calls, "cuPointerGetAttributes");

        gpu_barrier();
        CHECK(FAKE(fakecuda_library_calls, "cuPointerGetAttributes") - before < CROWD / 10);
    }
    const unsigned long long mapped = test_counter("import_bytes");
    gpu_barrier();
    test_buffer_free(&large);
    gpu_barrier();
    CHECK(test_rank == 0 || test_counter("import_bytes") + 64 * MIB <= mapped);
    gpu_barrier();
    for (size_t i = 0; i < CROWD; i++) {
        CU(cuMemFree, crowd[i]);
    }
    gpu_barrier();
    CHECK_EQ(test_counter("import_entries"), 0);
}

/* With the cache off, nobody maps a buffer any more when its transfer is complete. */
static void closed_before_completion(void)
{
    gpu_round_trip(TEST_DEVICE, LARGE);
    for (int round = 0; round < 40; round++) {
        test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, BLOCK_DATA, 0);
        const unsigned long long before = test_counter("ipc_messages");

        gpu_barrier();
        const size_t available = gpu_free_memory();
        gpu_barrier();
        (round % 4 < 2 ? gpu_pass : gpu_pull)(&buffer, LARGE, round % 2);
        CHECK_EQ(FAKE(fakecuda_open_handles), 0);
        expect_only_ipc(before, 1);
        if (test_rank == round / 4 % 2) {
            test_buffer_free(&buffer);
            CHECK_EQ(gpu_free_memory(), available + BLOCK);
            gpu_signal_raise();
        } else {
            gpu_signal_await();
            test_buffer_free(&buffer);
        }
    }
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(same_address_again),
        TEST(overlapping_allocations),
        TEST(overlapping_blocks),
        TEST(overlapping_blocks_among_many),
        TEST(more_in_flight_than_entries),
        TEST(limits_hold),
        TEST(memory_stays_flat),
        TEST(small_messages_open_nothing),
        TEST(small_allocations_stay_bounded),
        TEST(mappings_are_reused),
        TEST(a_barrier_returns_freed_memory),
        TEST(a_crowd_of_buffers),
        TEST(closed_before_completion),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
