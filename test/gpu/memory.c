/* Each kind of CUDA memory is recognised and takes its own path. */
#include "config.h"

#include "gpu/common.h"
#include "support/usage.h"

#include <pthread.h>

enum {
    CHUNKS = 4
};

static void pool_and_vmm_stay_on_the_device(void)
{
    const test_memory_t kinds[] = {TEST_DEVICE, TEST_POOL, TEST_VMM};
    const size_t size = 16 * MIB + 8;

    for (size_t pair = 1; pair < TEST_COUNT(kinds) * TEST_COUNT(kinds); pair++) {
        const test_memory_t kind =
            kinds[test_rank == 0 ? pair / TEST_COUNT(kinds) : pair % TEST_COUNT(kinds)];
        test_describe("pair %zu, %s here", pair, test_memory_name(kind));
        test_buffer_t buffer = test_buffer_alloc(kind, size, 0);
        const unsigned long long before = test_counter("ipc_bytes") + test_counter("bounce_bytes");

        gpu_pass(&buffer, size, 0);
        CHECK_EQ(test_counter("ipc_bytes") + test_counter("bounce_bytes") - before, size);
        gpu_pass(&buffer, 1, 0);
        test_buffer_free(&buffer);
    }
}

/* Freed addresses come back as memory of another kind. */
static void kinds_take_turns(void)
{
    for (int round = 0; round < 2 * TEST_MEMORY_KINDS; round++) {
        const test_memory_t kind = (test_memory_t)(round * (1 + test_rank) % TEST_MEMORY_KINDS);

        test_describe("round %d, %s here", round, test_memory_name(kind));
        gpu_round_trip(kind, MIB + 8);
    }
}

static void map_chunk(CUdeviceptr address, size_t size, const CUmemAllocationProp *properties)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle chunk = 0;
    const CUresult result = CU_TRY(cuMemCreate, &chunk, size, properties, 0);

    if (result != CUDA_SUCCESS && properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
        test_skip("the driver cannot place VMM memory on the host: error %d", (int)result);
    }
    CHECK_EQ(result, CUDA_SUCCESS);
    CU(cuMemMap, address, size, 0, chunk, 0);
    CU(cuMemRelease, chunk);
    CU(cuCtxGetDevice, &access.location.id);
    CU(cuMemSetAccess, address, size, &access, 1);
}

/* Sends across every seam, then again with a middle chunk replaced. Only the GPU has access. */
static void pass_through_chunks(CUmemLocationType location, CUmemAllocationHandleType handle_type)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes = handle_type,
                                      .location.type = location};
    test_buffer_t buffer = {.kind = TEST_VMM, .context = test_cuda_context()};
    CUdeviceptr address = 0;

    if (location == CU_MEM_LOCATION_TYPE_DEVICE) {
        CU(cuCtxGetDevice, &properties.location.id);
    }
    CU(cuMemGetAllocationGranularity, &buffer.chunk_size, &properties,
       CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    buffer.capacity = CHUNKS * buffer.chunk_size;
    CU(cuMemAddressReserve, &address, buffer.capacity, 0, 0, 0);
    for (size_t i = 0; i < CHUNKS; i++) {
        map_chunk(address + i * buffer.chunk_size, buffer.chunk_size, &properties);
    }
    buffer.base = gpu_pointer(address);
    buffer.data = buffer.base + TEST_GUARD_SIZE;
    buffer.size = buffer.capacity - 2 * TEST_GUARD_SIZE;
    gpu_pass(&buffer, buffer.size, 0);
    gpu_pass(&buffer, SMALL, 1);
    CU(cuMemUnmap, address + buffer.chunk_size, buffer.chunk_size);
    map_chunk(address + buffer.chunk_size, buffer.chunk_size, &properties);
    gpu_pass(&buffer, buffer.size, 0);
    gpu_pass(&buffer, buffer.size, 1);
    test_buffer_free(&buffer);
}

static void vmm_chunks(void)
{
    const unsigned long long staged = test_counter("staged_messages");

    pass_through_chunks(CU_MEM_LOCATION_TYPE_DEVICE, CU_MEM_HANDLE_TYPE_NONE);
    const unsigned long long bounced = test_counter("bounce_messages");
    pass_through_chunks(CU_MEM_LOCATION_TYPE_DEVICE, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    CHECK_EQ(test_counter("bounce_messages"), bounced);
    CHECK_EQ(test_counter("staged_messages"), staged);
}

static void vmm_on_the_host(void)
{
#if CUDA_VERSION >= 12020
    pass_through_chunks(CU_MEM_LOCATION_TYPE_HOST_NUMA, CU_MEM_HANDLE_TYPE_NONE);
#else
    test_skip("VMM memory on the host needs CUDA 12.2");
#endif
}

#if CUDA_VERSION >= 12020
static void *pass_both_ways(void *buffer)
{
    const test_buffer_t *own = buffer;

    gpu_pass(own, own->size, 0);
    gpu_pass(own, SMALL, 1);
    return NULL;
}

/* Each rank has a GPU, and every GPU has access. The second thread has no context. */
static void host_vmm_goes_to_the_ranks_gpu(void)
{
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    const CUmemAccessDesc other = {{CU_MEM_LOCATION_TYPE_DEVICE, 1 - test_rank},
                                   CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    test_buffer_t buffer = {.kind = TEST_VMM, .size = LARGE, .context = test_cuda_context()};
    CUdeviceptr address = 0;
    pthread_t thread;
    unsigned flags = 0;
    int is_active = 0;

    buffer.capacity = buffer.chunk_size = 2 * MIB;
    CU(cuMemAddressReserve, &address, buffer.capacity, 0, 0, 0);
    map_chunk(address, buffer.capacity, &properties);
    CU(cuMemSetAccess, address, buffer.capacity, &other, 1);
    buffer.base = gpu_pointer(address);
    buffer.data = buffer.base + TEST_GUARD_SIZE;
    pass_both_ways(&buffer);
    CHECK_EQ(pthread_create(&thread, NULL, pass_both_ways, &buffer), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CU(cuDevicePrimaryCtxGetState, other.location.id, &flags, &is_active);
    CHECK_EQ(is_active, 0);
    test_buffer_free(&buffer);
}
#else
static void host_vmm_goes_to_the_ranks_gpu(void)
{
    vmm_on_the_host(); /* which skips */
}
#endif

/* Rank 0 has managed memory, whose pages were last written by the CPU or by the GPU. */
static void managed_against_every_kind(void)
{
    test_buffer_t device = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    for (int round = 0; round < 2 * TEST_MEMORY_KINDS; round++) {
        const test_memory_t kind = test_rank == 0 ? TEST_MANAGED : (test_memory_t)(round / 2);
        test_describe("round %d", round);
        test_buffer_t buffer = test_buffer_alloc(kind, LARGE, 0);
        const uint64_t seed = gpu_new_seed();

        if (test_rank == 0 && round % 2 == 0) {
            test_pattern_fill(buffer.data, LARGE, seed, 0);
        } else if (test_rank == 0) {
            test_buffer_fill(&device, seed, LARGE);
            CU(cuMemcpyDtoD, (uintptr_t)buffer.data, (uintptr_t)device.data, LARGE);
            CU(cuStreamSynchronize, NULL);
        }
        MPI_Request request = gpu_start(&buffer, GPU_CONTIGUOUS, 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        test_buffer_expect(&buffer, seed, LARGE);
        gpu_pass(&buffer, LARGE, 1);
        test_buffer_free(&buffer);
    }
    test_buffer_free(&device);
}

static void the_program_can_pin_what_it_sent(void)
{
    test_cuda_context();
    test_buffer_t buffer = test_buffer_alloc(test_rank == 0 ? TEST_PAGEABLE : TEST_DEVICE, MIB, 0);

    gpu_warm_up(&buffer);
    if (test_rank == 0) {
        CU(cuMemHostRegister, buffer.base, buffer.capacity, 0);
    }
    gpu_warm_up(&buffer);
    if (test_rank == 0) {
        CU(cuMemHostUnregister, buffer.base);
    }
    gpu_warm_up(&buffer);
    test_buffer_free(&buffer);
}

/* The driver refuses a copy that starts in registered memory and runs past its end. */
static void a_partly_pinned_buffer(void)
{
    test_cuda_context();
    test_buffer_t buffer = test_buffer_alloc(test_rank == 0 ? TEST_PAGEABLE : TEST_DEVICE, MIB, 0);

    if (test_rank == 0) {
        CU(cuMemHostRegister, buffer.base, buffer.capacity / 2, 0);
    }
    gpu_warm_up(&buffer);
    if (test_rank == 0) {
        CU(cuMemHostUnregister, buffer.base);
    }
    test_buffer_free(&buffer);
}

static unsigned long long copies_made(void)
{
    return test_counter("kernel_launches") + test_counter("engine_copies");
}

/* Option: on_cpu, as pml_smipc_managed_on_cpu. */
static void managed_memory_stays_with_the_cpu(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_MANAGED, LARGE, 0);
    const unsigned long long before = copies_made();

    for (int round = 0; round < MANY_USES; round++) {
        const size_t size = round < MANY_USES / 2 ? SMALL : LARGE;
        const uint64_t seed = gpu_new_seed();

        test_pattern_fill(buffer.data, size, test_rank == round % 2 ? seed : 0, 0);
        if (test_rank == round % 2) {
            MPI_Send(buffer.data, (int)size, MPI_BYTE, 1 - test_rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer.data, (int)size, MPI_BYTE, 1 - test_rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        }
        test_pattern_expect(buffer.data, size, seed, 0);
    }
    CHECK_EQ(copies_made() == before, test_number_option("on_cpu", 1));
    test_buffer_free(&buffer);
}

static void a_send_to_self_is_one_copy(void)
{
    const int size = 64 * MIB;

    if (test_rank != 0) {
        return;
    }
    test_buffer_t source = test_buffer_alloc(TEST_DEVICE, size, 0);
    test_buffer_t target = test_buffer_alloc(TEST_DEVICE, size, 0);
    const unsigned long long copies = copies_made();
    const unsigned long long launches = test_counter("kernel_launches");
    const unsigned long long bytes = test_counter("self_bytes");

    test_buffer_fill(&source, 1, size);
    MPI_Sendrecv(source.data, size, MPI_BYTE, 0, 0, target.data, size, MPI_BYTE, 0, 0,
                 MPI_COMM_SELF, MPI_STATUS_IGNORE);
    test_buffer_expect(&target, 1, size);
    CHECK_EQ(copies_made() - copies, 1);
    /* A GPU that other jobs keep busy may be bypassed. */
    CHECK(!gpu_is_fake() || test_counter("kernel_launches") - launches == 1);
    CHECK(test_counter("self_bytes") - bytes >= (size_t)size);
    test_buffer_free(&source);
    test_buffer_free(&target);
}

static void a_host_buffer_costs_one_query(void)
{
    const size_t sizes[] = {SMALL, MIB};

    gpu_round_trip(TEST_DEVICE, LARGE);
    gpu_barrier();
    for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
        const uint64_t before = FAKE(fakecuda_library_calls, NULL);

        gpu_round_trip(TEST_PAGEABLE, sizes[i]);
        CHECK(FAKE(fakecuda_library_calls, NULL) - before <= 2);
    }
}

static void a_device_buffer_costs_one_query(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    gpu_warm_up(&buffer);
    const uint64_t before = FAKE(fakecuda_library_calls, "cuPointerGetAttributes");
    gpu_warm_up(&buffer);
    CHECK_EQ(FAKE(fakecuda_library_calls, "cuPointerGetAttributes") - before, MANY_USES);
    test_buffer_free(&buffer);
}

/* For a job in which the bounce buffer's handle does not open. */
static void staging_stays_within_its_limit(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_POOL, 96 * MIB, 0);
    const unsigned long long refused = test_counter_sum("fallback_bounce");
    const size_t before = test_usage().segment_bytes;

    gpu_pass(&buffer, buffer.size, 0);
    CHECK(test_counter_sum("fallback_bounce") > refused + 1);
    CHECK(test_usage().segment_bytes - before < 32 * MIB);
    test_buffer_free(&buffer);
}

/* Only the driver can describe these buffers, since they lie outside the heap and the stack. */
static void host_messages_outlast_a_failing_driver(void)
{
    static const char *const calls[] = {"cuPointerGetAttributes", "cuCtxGetId"};
    static const test_memory_t kinds[] = {TEST_PAGEABLE, TEST_PINNED, TEST_REGISTERED};

    test_cuda_context();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (size_t call = 0; call < TEST_COUNT(calls); call++) {
        for (size_t kind = 0; kind < TEST_COUNT(kinds); kind++) {
            /* glibc takes no block of this size from the heap. */
            test_buffer_t host = test_buffer_alloc(kinds[kind], 33 * MIB, 0);
            test_buffer_t device = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

            test_describe("%s memory while %s fails", test_memory_name(kinds[kind]), calls[call]);
            FAKE(fakecuda_fail, calls[call]);
            CHECK_MPI(gpu_transfer(&host, GPU_CONTIGUOUS, 0));

            const uint64_t seed = gpu_sum_prepare(&host);

            CHECK_MPI(gpu_sum(&host));
            test_buffer_expect(&host, seed, host.size);
            CHECK(gpu_transfer(&device, GPU_CONTIGUOUS, 0) != MPI_SUCCESS);
            FAKE(fakecuda_fail, "");
            test_buffer_free(&device);
            test_buffer_free(&host);
        }
    }
    gpu_round_trip(TEST_DEVICE, LARGE);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(pool_and_vmm_stay_on_the_device),
        TEST(kinds_take_turns),
        TEST(staging_stays_within_its_limit),
        TEST(vmm_chunks),
        TEST(vmm_on_the_host),
        TEST(host_vmm_goes_to_the_ranks_gpu),
        TEST(managed_against_every_kind),
        TEST(managed_memory_stays_with_the_cpu),
        TEST(the_program_can_pin_what_it_sent),
        TEST(a_partly_pinned_buffer),
        TEST(a_send_to_self_is_one_copy),
        TEST(a_host_buffer_costs_one_query),
        TEST(a_device_buffer_costs_one_query),
        TEST(host_messages_outlast_a_failing_driver),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
