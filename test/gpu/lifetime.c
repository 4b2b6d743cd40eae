/* The order in which MPI and CUDA start and end. Each test is a whole run of the program. */
#include "config.h"

#include "gpu/common.h"

#include <stdio.h>
#include <stdlib.h>

static int argument_count;
static char **arguments;

static void start_mpi(void)
{
    test_init(argument_count, arguments);
}

/* Leaves each rank with a mapping of the other's buffer, and with staging memory. */
static void pass_by_ipc(const test_buffer_t *buffer)
{
    const unsigned long long before = test_counter("ipc_messages");

    gpu_pull(buffer, buffer->size, 0);
    gpu_pull(buffer, buffer->size, 1);
    CHECK_EQ(test_counter("ipc_messages") - before, 2);
    gpu_round_trip(test_rank == 0 ? TEST_DEVICE : TEST_PAGEABLE, LARGE);
}

static test_buffer_t start_and_pass(void)
{
    start_mpi();
    const test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    pass_by_ipc(&buffer);
    return buffer;
}

static void cuda_before_mpi(void)
{
    const test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    start_mpi();
    pass_by_ipc(&buffer);
    test_finalize();
    CHECK(gpu_current_context() == buffer.context);
}

/* Host traffic comes first, and then the last device is chosen, as an OpenACC program would. */
static void cuda_after_mpi(void)
{
    start_mpi();
    gpu_round_trip(TEST_PAGEABLE, MIB);
    gpu_barrier();
    CHECK(!gpu_primary_context_is_active());
    CHECK(gpu_current_context() == NULL);
    gpu_round_trip(TEST_PAGEABLE, SMALL);

    const int last = test_cuda_device_count() - 1;
    test_cuda_use_device(last);
    const test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    pass_by_ipc(&buffer);
    gpu_round_trip(TEST_POOL, LARGE);
    test_finalize();
    /* No other GPU was touched, and no reference of MPI's keeps this one's context alive. */
    CU(cuDevicePrimaryCtxRelease, last);
    CHECK(!gpu_primary_context_is_active());
}

static void host_only(void)
{
    start_mpi();
    gpu_round_trip(TEST_PAGEABLE, SMALL);
    gpu_round_trip(TEST_PAGEABLE, MIB);
    gpu_barrier();
    test_finalize();
}

/* Rank 1 never calls CUDA. */
static void one_rank_without_cuda(void)
{
    const test_memory_t kinds[] = {TEST_MANAGED, TEST_DEVICE, TEST_POOL};

    start_mpi();
    for (size_t i = 0; i < 2 * TEST_COUNT(kinds); i++) {
        test_buffer_t buffer = test_buffer_alloc(test_rank == 0 ? kinds[i / 2] : TEST_PAGEABLE,
                                                 i % 2 ? SMALL : 3 * MIB, 0);

        gpu_warm_up(&buffer);
        test_buffer_free(&buffer);
    }
    gpu_barrier();
    CHECK(test_rank == 0 || (!gpu_primary_context_is_active() && gpu_current_context() == NULL));
    test_finalize();
}

static void reset_before_finalize(void)
{
    start_and_pass();
    CU(cuDevicePrimaryCtxReset, 0);
    test_finalize();
    CHECK(!gpu_primary_context_is_active());
}

static void finalize_beside_a_kernel(void)
{
    start_and_pass();
    const gpu_spinner_t spinner = gpu_spinner_create();

    gpu_spinner_start(&spinner, false);
    test_finalize();
    gpu_spinner_stop(&spinner);
}

/* The handler is registered first, so it runs after the driver's own. */
static void finalize_at_exit(void)
{
    CHECK_EQ(atexit(test_finalize), 0);
    start_and_pass();
}

static void the_program_maps_the_buffer_too(void)
{
    start_mpi();
    const test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    test_buffer_t mapped = buffer;
    CUdeviceptr address = 0;

    CU(cuIpcOpenMemHandle, &address, gpu_swap_handles((uintptr_t)buffer.base),
       CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    mapped.data = (uint8_t *)gpu_pointer(address) + (buffer.data - buffer.base);
    pass_by_ipc(&buffer);
    test_buffer_fill(&buffer, (uint64_t)test_rank, LARGE);
    gpu_barrier();

    /* Memory that the program has mapped can be sent like any other. */
    const test_buffer_t target = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    MPI_Sendrecv(mapped.data, LARGE, MPI_BYTE, 1 - test_rank, 0, target.data, LARGE, MPI_BYTE,
                 1 - test_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    test_buffer_expect(&target, (uint64_t)test_rank, LARGE);
    test_finalize();

    test_buffer_expect(&mapped, (uint64_t)(1 - test_rank), LARGE);
    CU(cuIpcCloseMemHandle, address);
    CHECK(!gpu_is_fake() || FAKE(fakecuda_open_handles) == 0);
    gpu_signal_raise();
    gpu_signal_await();
}

/* The options visible0 and visible1 are each rank's CUDA_VISIBLE_DEVICES. Ranks use the first. */
static void chosen_devices(void)
{
    const test_memory_t kind = test_memory_from_name(test_option("memory", "device"));
    const size_t sizes[] = {LARGE, SMALL, 9 * MIB};

    start_mpi();
    for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
        test_buffer_t buffer = test_buffer_alloc(kind, sizes[i], 0);

        for (int round = 0; round < MANY_USES; round++) {
            const gpu_layout_t layout = (gpu_layout_t)(sizes[i] > LARGE ? 0 : round % GPU_LAYOUTS);
            test_describe("%zu bytes, round %d", sizes[i], round);
            CHECK_MPI(gpu_transfer(&buffer, layout, round % 2));
        }
        test_buffer_free(&buffer);
    }
    test_finalize();
    printf("opened %d handles\n", (int)FAKE(fakecuda_library_calls, "cuIpcOpenMemHandle"));
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(cuda_before_mpi),
        TEST(cuda_after_mpi),
        TEST(host_only),
        TEST(one_rank_without_cuda),
        TEST(reset_before_finalize),
        TEST(finalize_beside_a_kernel),
        TEST(finalize_at_exit),
        TEST(the_program_maps_the_buffer_too),
        TEST(chosen_devices),
    };
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    char option[32];

    argument_count = argc;
    arguments = argv;
    test_set_arguments(argc, argv);
    snprintf(option, sizeof(option), "visible%s", rank != NULL ? rank : "0");
    const char *visible = test_option(option, NULL);
    CHECK(visible == NULL || setenv("CUDA_VISIBLE_DEVICES", visible, 1) == 0);
    test_run_selected(tests, TEST_COUNT(tests), NULL);
    return EXIT_SUCCESS;
}
