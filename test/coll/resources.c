/* What direct collectives ask of the GPUs: room for kernels, memory, and the links between them. */
#include "config.h"

#include "coll/counts.h"
#include "coll/draw.h"
#include "gpu/common.h"
#include "support/usage.h"

#include <string.h>

enum {
    BLOCK_INTS = 12 * 1024,
    PROOF_BYTES = 1024, /* a rank that works for the first time tests its links */
    SCRATCH_BLOCK = 32 << 20,
    MOST_BLOCKS = 64
};

static counts_t reduce_beside_kernel(bool fills_gpu)
{
    const gpu_spinner_t spinner = gpu_spinner_create();
    counts_t before = {0};
    /* The first turn loads the kernels and allocates, which would wait for the spinner. */
    for (int turn = 0; turn < 2; turn++) {
        if (1 == turn) {
            gpu_spinner_start(&spinner, fills_gpu);
            gpu_barrier();
            before = counts_now();
        }
        for (int i = 0; i < 2 * FORMS; i++) {
            trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, i % 2 ? SCAN : ALLREDUCE,
                                        (form_t)(i % FORMS), MANY);
            trial.send_memory = trial.receive_memory = i < FORMS ? TEST_DEVICE : TEST_POOL;
            CHECK_EQ(counts_of_trial(workspace, &trial).direct_collectives, 1);
        }
    }
    counts_t added = counts_since(&before);
    MPI_Allreduce(MPI_IN_PLACE, &added.cpu_reductions, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM,
                  MPI_COMM_WORLD);
    gpu_spinner_stop(&spinner);
    return added;
}

/* The case allows a kernel all the time it may need to start. */
static void test_beside_a_kernel(void)
{
    CHECK_EQ(reduce_beside_kernel(false).cpu_reductions, 0);
}

static void test_without_room(void)
{
    CHECK(reduce_beside_kernel(true).cpu_reductions > 0);
}

/* The message is larger than all the scratch that a rank may hold, on the GPU or on the host. */
static void test_bounded_scratch(void)
{
    const size_t size = SCRATCH_BLOCK + 8 * MIB;
    test_buffer_t buffer = test_buffer_alloc(TEST_POOL, size, 0);
    const uint64_t seed = gpu_sum_prepare(&buffer);
    gpu_barrier();
    const size_t free_before = gpu_free_memory();
    const size_t segment_before = test_usage().segment_bytes;
    gpu_barrier();
    CHECK_MPI(gpu_sum(&buffer));
    CHECK(gpu_free_memory() + (size_t)test_ranks * (SCRATCH_BLOCK + 4 * MIB) >= free_before);
    CHECK(test_usage().segment_bytes <= segment_before + size / 2);
    test_buffer_expect(&buffer, seed, size);
    gpu_barrier();
    test_buffer_free(&buffer);
}

static void test_full_gpu(void)
{
    CUdeviceptr blocks[MOST_BLOCKS];
    size_t count = 0;
    trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, ALLTOALL, BLOCKING, MANY);
    trial.send_memory = trial.receive_memory = TEST_POOL;
    trial_prepare(workspace, &trial); /* for its buffers */
    trial_abandon(workspace);
    gpu_barrier();
    for (size_t size = (size_t)1 << 36; size >= 2 * MIB; size /= 2) {
        while (count < MOST_BLOCKS && CUDA_SUCCESS == CU_TRY(cuMemAlloc, &blocks[count], size)) {
            count++;
        }
    }
    gpu_barrier();
    for (int i = 0; i < COLLECTIVES; i++) {
        trial.collective = (collective_t)i;
        trial.form = (form_t)(i % FORMS);
        if (ALLTOALLW != trial.collective) {
            const counts_t added = counts_of_trial(workspace, &trial);
            CHECK_EQ(added.direct_collectives, 1);
            CHECK_EQ(added.fallback_coll_pinned, 1);
        }
    }
    while (count > 0) {
        CU(cuMemFree, blocks[--count]);
    }
}

typedef struct {
    unsigned long long bytes[FAKECUDA_HOST + 1][FAKECUDA_HOST + 1];
} traffic_t;

/* Adds this process's counts, or takes them away. */
static void tally(traffic_t *traffic, int sign)
{
    for (int from = 0; from <= FAKECUDA_HOST; from++) {
        for (int to = 0; to <= FAKECUDA_HOST; to++) {
            traffic->bytes[from][to] +=
                (unsigned long long)sign * FAKE(fakecuda_bytes_moved, from, to);
        }
    }
}

/* Of the whole job, in the second of two calls: the first also sets things up. */
static traffic_t traffic_of(const trial_t *trial)
{
    traffic_t traffic = {0};
    trial_run(workspace, trial);
    trial_prepare(workspace, trial);
    gpu_barrier();
    tally(&traffic, -1);
    gpu_barrier();
    CHECK_MPI(trial_launch(workspace));
    CHECK_MPI(trial_wait(workspace));
    gpu_barrier();
    CU(cuCtxSynchronize);
    tally(&traffic, 1);
    MPI_Allreduce(MPI_IN_PLACE, &traffic, sizeof(traffic) / sizeof(traffic.bytes[0][0]),
                  MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    trial_finish(workspace);
    return traffic;
}

/* An allreduce of N blocks puts two on each link: a slice of the input, and one of the result.
 * Ranks that share a GPU each have their own input and result. */
static void check_links(collective_t collective, form_t form, test_memory_t memory)
{
    const int gpus = test_cuda_device_count();
    const unsigned long long sharers = (unsigned)(test_ranks / gpus);
    const unsigned long long block = BLOCK_INTS * sizeof(int);
    const bool is_whole = ALLREDUCE == collective;
    const unsigned long long share = block * sharers * (is_whole ? 2 : sharers);
    /* In rounds, all GPUs share in each rank's block, and send it their slices. */
    const unsigned long long extra =
        REDUCE_SCATTER_BLOCK == collective && TEST_POOL == memory ? block / (unsigned)gpus : 0;
    trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, collective, form,
                                BLOCK_INTS * (is_whole ? gpus : 1));
    trial.send_memory = trial.receive_memory = memory;
    const traffic_t traffic = traffic_of(&trial);
    for (int from = 0; from < gpus; from++) {
        for (int to = 0; to < gpus; to++) {
            const unsigned long long bytes = traffic.bytes[from][to];
            CHECK_MSG(from == to || (bytes >= share && bytes <= share + extra + PROOF_BYTES),
                      "%llu bytes went from GPU %d to %d, not %llu", bytes, from, to, share);
        }
        const unsigned long long by_host =
            traffic.bytes[from][FAKECUDA_HOST] + traffic.bytes[FAKECUDA_HOST][from];
        CHECK_MSG(by_host < block / 2, "%llu bytes went between GPU %d and the host", by_host,
                  from);
    }
}

static void test_links(void)
{
    static const collective_t collectives[] = {ALLREDUCE, REDUCE_SCATTER_BLOCK, ALLGATHER,
                                               ALLTOALL};
    const size_t count = test_ranks == test_cuda_device_count() ? TEST_COUNT(collectives) : 1;
    for (size_t i = 0; i < 2 * count; i++) {
        check_links(collectives[i / 2], (form_t)(i % FORMS), i % 2 ? TEST_POOL : TEST_DEVICE);
    }
}

/* The GPUs are two islands, 0 with 1 and 2 with 3. Only the other island's blocks need the host. */
static void test_islands(void)
{
    const unsigned long long block = BLOCK_INTS * sizeof(int);
    const trial_t trial =
        plain_trial(&shared_random, MPI_COMM_WORLD, ALLGATHER, BLOCKING, BLOCK_INTS);
    const traffic_t traffic = traffic_of(&trial);
    for (int gpu = 0; gpu < test_ranks; gpu++) {
        CHECK_EQ(traffic.bytes[gpu ^ 1][gpu] / block, 1);
        CHECK_EQ(traffic.bytes[FAKECUDA_HOST][gpu] / block, 2);
    }
}

/* A rank's own block goes in the same batch as the others'. */
static void test_small_calls(void)
{
    enum {
        CALLS = 20,
        SIZE = 64
    };
    test_buffer_t block = test_buffer_alloc(TEST_DEVICE, SIZE, 0);
    test_buffer_t all = test_buffer_alloc(TEST_DEVICE, SIZE * (size_t)test_ranks, 0);
    uint8_t bytes[SIZE];
    for (int turn = 0; turn < 2; turn++) {
        const unsigned long long launches = test_counter("kernel_launches");
        test_buffer_write(&block, 0, memset(bytes, 2 * test_rank + turn, SIZE), SIZE);
        for (int i = 0; i < CALLS; i++) {
            MPI_Allgather(block.data, SIZE, MPI_BYTE, all.data, SIZE, MPI_BYTE, MPI_COMM_WORLD);
        }
        CHECK(test_counter("kernel_launches") - launches <= CALLS);
        for (int rank = 0; rank < test_ranks; rank++) {
            test_buffer_read(&all, (size_t)rank * SIZE, bytes, SIZE);
            CHECK(bytes[0] == 2 * rank + turn && bytes[SIZE - 1] == bytes[0]);
        }
    }
    CHECK(test_counter_sum("waiter_copies") > 0);
    test_buffer_free(&block);
    test_buffer_free(&all);
}

/* Over PCIe the end whose buffer is strided makes the copy. Here that is always rank 0. */
static void test_strided_end_copies(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, 256 * KIB, 0);
    MPI_Datatype strided = gpu_layout_type(GPU_STRIDED, buffer.size);
    MPI_Datatype type = 0 == test_rank ? strided : MPI_BYTE;
    int size = 0;
    MPI_Type_size(strided, &size);
    const int count = 0 == test_rank ? 1 : size;
    for (int turn = 0; turn < 4; turn++) {
        const unsigned long long copies = test_counter("ipc_pushes") + test_counter("ipc_pulls");
        if (turn % 2 == test_rank) {
            MPI_Send(buffer.data, count, type, 1 - test_rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer.data, count, type, 1 - test_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        CHECK_EQ(test_counter("ipc_pushes") + test_counter("ipc_pulls") - copies, 0 == test_rank);
    }
    MPI_Type_free(&strided);
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"beside_a_kernel", test_beside_a_kernel},
        {"without_room", test_without_room},
        {"bounded_scratch", test_bounded_scratch},
        {"full_gpu", test_full_gpu},
        {"links", test_links},
        {"islands", test_islands},
        {"small_calls", test_small_calls},
        {"strided_end_copies", test_strided_end_copies},
    };
    return trials_main(argc, argv, tests, TEST_COUNT(tests));
}
