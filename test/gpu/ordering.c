/* What a transfer has to wait for, and what it must not wait for. A wrong wait is a hang. */
#include "config.h"

#include "gpu/common.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static const size_t sizes[] = {SMALL, LARGE, 3 * MIB};

/* Any number of ranks. Each sends its own int of an array and receives the others beside it. */
static void neighbouring_ints(void)
{
    const size_t size = (size_t)test_ranks * sizeof(int);
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, size, 0);
    int *slots = (int *)buffer.data;
    MPI_Request *requests = test_calloc(2 * (size_t)test_ranks, sizeof(MPI_Request));

    for (int round = 0; round < (int)gpu_rounds(1000, 100); round++) {
        const int own = round * test_ranks + test_rank;
        int count = 0;

        test_buffer_write(&buffer, (size_t)test_rank * sizeof(int), &own, sizeof(own));
        for (int peer = 0; peer < test_ranks; peer++) {
            if (peer != test_rank) {
                MPI_Isend(&slots[test_rank], 1, MPI_INT, peer, 0, MPI_COMM_WORLD,
                          &requests[count++]);
                MPI_Irecv(&slots[peer], 1, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[count++]);
            }
        }
        for (int done = 0; count > 0; count -= done) {
            MPI_Test(&requests[count - 1], &done, MPI_STATUS_IGNORE);
        }
        int *values = (int *)test_buffer_snapshot(&buffer);
        for (int peer = 0; peer < test_ranks; peer++) {
            CHECK_EQ(values[peer], round * test_ranks + peer);
        }
        free(values);
    }
    free(requests);
    test_buffer_free(&buffer);
}

/* Both ranks make a plain copy into the buffer, which may return before the bytes land, and go
 * straight into MPI. The send must carry the new bytes, and the receive must outlast them. */
static void copy_then_transfer(const test_buffer_t *buffer, const test_buffer_t *source)
{
    const uint64_t seed = gpu_prepare(source, 0);

    gpu_barrier();
    CU(cuMemcpy, (uintptr_t)buffer->data, (uintptr_t)source->data, buffer->size);
    MPI_Request request = gpu_start(buffer, GPU_CONTIGUOUS, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    test_buffer_expect(buffer, seed, buffer->size);
}

static void a_send_follows_a_plain_copy(void)
{
    const test_memory_t kinds[] = {TEST_DEVICE, TEST_POOL, TEST_MANAGED, TEST_VMM};

    for (size_t i = 0; i < TEST_COUNT(kinds) * TEST_COUNT(sizes) * 2; i++) {
        const test_memory_t kind = kinds[i / 2 / TEST_COUNT(sizes)];
        const size_t size = sizes[i / 2 % TEST_COUNT(sizes)];
        test_buffer_t source = test_buffer_alloc(i % 2 ? TEST_DEVICE : TEST_PAGEABLE, size, 0);
        test_buffer_t buffer = test_buffer_alloc(kind, size, 0);

        for (int use = 0; use < (size == SMALL ? MANY_USES : 2); use++) {
            test_describe("%zu bytes of %s from %s, use %d", size, test_memory_name(kind),
                          test_memory_name(source.kind), use);
            copy_then_transfer(&buffer, &source);
        }
        test_buffer_free(&buffer);
        test_buffer_free(&source);
    }
}

/* cudaSetDeviceFlags replaces the context's flags, and smipc's among them. */
static void a_send_follows_a_plain_copy_after_new_flags(void)
{
    const test_memory_t kinds[] = {TEST_POOL, TEST_MANAGED, TEST_VMM};
    test_buffer_t source = test_buffer_alloc(TEST_DEVICE, 3 * MIB, 0);
    CUdevice device = 0;

    CU(cuCtxGetDevice, &device);
    for (size_t i = 0; i < TEST_COUNT(kinds); i++) {
        test_describe("%s", test_memory_name(kinds[i]));
        test_buffer_t buffer = test_buffer_alloc(kinds[i], source.size, 0);

        gpu_warm_up(&buffer);
        CU(cuDevicePrimaryCtxSetFlags, device, CU_CTX_SCHED_YIELD);
        copy_then_transfer(&buffer, &source);
        test_buffer_free(&buffer);
    }
    test_buffer_free(&source);
}

/* The receiver reads on a stream that nothing orders, and the sender overwrites on one. */
static void completion_holds_on_any_stream(void)
{
    const test_memory_t kinds[] = {TEST_DEVICE, TEST_POOL, TEST_PINNED};
    CUstream stream = NULL;

    test_cuda_context();
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    for (size_t i = 0; i < TEST_COUNT(kinds) * TEST_COUNT(sizes); i++) {
        const size_t size = sizes[i % TEST_COUNT(sizes)];
        const test_memory_t kind = test_rank == 0 ? TEST_DEVICE : kinds[i / TEST_COUNT(sizes)];
        test_buffer_t buffer = test_buffer_alloc(kind, size, 0);
        test_buffer_t other = test_buffer_alloc(TEST_PINNED, size, 0);

        for (int use = 0; use < MANY_USES; use++) {
            test_describe("%zu bytes of %s, use %d", size, test_memory_name(kind), use);
            const int sender = use % 2;
            const bool sends = test_rank == sender;
            const uint64_t seed = gpu_prepare(&buffer, sender);
            test_buffer_clear(&other);
            MPI_Request request = gpu_start(&buffer, GPU_CONTIGUOUS, sender);

            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CU(cuMemcpyAsync, (uintptr_t)(sends ? buffer : other).data,
               (uintptr_t)(sends ? other : buffer).data, size, stream);
            CU(cuStreamSynchronize, stream);
            test_buffer_expect(&other, seed, sends ? 0 : size);
        }
        test_buffer_free(&other);
        test_buffer_free(&buffer);
    }
    CU(cuStreamDestroy, stream);
}

static void small_sends_head_to_head(void)
{
    const int peer = 1 - test_rank;
    test_buffer_t source = test_buffer_alloc(TEST_DEVICE, SMALL, 0);
    test_buffer_t target = test_buffer_alloc(TEST_DEVICE, SMALL, 0);

    gpu_warm_up(&source);
    gpu_warm_up(&target);
    for (uint64_t round = 0; round < gpu_rounds(100, 10); round++) {
        test_buffer_fill(&source, 2 * round + (uint64_t)test_rank, SMALL);
        MPI_Send(source.data, SMALL, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
        test_buffer_clear(&source);
        MPI_Recv(target.data, SMALL, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        test_buffer_expect(&target, 2 * round + (uint64_t)peer, SMALL);
    }
    /* Nor does such a send need the receiver to be inside MPI. */
    const uint64_t seed = gpu_prepare(&source, 0);
    if (test_rank == 0) {
        MPI_Send(source.data, SMALL, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
        test_buffer_clear(&source);
        gpu_signal_raise();
    } else {
        gpu_signal_await();
        MPI_Recv(target.data, SMALL, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        test_buffer_expect(&target, seed, SMALL);
    }
    test_buffer_free(&source);
    test_buffer_free(&target);
}

/* Every other rank sends to rank 0, polls a few times, and leaves MPI until rank 0 is done. */
static void receive_from_absent_senders(const test_buffer_t *buffer, gpu_layout_t layout, int polls)
{
    MPI_Datatype type = gpu_layout_type(layout, buffer->size);
    const uint64_t seed = gpu_new_seed() << 8;

    test_buffer_fill(buffer, seed + (uint64_t)test_rank, test_rank == 0 ? 0 : buffer->size);
    gpu_barrier();
    if (test_rank == 0) {
        for (int sender = 1; sender < test_ranks; sender++) {
            MPI_Recv(buffer->data, 1, type, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            gpu_layout_expect(buffer, layout, seed + (uint64_t)sender);
        }
        gpu_signal_raise();
    } else {
        MPI_Request request = MPI_REQUEST_NULL;
        int done = 0;

        MPI_Isend(buffer->data, 1, type, 0, 0, MPI_COMM_WORLD, &request);
        for (int i = 0; i < polls; i++) {
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        }
        gpu_signal_await();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&type);
}

static void senders_compute_outside_mpi(void)
{
    const test_memory_t kinds[] = {TEST_DEVICE, TEST_POOL, TEST_VMM, TEST_MANAGED};

    for (size_t i = 0; i < TEST_COUNT(kinds) * TEST_COUNT(sizes); i++) {
        const size_t size = sizes[i % TEST_COUNT(sizes)];
        const test_memory_t kind = test_rank == 0 ? kinds[i / TEST_COUNT(sizes)] : TEST_DEVICE;
        test_buffer_t buffer = test_buffer_alloc(kind, size, 0);

        for (int round = 0; round < (size > LARGE ? 2 : (int)gpu_rounds(36, 6)); round++) {
            test_describe("%zu bytes of %s, round %d", size, test_memory_name(kind), round);
            receive_from_absent_senders(&buffer, (gpu_layout_t)(round % GPU_LAYOUTS), round / 3);
        }
        test_buffer_free(&buffer);
    }
}

/* The sender leaves MPI with its first send from an allocation, and the receiver maps nothing. */
static void a_first_send_needs_no_progress(void)
{
    const test_memory_t kinds[] = {TEST_POOL, TEST_POOL, TEST_VMM_FD, TEST_DEVICE};
    const unsigned long long before = test_counter("import_misses");

    for (size_t i = 0; i < TEST_COUNT(kinds); i++) {
        test_describe("%s", test_memory_name(kinds[i]));
        test_buffer_t buffer = test_buffer_alloc(kinds[i], SMALL, 0);

        gpu_pull(&buffer, SMALL, 0);
        test_buffer_free(&buffer);
    }
    CHECK_EQ(test_counter("import_misses"), before);
}

/* The buffers are filled before the kernel starts and checked after it has been stopped. */
static void transfer_beside_kernel(const gpu_spinner_t *spinner, bool fill_gpu,
                                   const test_buffer_t *buffer, gpu_layout_t layout, int sender)
{
    const uint64_t seed = gpu_prepare(buffer, sender);

    gpu_spinner_start(spinner, fill_gpu);
    gpu_barrier();
    MPI_Request request = gpu_start(buffer, layout, sender);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    gpu_barrier();
    gpu_spinner_stop(spinner);
    if (test_rank != sender) {
        gpu_layout_expect(buffer, layout, seed);
    }
}

/* Options: memory, fill_gpu, and default_stream for the kernel. The first transfer of the process
 * is among those that run beside a kernel. */
static void a_kernel_runs_meanwhile(void)
{
    const test_memory_t kind = test_memory_from_name(test_option("memory", "device"));
    const bool fill_gpu = test_number_option("fill_gpu", 0) != 0;
    gpu_spinner_t spinner = gpu_spinner_create();

    if (test_number_option("default_stream", 0) != 0) {
        spinner.stream = NULL;
    }
    for (size_t i = 0; i < 2 * TEST_COUNT(sizes); i++) {
        const size_t size = sizes[(i + 1) % TEST_COUNT(sizes)];
        const bool warm = i >= TEST_COUNT(sizes);
        test_buffer_t buffer = test_buffer_alloc(kind, size, 0);

        if (warm) {
            gpu_warm_up(&buffer);
        }
        /* Without a kernel of their own, irregular layouts take a driver call for each word. */
        const gpu_layout_t last = size > LARGE ? GPU_CONTIGUOUS : GPU_INDEXED;

        for (gpu_layout_t layout = GPU_CONTIGUOUS; layout <= last; layout++) {
            test_describe("%zu bytes, layout %d, %s", size, (int)layout, warm ? "warm" : "cold");
            transfer_beside_kernel(&spinner, fill_gpu, &buffer, layout, (int)(i % 2));
        }
        test_buffer_free(&buffer);
    }
}

/* Loading a module waits for the context's kernels, and the earlier messages needed none. With the
 * option `cold` there are no earlier ones, so the context has never been seen idle. */
static void first_irregular_layout_beside_a_kernel(void)
{
    const gpu_spinner_t spinner = gpu_spinner_create();
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    if (test_number_option("cold", 0) == 0) {
        gpu_round_trip(TEST_DEVICE, SMALL);
    }
    transfer_beside_kernel(&spinner, false, &buffer, GPU_INDEXED, 0);
    test_buffer_free(&buffer);
}

/* Option: fill_gpu. The first sum is the first use of the GPU by MPI. */
static void sums_beside_a_kernel(void)
{
    const gpu_spinner_t spinner = gpu_spinner_create();
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    for (int round = 0; round < 2; round++) {
        test_describe("round %d", round);
        const uint64_t seed = gpu_sum_prepare(&buffer);

        gpu_spinner_start(&spinner, test_number_option("fill_gpu", 0) != 0);
        CHECK_MPI(gpu_sum(&buffer));
        gpu_spinner_stop(&spinner);
        test_buffer_expect(&buffer, seed, LARGE);
        gpu_warm_up(&buffer);
    }
    test_buffer_free(&buffer);
}

/* The first message between two GPUs, and so their test copy, meets a busy context. Options: cold,
 * without which smipc has loaded its kernels by then, and fill_gpu. */
static void first_peer_message_beside_a_kernel(void)
{
    const gpu_spinner_t spinner = gpu_spinner_create();
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    if (test_number_option("cold", 0) == 0) {
        MPI_Sendrecv(buffer.data, SMALL, MPI_BYTE, 0, 0, buffer.data + SMALL, SMALL, MPI_BYTE, 0, 0,
                     MPI_COMM_SELF, MPI_STATUS_IGNORE);
    }
    for (int sender = 0; sender < 2; sender++) {
        transfer_beside_kernel(&spinner, test_number_option("fill_gpu", 0) != 0, &buffer,
                               GPU_CONTIGUOUS, sender);
    }

    const uint64_t seed = gpu_sum_prepare(&buffer);

    CHECK_MPI(gpu_sum(&buffer));
    test_buffer_expect(&buffer, seed, LARGE);
    test_buffer_free(&buffer);
}

/* Closing a mapping waits for the context's kernels. Rank 1 runs one while its mappings
 * go stale. */
static void stale_mappings_beside_a_kernel(void)
{
    const gpu_spinner_t spinner = gpu_spinner_create();
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, 3 * MIB, 0);

    gpu_pull(&buffer, buffer.size, 0);
    if (test_rank == 1) {
        gpu_spinner_start(&spinner, false);
    }
    gpu_barrier();
    for (int round = 0; round < 4; round++) {
        if (test_rank == 0) {
            test_buffer_free(&buffer);
            buffer = test_buffer_alloc(TEST_DEVICE, 3 * MIB, 0);
        }
        if (round == 2) {
            gpu_barrier();
        }
        gpu_pass(&buffer, buffer.size, 0);
    }
    if (test_rank == 1) {
        gpu_spinner_stop(&spinner);
    }
    test_buffer_free(&buffer);
    gpu_barrier();
    gpu_barrier();
    CHECK_EQ(test_counter("import_entries"), 0);
}

/* With pml_smipc_stream_aware, a send carries what is written behind a slow kernel on
 * any stream. */
static void a_send_follows_the_streams(void)
{
    gpu_spinner_t spinner = gpu_spinner_create();

    for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
        test_buffer_t source = test_buffer_alloc(TEST_DEVICE, sizes[i], 0);
        test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, sizes[i], 0);
        pthread_t thread;

        gpu_warm_up(&buffer);
        const uint64_t seed = gpu_prepare(&source, 0);

        gpu_spinner_start(&spinner, false);
        CU(cuMemcpyAsync, (uintptr_t)buffer.data, (uintptr_t)source.data, sizes[i], spinner.stream);
        CHECK_EQ(pthread_create(&thread, NULL, gpu_spinner_release_later, &spinner), 0);
        MPI_Request request = gpu_start(&buffer, GPU_CONTIGUOUS, 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(pthread_join(thread, NULL), 0);
        CU(cuStreamSynchronize, spinner.stream);
        test_buffer_expect(&buffer, seed, sizes[i]);
        test_buffer_free(&buffer);
        test_buffer_free(&source);
    }
}

/* Looking for running kernels must not make one of the program's streams wait for another. */
static void blocking_streams_stay_apart(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    gpu_spinner_t spinner = gpu_spinner_create();
    const uint64_t seed = gpu_prepare(&buffer, 0);
    test_buffer_t word = test_buffer_alloc(TEST_PINNED, sizeof(uint32_t), 0);
    CUstream other = NULL;

    CU(cuStreamCreate, &spinner.stream, CU_STREAM_DEFAULT);
    CU(cuStreamCreate, &other, CU_STREAM_DEFAULT);
    gpu_spinner_start(&spinner, false);
    MPI_Request request = gpu_start(&buffer, GPU_CONTIGUOUS, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CU(cuStreamWriteValue32, other, (uintptr_t)word.data, 1, 0);
    CU(cuStreamSynchronize, other);
    gpu_spinner_stop(&spinner);
    test_buffer_free(&word);
    test_buffer_expect(&buffer, seed, LARGE);
    test_buffer_free(&buffer);
}

/* On a busy GPU, a first message takes tenths of a second to come to the call that blocks. */
static void *release_much_later(void *spinner)
{
    CHECK_EQ(sleep(gpu_is_fake() ? 0 : 2), 0);
    return gpu_spinner_release_later(spinner);
}

/* Where smipc may not ask about all streams, loading its kernels waits for this one. */
static void a_first_message_waits_for_an_unseen_kernel(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);
    const gpu_spinner_t spinner = gpu_spinner_create();
    const uint64_t seed = gpu_prepare(&buffer, 0);
    pthread_t thread;

    gpu_spinner_start(&spinner, false);
    CHECK_EQ(pthread_create(&thread, NULL, release_much_later, (void *)&spinner), 0);
    MPI_Request request = gpu_start(&buffer, GPU_CONTIGUOUS, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    test_buffer_expect(&buffer, seed, LARGE);
    test_buffer_free(&buffer);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(neighbouring_ints),
        TEST(a_send_follows_a_plain_copy),
        TEST(a_send_follows_a_plain_copy_after_new_flags),
        TEST(a_send_follows_the_streams),
        TEST(completion_holds_on_any_stream),
        TEST(small_sends_head_to_head),
        TEST(senders_compute_outside_mpi),
        TEST(a_kernel_runs_meanwhile),
        TEST(first_irregular_layout_beside_a_kernel),
        TEST(sums_beside_a_kernel),
        TEST(first_peer_message_beside_a_kernel),
        TEST(stale_mappings_beside_a_kernel),
        TEST(a_first_send_needs_no_progress),
        TEST(blocking_streams_stay_apart),
        TEST(a_first_message_waits_for_an_unseen_kernel),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
