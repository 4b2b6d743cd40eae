/* Checks the fake driver with two ranks. The first four tests hold for the real driver too. */
#include "config.h"

#include "gpu/common.h"
#include "gpu/kernel_args.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE (4 * MIB)

static CUdeviceptr allocate_filled(size_t size, unsigned char value)
{
    CUdeviceptr address = 0;

    test_cuda_context();
    CU(cuMemAlloc, &address, size);
    CU(cuMemsetD8, address, value, size);
    CU(cuStreamSynchronize, NULL);
    return address;
}

static unsigned char read_byte(CUdeviceptr address, CUstream stream)
{
    unsigned char value = 0;

    CU(cuMemcpyDtoHAsync, &value, address, 1, stream);
    CU(cuStreamSynchronize, stream);
    return value;
}

static CUstream create_stream(void)
{
    CUstream stream = NULL;

    test_cuda_context();
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    return stream;
}

static CUresult try_open(CUipcMemHandle handle, CUdeviceptr *address)
{
    return CU_TRY(cuIpcOpenMemHandle, address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

static size_t free_memory(void)
{
    gpu_barrier();
    const size_t available = gpu_free_memory();
    gpu_barrier();
    return available;
}

static void addresses_repeat_and_ids_do_not(void)
{
    CUdeviceptr addresses[2];
    unsigned long long ids[2];

    for (size_t i = 0; i < 2; i++) {
        addresses[i] = allocate_filled(SIZE, 1);
        CU(cuPointerGetAttribute, &ids[i], CU_POINTER_ATTRIBUTE_BUFFER_ID, addresses[i]);
        CU(cuMemFree, addresses[i]);
    }
    CHECK(addresses[0] == addresses[1] && ids[0] != ids[1]);
}

static void only_plain_memory_has_handles(void)
{
    for (test_memory_t kind = TEST_PAGEABLE; kind < TEST_MEMORY_KINDS; kind++) {
        test_describe("%s", test_memory_name(kind));
        test_cuda_context();
        test_buffer_t buffer = test_buffer_alloc(kind, SIZE, 0);
        const CUdeviceptr base = (uintptr_t)buffer.base;
        CUipcMemHandle handle;
        unsigned type = 0;
        CUcontext context = NULL;
        CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                       CU_POINTER_ATTRIBUTE_CONTEXT};
        void *values[] = {&type, &context};
        const unsigned one = 1;

        test_buffer_fill(&buffer, 1, SIZE);
        test_buffer_expect(&buffer, 1, SIZE);
        CU(cuPointerGetAttributes, 2, names, values, base);
        CHECK_EQ(type == CU_MEMORYTYPE_DEVICE, !test_memory_is_host(kind));
        CHECK_EQ(context == NULL, kind == TEST_PAGEABLE || kind == TEST_POOL || kind == TEST_VMM ||
                                      kind >= TEST_VMM_FD);
        if (!test_memory_is_host(kind)) {
            CHECK_EQ(CU_TRY(cuIpcGetMemHandle, &handle, base) == CUDA_SUCCESS, kind == TEST_DEVICE);
            CHECK_EQ(CU_TRY(cuPointerSetAttribute, &one, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, base),
                     kind == TEST_VMM || kind == TEST_VMM_FD ? CUDA_ERROR_NOT_SUPPORTED
                                                             : CUDA_SUCCESS);
        }
        test_buffer_free(&buffer);
    }
}

static void a_stale_mapping_keeps_the_old_bytes(void)
{
    CUdeviceptr own = allocate_filled(SIZE, 7);
    CUdeviceptr mapped[2];
    const CUipcMemHandle handle = gpu_swap_handles(own);

    CHECK_EQ(try_open(handle, &mapped[0]), CUDA_SUCCESS);
    CHECK_EQ(try_open(handle, &mapped[1]), CUDA_SUCCESS);
    CHECK(mapped[0] == mapped[1]);
    CU(cuIpcCloseMemHandle, mapped[1]);
    gpu_barrier();
    CU(cuMemFree, own);
    own = allocate_filled(SIZE, 8);
    gpu_barrier();
    CHECK_EQ(read_byte(mapped[0], NULL), 7);
    CU(cuIpcCloseMemHandle, mapped[0]);
    CU(cuMemFree, own);
}

static void a_reset_gives_a_new_id(void)
{
    CUcontext context = test_cuda_context();
    unsigned long long ids[2];

    CU(cuCtxGetId, context, &ids[0]);
    CU(cuDevicePrimaryCtxReset, 0);
    CHECK_EQ(CU_TRY(cuCtxGetId, context, &ids[1]), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    CHECK(test_cuda_use_device(0) == context);
    CU(cuCtxGetId, context, &ids[1]);
    CHECK(ids[0] != ids[1]);
}

static void handles_are_refused(void)
{
    CUdeviceptr own = allocate_filled(SIZE, 1);
    CUdeviceptr mapped = 0;
    CUdeviceptr refused = 0;
    CUipcMemHandle handle;

    CU(cuIpcGetMemHandle, &handle, own);
    CHECK_EQ(try_open(handle, &refused), CUDA_ERROR_INVALID_CONTEXT);
    handle = gpu_swap_handles(own);
    CHECK_EQ(try_open(handle, &mapped), CUDA_SUCCESS);
    CUcontext second = gpu_create_context();
    CHECK_EQ(try_open(handle, &refused), CUDA_ERROR_INVALID_HANDLE);
    CU(cuCtxDestroy, second);

    const size_t before = free_memory();
    CU(cuMemFree, own);
    CHECK_EQ(free_memory(), before);
    own = allocate_filled(2 * SIZE, 2);
    CHECK_EQ(try_open(gpu_swap_handles(own), &refused), CUDA_ERROR_ALREADY_MAPPED);
    CU(cuIpcCloseMemHandle, mapped);
    CU(cuMemFree, own);
    CHECK_EQ(free_memory(), before + 2 * SIZE);
}

/* The case sets a delay that outlasts the test. */
static void plain_copies_land_late(void)
{
    CUstream stream = create_stream();
    const CUdeviceptr address = allocate_filled(1, 1);
    const unsigned char values[] = {2, 3};
    const unsigned one = 1;

    CU(cuMemcpyHtoD, address, &values[0], 1);
    CHECK_EQ(read_byte(address, stream), 1);
    CU(cuPointerSetAttribute, &one, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
    CHECK_EQ(read_byte(address, stream), 2);
    CU(cuMemcpyHtoD, address, &values[1], 1);
    CHECK_EQ(read_byte(address, stream), 3);
    CU(cuMemFree, address);
}

static void work_ends_outside_the_driver(void)
{
    CUstream stream = create_stream();
    volatile uint64_t *words = NULL;

    CU(cuMemHostAlloc, (void **)&words, 2 * sizeof(*words), 0);
    CU(cuStreamWaitValue64, stream, (uintptr_t)&words[0], 1, CU_STREAM_WAIT_VALUE_EQ);
    CU(cuStreamWriteValue64, stream, (uintptr_t)&words[1], 5, 0);
    CHECK_EQ(CU_TRY(cuStreamQuery, stream), CUDA_ERROR_NOT_READY);
    CHECK_EQ(words[1], 0);
    words[0] = 1;
    while (words[1] != 5) {
        usleep(100);
    }
}

static void a_full_gpu_holds_up_device_copies(void)
{
    CUstream stream = create_stream();
    const CUdeviceptr address = allocate_filled(2, 1);
    gpu_spinner_t spinner = gpu_spinner_create();

    gpu_spinner_start(&spinner, true);
    CHECK_EQ(read_byte(address, stream), 1);
    CU(cuMemcpyDtoDAsync, address, address + 1, 1, stream);
    usleep(10000);
    CHECK_EQ(CU_TRY(cuStreamQuery, stream), CUDA_ERROR_NOT_READY);
    gpu_spinner_stop(&spinner);
    CU(cuMemFree, address);
}

static void files_cannot_be_registered(void)
{
    char name[] = "mapped-XXXXXX";
    const int files[] = {memfd_create("mapped", 0), mkstemp(name)};

    test_cuda_context();
    CHECK_EQ(unlink(name), 0);
    for (size_t i = 0; i < TEST_COUNT(files); i++) {
        CHECK_EQ(ftruncate(files[i], SIZE), 0);
        void *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, files[i], 0);
        CHECK(memory != MAP_FAILED);
        CHECK_EQ(CU_TRY(cuMemHostRegister, memory, SIZE, 0) == CUDA_SUCCESS, i == 0);
    }
}

static void calls_fail_on_demand(void)
{
    int count = 0;

    test_cuda_context();
    FAKE(fakecuda_fail, "cuDeviceGetCount:2:2");
    CHECK_EQ(CU_TRY(cuDeviceGetCount, &count), CUDA_SUCCESS);
    CHECK_EQ(CU_TRY(cuDeviceGetCount, &count), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_EQ(CU_TRY(cuDeviceGetCount, &count), CUDA_SUCCESS);
}

static void copy_by_kernel(CUdeviceptr to, CUdeviceptr from, size_t length)
{
    CUdeviceptr gates = 0;
    smipc_few_ranges_t list = {.head.pass.ticket = 1,
                               .head.count = 1,
                               .head.tiles = (length + SMIPC_RANGE_TILE - 1) / SMIPC_RANGE_TILE,
                               .entry = {{.length = length, .from = from, .to = to}}};
    void *parameters[] = {&list};
    CUmodule module = NULL;
    CUfunction function = NULL;

    CU(cuModuleLoadData, &module, ".entry");
    CU(cuModuleGetFunction, &function, module, "smipc_copy_few_ranges");
    CU(cuModuleGetGlobal, &gates, NULL, module, "smipc_gates");
    list.head.pass.gate = gates;
    CU(cuLaunchKernel, function, 3, 1, 1, SMIPC_BLOCK_THREADS, 1, 1, 0, NULL, parameters, NULL);
    CU(cuStreamSynchronize, NULL);
}

static void product_kernels_run(void)
{
    test_buffer_t source = test_buffer_alloc(TEST_VMM, SIZE, 1);
    test_buffer_t target = test_buffer_alloc(TEST_DEVICE, SIZE, 17);

    test_buffer_fill(&source, 1, SIZE);
    copy_by_kernel((uintptr_t)target.data, (uintptr_t)source.data, SIZE);
    test_buffer_expect(&target, 1, SIZE);
}

static void errors_stick(void)
{
    CUdeviceptr address = 0;

    gpu_fault();
    CHECK_EQ(CU_TRY(cuMemAlloc, &address, 1), CUDA_ERROR_ILLEGAL_ADDRESS);
}

/* Each of the following ends the process. */

static void cpu_access(void)
{
    CHECK_EQ(*(volatile char *)gpu_pointer(allocate_filled(1, 1)), 1);
}

static void kernel_overrun(void)
{
    copy_by_kernel(allocate_filled(100, 1), allocate_filled(101, 1), 101);
}

static void kernel_on_pageable_memory(void)
{
    char byte = 0;

    copy_by_kernel((uintptr_t)&byte, allocate_filled(1, 1), 1);
}

static void dead_stream(void)
{
    CUstream stream = create_stream();

    CU(cuDevicePrimaryCtxReset, 0);
    CU(cuStreamQuery, stream);
}

static void close_in_use(void)
{
    const CUdeviceptr own = allocate_filled(SIZE, 0);
    CUdeviceptr mapped = 0;

    CHECK_EQ(try_open(gpu_swap_handles(own), &mapped), CUDA_SUCCESS);
    CU(cuStreamWaitValue64, create_stream(), mapped, 1, CU_STREAM_WAIT_VALUE_EQ);
    gpu_barrier();
    CU(cuIpcCloseMemHandle, mapped);
}

static void *unmap_first_chunk(void *buffer)
{
    const test_buffer_t *mapped = buffer;

    CU(cuMemUnmap, (uintptr_t)mapped->base, mapped->chunk_size);
    return NULL;
}

/* Whichever call comes second finds the first still running. */
static void export_amid_unmap(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_VMM_FD, SIZE, 0);
    CUmemGenericAllocationHandle handle = 0;
    pthread_t thread;
    int descriptor = -1;

    CU(cuMemRetainAllocationHandle, &handle, buffer.base);
    CHECK_EQ(pthread_create(&thread, NULL, unmap_first_chunk, &buffer), 0);
    CU(cuMemExportToShareableHandle, &descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
       0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(addresses_repeat_and_ids_do_not),
        TEST(only_plain_memory_has_handles),
        TEST(a_stale_mapping_keeps_the_old_bytes),
        TEST(a_reset_gives_a_new_id),
        TEST(handles_are_refused),
        TEST(plain_copies_land_late),
        TEST(work_ends_outside_the_driver),
        TEST(a_full_gpu_holds_up_device_copies),
        TEST(files_cannot_be_registered),
        TEST(calls_fail_on_demand),
        TEST(product_kernels_run),
        TEST(errors_stick),
        TEST(cpu_access),
        TEST(kernel_overrun),
        TEST(kernel_on_pageable_memory),
        TEST(dead_stream),
        TEST(close_in_use),
        TEST(export_amid_unmap),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
