/* A GPU with no memory left, and kernels that do not load. The first test takes all of the GPU's
 * memory, so on a real one it has to run alone. */
#include "config.h"

#include "gpu/common.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_BLOCKS = 256,
    EDGE = 12,
    CORE = 8,
    RETRIES = 100,
    RETRY_US = 50000
};

/* Both ranks take the core of a cube, so it lands where it came from. */
static void pass_subarray(const test_buffer_t *buffer)
{
    const int whole[] = {EDGE, EDGE, EDGE};
    const int core[] = {CORE, CORE, CORE};
    const int starts[] = {1, 2, 3};
    const uint64_t seed = gpu_prepare(buffer, 0);
    MPI_Datatype type = MPI_DATATYPE_NULL;

    MPI_Type_create_subarray(3, whole, core, starts, MPI_ORDER_C, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    if (test_rank == 0) {
        MPI_Send(buffer->data, 1, type, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer->data, 1, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

        uint8_t *bytes = test_buffer_snapshot(buffer);

        for (int row = 0; row < CORE * CORE; row++) {
            const size_t at = (size_t)((1 + row / CORE) * EDGE + 2 + row % CORE) * EDGE + 3;

            test_pattern_expect(bytes + at, CORE, seed, at);
        }
        free(bytes);
    }
    MPI_Type_free(&type);
}

static void pass_everything(const test_buffer_t *buffer)
{
    gpu_pass(buffer, 8, 0);
    pass_subarray(buffer);
    for (int use = 0; use < 2 * GPU_LAYOUTS; use++) {
        CHECK_EQ(gpu_transfer(buffer, (gpu_layout_t)(use / 2), use % 2), MPI_SUCCESS);
    }

    const uint64_t seed = gpu_sum_prepare(buffer);

    CHECK_EQ(gpu_sum(buffer), MPI_SUCCESS);
    test_buffer_expect(buffer, seed, buffer->size);
}

static void expect_kernels_again(const test_buffer_t *buffer)
{
    const unsigned long long before = test_counter_sum("kernel_launches");

    for (int tries = 0; test_counter_sum("kernel_launches") == before; tries++) {
        CHECK(tries < RETRIES);
        usleep(RETRY_US);
        pass_everything(buffer);
    }
}

static size_t take_all_memory(CUdeviceptr *blocks)
{
    size_t count = 0;

    for (size_t size = (size_t)1 << 36; size >= 2 * MIB; size /= 2) {
        while (count < MOST_BLOCKS && CU_TRY(cuMemAlloc, &blocks[count], size) == CUDA_SUCCESS) {
            count++;
        }
    }
    return count;
}

static void a_full_gpu_delivers(void)
{
    const test_memory_t kinds[] = {TEST_DEVICE, TEST_POOL, TEST_VMM};
    test_buffer_t buffers[TEST_COUNT(kinds)];
    CUdeviceptr blocks[MOST_BLOCKS];

    for (size_t i = 0; i < TEST_COUNT(kinds); i++) {
        buffers[i] = test_buffer_alloc(kinds[i], LARGE, 0);
    }
    gpu_barrier();

    size_t count = take_all_memory(blocks);
    const unsigned long long before = test_counter_sum("kernel_launches");

    for (size_t i = 0; i < TEST_COUNT(kinds); i++) {
        test_describe("%s", test_memory_name(kinds[i]));
        pass_everything(&buffers[i]);
    }
    CHECK(!gpu_is_fake() || test_counter_sum("kernel_launches") == before);
    while (count > 0) {
        CU(cuMemFree, blocks[--count]);
    }
    expect_kernels_again(&buffers[0]);
    for (size_t i = 0; i < TEST_COUNT(kinds); i++) {
        test_buffer_free(&buffers[i]);
    }
}

/* For a job in which loading fails. With the option `passes`, only at first. */
static void every_layout_goes_without_kernels(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    pass_everything(&buffer);
    if (test_number_option("passes", 0) != 0) {
        FAKE(fakecuda_fail, "");
        expect_kernels_again(&buffer);
    } else {
        CHECK_EQ(FAKE(fakecuda_library_calls, "cuModuleLoadData"), 1);
    }
    test_buffer_free(&buffer);
}

/* Under Nsight Compute, which would replay them. */
static void no_kernel_is_launched(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    const unsigned long long mapped = test_counter("ipc_messages");
    const unsigned long long launches =
        test_counter("kernel_launches") + test_counter("waiter_launches");

    pass_everything(&buffer);
    CHECK(test_counter("ipc_messages") > mapped);
    CHECK_EQ(test_counter("kernel_launches") + test_counter("waiter_launches"), launches);
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(a_full_gpu_delivers),
        TEST(every_layout_goes_without_kernels),
        TEST(no_kernel_is_launched),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
