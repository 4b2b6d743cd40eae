/* Several contexts, devices and threads in a rank, and contexts that die or fail. */
#include "config.h"

#include "gpu/common.h"

#include <pthread.h>

enum {
    THREADS = 8
};

typedef struct {
    const test_buffer_t *buffer;
    size_t index;
    MPI_Request request;
} worker_t;

static test_buffer_t alloc_in(CUcontext context, test_memory_t kind, size_t size)
{
    CU(cuCtxSetCurrent, context);
    return test_buffer_alloc(kind, size, 0);
}

/* The contexts that are current at the start and at the wait vary, and include none. */
static void alternate_between(CUcontext first, CUcontext second)
{
    const CUcontext contexts[] = {first, second, NULL};
    const size_t sizes[] = {SMALL, LARGE};

    for (size_t i = 0; i < 2 * TEST_COUNT(sizes); i++) {
        const size_t size = sizes[i % TEST_COUNT(sizes)];
        const test_memory_t kind = i < TEST_COUNT(sizes) ? TEST_DEVICE : TEST_POOL;
        test_buffer_t buffers[] = {alloc_in(first, kind, size), alloc_in(second, kind, size)};

        for (int round = 0; round < (int)gpu_rounds(72, 12); round++) {
            test_describe("%zu bytes of %s, round %d", size, test_memory_name(kind), round);
            const test_buffer_t *buffer = &buffers[(round >> test_rank) % 2];
            const int sender = round / 4 % 2;
            const uint64_t seed = gpu_prepare(buffer, sender);

            CU(cuCtxSetCurrent, contexts[round % 3]);
            MPI_Request request = gpu_start(buffer, (gpu_layout_t)(round / 4 % 3), sender);
            CHECK(gpu_current_context() == contexts[round % 3]);
            CU(cuCtxSetCurrent, contexts[round / 3 % 3]);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK(gpu_current_context() == contexts[round / 3 % 3]);
            if (test_rank != sender) {
                gpu_layout_expect(buffer, (gpu_layout_t)(round / 4 % 3), seed);
            }
        }
        test_buffer_fill(&buffers[0], 1, size);
        MPI_Sendrecv(buffers[0].data, (int)size, MPI_BYTE, 0, 0, buffers[1].data, (int)size,
                     MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        test_buffer_expect(&buffers[1], 1, size);
        test_buffer_free(&buffers[0]);
        test_buffer_free(&buffers[1]);
    }
}

static void two_contexts(void)
{
    CUcontext created = gpu_create_context();

    alternate_between(test_cuda_use_device(0), created);
    CU(cuCtxSetCurrent, NULL);
    CU(cuCtxDestroy, created);
}

static void two_devices(void)
{
    CUcontext first = test_cuda_use_device(0);

    alternate_between(first, test_cuda_use_device(1));
}

/* Touches everything that lives in a context: mappings, kernels, staging and bounce buffers. */
static void use_every_path(void)
{
    const unsigned long long before = test_counter("ipc_messages");
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    gpu_pull(&buffer, LARGE, 0);
    gpu_pull(&buffer, LARGE, 1);
    CHECK_EQ(test_counter("ipc_messages") - before, 2);
    CHECK_MPI(gpu_transfer(&buffer, GPU_INDEXED, 0));
    gpu_round_trip(TEST_DEVICE, SMALL);
    gpu_round_trip(TEST_POOL, MIB);
    gpu_round_trip(test_rank == 0 ? TEST_PAGEABLE : TEST_DEVICE, MIB);
    gpu_round_trip(test_rank == 1 ? TEST_PAGEABLE : TEST_DEVICE, MIB);
    /* The buffer stays allocated and mapped, for the context to take with it. */
}

/* One rank resets its device, then the other, then both, with and without a barrier after. */
static void reset_in_mid_run(void)
{
    test_cuda_use_device(0);
    use_every_path();
    for (int round = 0; round < (int)gpu_rounds(6, 2); round++) {
        test_describe("round %d", round);
        if (round % 3 != 1 - test_rank) {
            CU(cuDevicePrimaryCtxReset, 0);
        }
        if (round % 2 == 1) {
            gpu_barrier();
        }
        test_cuda_use_device(0);
        use_every_path();
    }
}

/* A new context may get the handle of a destroyed one. */
static void contexts_come_and_go(void)
{
    for (unsigned round = 0; round < gpu_rounds(20, 2); round++) {
        test_describe("round %u", round);
        CUcontext created = gpu_create_context();

        use_every_path();
        CU(cuCtxDestroy, created);
    }
}

static void *start_slice(void *argument)
{
    worker_t *worker = argument;
    const int size = (int)(worker->buffer->size / THREADS);
    uint8_t *slice = worker->buffer->data + worker->index * (size_t)size;

    if (test_rank == 0) {
        MPI_Isend(slice, size, MPI_BYTE, 1, (int)worker->index, MPI_COMM_WORLD, &worker->request);
    } else {
        MPI_Irecv(slice, size, MPI_BYTE, 0, (int)worker->index, MPI_COMM_WORLD, &worker->request);
    }
    CHECK(gpu_current_context() == NULL);
    return NULL;
}

static void *finish_slice(void *argument)
{
    worker_t *worker = argument;

    MPI_Wait(&worker->request, MPI_STATUS_IGNORE);
    CHECK(gpu_current_context() == NULL);
    return NULL;
}

static void run_workers(worker_t workers[THREADS], void *(*work)(void *))
{
    pthread_t threads[THREADS];

    for (size_t i = 0; i < THREADS; i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    }
}

/* Threads that have no context share an allocation, and other threads complete their requests. */
static void threads_without_a_context(void)
{
    const test_memory_t kinds[] = {TEST_POOL, TEST_VMM, TEST_DEVICE, TEST_MANAGED};
    worker_t workers[THREADS];

    for (size_t i = 0; i < 2 * TEST_COUNT(kinds); i++) {
        test_buffer_t buffer =
            test_buffer_alloc(kinds[i / 2], THREADS * (i % 2 ? SMALL : LARGE), 0);

        for (unsigned round = 0; round < gpu_rounds(10, 2); round++) {
            test_describe("%zu bytes of %s", buffer.size, test_memory_name(buffer.kind));
            const uint64_t seed = gpu_prepare(&buffer, 0);

            for (size_t index = 0; index < THREADS; index++) {
                workers[index] = (worker_t){.buffer = &buffer, .index = index};
            }
            run_workers(workers, start_slice);
            run_workers(workers, finish_slice);
            test_buffer_expect(&buffer, seed, buffer.size);
        }
        test_buffer_free(&buffer);
    }
}

static int transfer_with_status(const test_buffer_t *buffer, int sender)
{
    return test_rank == sender
               ? MPI_Ssend(buffer->data, (int)buffer->size, MPI_BYTE, 1 - sender, 0, MPI_COMM_WORLD)
               : MPI_Recv(buffer->data, (int)buffer->size, MPI_BYTE, sender, 0, MPI_COMM_WORLD,
                          MPI_STATUS_IGNORE);
}

/* A kernel of rank 0 fails. Its transfers then end in an error unless the peer can do all the work;
 * the peer gets an error or the right bytes, and host messages go on. */
static void a_sticky_error(void)
{
    const test_memory_t kinds[] = {TEST_DEVICE, TEST_POOL, TEST_PAGEABLE};
    const size_t sizes[] = {SMALL, 3 * MIB};
    enum {
        TRANSFERS = TEST_COUNT(kinds) * TEST_COUNT(sizes) * 2
    };
    test_buffer_t buffers[TRANSFERS];
    uint64_t seeds[TRANSFERS];
    int errors = 0;

    if (test_number_option("warm", 0) != 0) {
        use_every_path();
    }
    for (int i = 0; i < TRANSFERS; i++) {
        const test_memory_t kind = kinds[i / 2 / TEST_COUNT(sizes)];

        buffers[i] = test_buffer_alloc(test_rank == 0 && kind == TEST_PAGEABLE ? TEST_DEVICE : kind,
                                       sizes[i / 2 % TEST_COUNT(sizes)], 0);
        seeds[i] = gpu_prepare(&buffers[i], i % 2);
    }
    if (test_number_option("fatal", 0) == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    }
    if (test_rank == 0) {
        gpu_fault();
    }
    for (int i = 0; i < TRANSFERS; i++) {
        test_describe("transfer %d", i);
        const int result = transfer_with_status(&buffers[i], i % 2);

        errors += result != MPI_SUCCESS;
        if (test_rank == 1 && result == MPI_SUCCESS) {
            test_buffer_expect(&buffers[i], seeds[i], buffers[i].size);
        }
    }
    CHECK(test_rank == 1 || errors > 0);
    gpu_round_trip(TEST_PAGEABLE, LARGE);
}

/* Pool and VMM memory belongs to no context, so smipc works in the current one. */
static void a_green_context(void)
{
#if CUDA_VERSION >= 12040
    CUdevResource multiprocessors;
    CUdevResourceDesc description = NULL;
    CUgreenCtx green = NULL;
    CUcontext context = NULL;
    CUdevice device = 0;

    test_cuda_context();
    CU(cuCtxGetDevice, &device);
    CU(cuDeviceGetDevResource, device, &multiprocessors, CU_DEV_RESOURCE_TYPE_SM);
    CU(cuDevResourceGenerateDesc, &description, &multiprocessors, 1);
    CU(cuGreenCtxCreate, &green, description, device, CU_GREEN_CTX_DEFAULT_STREAM);
    CU(cuCtxFromGreenCtx, &context, green);
    CU(cuCtxPushCurrent, context);
    gpu_round_trip(TEST_POOL, LARGE);
    gpu_round_trip(TEST_VMM, SMALL);
    CU(cuCtxPopCurrent, &context);
#else
    test_skip("green contexts need CUDA 12.4");
#endif
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(two_contexts),     TEST(a_green_context),      TEST(two_devices),
        TEST(reset_in_mid_run), TEST(contexts_come_and_go), TEST(threads_without_a_context),
        TEST(a_sticky_error),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
