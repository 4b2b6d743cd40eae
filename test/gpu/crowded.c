/* Copy kernels beside the program's: they run if there is room, and are withdrawn if not. */
#include "config.h"

#include "gpu/common.h"

static void pass_beside(const gpu_spinner_t *spinner, bool fill_gpu, const test_buffer_t *buffer,
                        int messages)
{
    const uint64_t seed = gpu_prepare(buffer, 0);

    /* Under MPS a second kernel of that size would never start. */
    if (!fill_gpu || test_rank == 1) {
        gpu_spinner_start(spinner, fill_gpu);
    }
    gpu_barrier();
    for (int i = 0; i < messages; i++) {
        MPI_Request request = gpu_start(buffer, GPU_CONTIGUOUS, 0);

        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    test_buffer_expect(buffer, seed, buffer->size);
    gpu_barrier();
}

static void a_large_message_takes_no_detour(void)
{
    const gpu_spinner_t spinner = gpu_spinner_create();
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, 24 * MIB, 0);

    gpu_pass(&buffer, LARGE, 0);
    gpu_pass(&buffer, LARGE, 1);
    const unsigned long long before = test_counter_sum("engine_copies");
    pass_beside(&spinner, false, &buffer, 1);
    gpu_spinner_stop(&spinner);
    /* Between two GPUs, DMA is the direct way. */
    CHECK(test_counter_sum("engine_copies") - before <= (test_cuda_device_count() > 1 ? 1U : 0U));
    test_buffer_free(&buffer);
}

/* Only rank 1 fills the GPU, and it makes the copies. Once the kernels that it has withdrawn get
 * their turn, the buffers hold other data. */
static void a_withdrawn_kernel_writes_nothing(void)
{
    const gpu_spinner_t spinner = gpu_spinner_create();
    const bool takes_turns = gpu_takes_turns();

    for (int round = 0; round < 2; round++) {
        test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, round == 0 ? SMALL : 3 * MIB, 0);
        test_buffer_t other = test_buffer_alloc(TEST_PINNED, buffer.size, 0);
        const unsigned long long before = test_counter("kernel_withdrawals");

        gpu_warm_up(&buffer);
        gpu_pull(&buffer, buffer.size, 0);
        const uint64_t seed = gpu_prepare(&buffer, 0);
        if (test_rank == 1) {
            gpu_spinner_start(&spinner, true);
        }
        gpu_barrier();
        MPI_Request request = gpu_start(&buffer, GPU_CONTIGUOUS, 0);
        if (test_rank == 0) {
            gpu_signal_await();
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (test_rank == 1) {
            CU(cuMemcpyDtoH, other.data, (uintptr_t)buffer.data, buffer.size);
            test_buffer_expect(&other, seed, buffer.size);
            test_buffer_fill(&other, seed + 1, buffer.size);
            CU(cuMemcpyHtoD, (uintptr_t)buffer.data, other.data, buffer.size);
            gpu_spinner_stop(&spinner);
            test_buffer_free(&other); /* which waits for every kernel */
            test_buffer_expect(&buffer, seed + 1, buffer.size);
            CHECK(takes_turns || test_cuda_device_count() > 1 ||
                  test_counter("kernel_withdrawals") > before);
            gpu_signal_raise();
        } else {
            test_buffer_free(&other);
        }
        test_buffer_free(&buffer);
    }
}

/* A stream holds about a thousand launches, and the next one blocks. */
static void stuck_kernels_do_not_pile_up(void)
{
    const gpu_spinner_t spinner = gpu_spinner_create();
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    gpu_warm_up(&buffer);
    const unsigned long long before =
        test_counter("kernel_launches") + test_counter("waiter_launches");
    pass_beside(&spinner, true, &buffer, 100);
    if (test_rank == 1) {
        CHECK(test_counter("kernel_launches") + test_counter("waiter_launches") - before <= 4);
        gpu_spinner_stop(&spinner);
    }
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(a_large_message_takes_no_detour),
        TEST(a_withdrawn_kernel_writes_nothing),
        TEST(stuck_kernels_do_not_pile_up),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
