/* A tour of the GPU paths for the fake driver to make calls fail in. Every receive must give the
 * right bytes or an error, and a second tour must go well. Prints the calls that the
 * library made. */
#include "config.h"

#include "gpu/common.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void report(int result)
{
    if (result != MPI_SUCCESS) {
        printf("rank %d: a transfer failed\n", test_rank);
    }
}

static void exchange(test_memory_t kind0, test_memory_t kind1, size_t size, gpu_layout_t layout)
{
    test_describe("%s and %s, %zu bytes, layout %d", test_memory_name(kind0),
                  test_memory_name(kind1), size, (int)layout);
    test_buffer_t buffer = test_buffer_alloc(test_rank == 0 ? kind0 : kind1, size, 0);

    for (int use = 0; use < (size == SMALL ? MANY_USES : 2); use++) {
        report(gpu_transfer(&buffer, layout, use % 2));
    }
    test_buffer_free(&buffer);
}

static void receive_on_a_full_gpu(void)
{
    const gpu_spinner_t spinner = gpu_spinner_create();
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    const uint64_t seed = gpu_prepare(&buffer, 0);
    pthread_t thread;

    test_describe("a full GPU");
    gpu_spinner_start(&spinner, true);
    /* After some failures smipc has to wait for the kernel. */
    CHECK_EQ(pthread_create(&thread, NULL, gpu_spinner_release_later, (void *)&spinner), 0);
    MPI_Request request = gpu_start(&buffer, GPU_CONTIGUOUS, 0);
    const int result = MPI_Wait(&request, MPI_STATUS_IGNORE);

    CHECK_EQ(pthread_join(thread, NULL), 0);
    report(result);
    if (result == MPI_SUCCESS) {
        test_buffer_expect(&buffer, seed, LARGE);
    }
    test_buffer_free(&buffer);
}

static void send_to_self(void)
{
    test_buffer_t source = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    test_buffer_t target = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    MPI_Request request = MPI_REQUEST_NULL;

    test_buffer_fill(&source, 1, LARGE);
    /* If its send fails, Open MPI 6's MPI_Sendrecv cancels the receive and leaves the message. */
    MPI_Irecv(target.data, LARGE, MPI_BYTE, test_rank, 0, MPI_COMM_WORLD, &request);
    report(MPI_Send(source.data, LARGE, MPI_BYTE, test_rank, 0, MPI_COMM_WORLD));
    const int result = MPI_Wait(&request, MPI_STATUS_IGNORE);

    report(result);
    if (result == MPI_SUCCESS) {
        test_buffer_expect(&target, 1, LARGE);
    }
    test_buffer_free(&source);
    test_buffer_free(&target);
}

static void reduce(test_memory_t kind)
{
    test_describe("a sum in %s memory", test_memory_name(kind));
    test_buffer_t buffer = test_buffer_alloc(kind, LARGE, 0);
    const uint64_t seed = gpu_sum_prepare(&buffer);
    const int result = gpu_sum(&buffer);

    report(result);
    if (result == MPI_SUCCESS) {
        test_buffer_expect(&buffer, seed, LARGE);
    }
    test_buffer_free(&buffer);
}

static void tour_of_messages(void)
{
    for (gpu_layout_t layout = GPU_CONTIGUOUS; layout < GPU_LAYOUTS; layout++) {
        exchange(TEST_DEVICE, TEST_DEVICE, LARGE, layout);
        exchange(TEST_DEVICE, TEST_DEVICE, SMALL, layout);
        exchange(TEST_POOL, TEST_VMM, LARGE, layout);
        exchange(TEST_DEVICE, TEST_PAGEABLE, LARGE, layout);
        exchange(TEST_PINNED, TEST_MANAGED, LARGE, layout);
        gpu_barrier();
    }
    exchange(TEST_PAGEABLE, TEST_DEVICE, 3 * MIB, GPU_CONTIGUOUS);
    exchange(TEST_VMM_FD, TEST_VMM_FD, LARGE, GPU_CONTIGUOUS);
    exchange(TEST_POOL_FD, TEST_POOL_FD, LARGE, GPU_CONTIGUOUS);
    receive_on_a_full_gpu();
    send_to_self();
}

static void tour_of_collectives(void)
{
    reduce(TEST_DEVICE);
    reduce(TEST_POOL);
    reduce(TEST_POOL_FD);
}

/* Once the failures are over, no transfer may fail, and IPC and the kernels are back. */
static void fail_and_recover(void (*tour)(void), const char *name)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    tour();
    FAKE(fakecuda_suspend_failures, true);

    const unsigned long long mapped =
        test_counter_sum("import_hits") + test_counter_sum("import_misses");
    const unsigned long long launched = test_counter_sum("kernel_launches");

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    gpu_barrier();
    tour();
    CHECK(test_counter_sum("import_hits") + test_counter_sum("import_misses") > mapped);
    CHECK(test_counter_sum("kernel_launches") > launched);
    printf("rank %d: %s recovered\n", test_rank, name);
    FAKE(fakecuda_suspend_failures, false);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);
    CHECK_EQ(setvbuf(stdout, NULL, _IOLBF, 0), 0);
    test_cuda_context();
    fail_and_recover(tour_of_messages, "messages");
    fail_and_recover(tour_of_collectives, "collectives");
    test_finalize();
    for (size_t i = 0; FAKE(fakecuda_called_function, i) != NULL; i++) {
        const char *name = FAKE(fakecuda_called_function, i);

        printf("rank %d called %s %" PRIu64 " times\n", test_rank, name,
               FAKE(fakecuda_library_calls, name));
    }
    return EXIT_SUCCESS;
}
