#include "config.h"

#include "support/cuda_memory.h"

#include "support/check.h"
#include "support/driver.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    MANAGED_LIMIT = 64 << 20,
    MAX_DEVICES = 64,
    VMM_CHUNKS = 4
};

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static uint8_t *to_pointer(CUdeviceptr address)
{
    return (uint8_t *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Centres the capacity on an even number of chunks, so that even a small buffer spans two. */
static uint8_t *alloc_vmm(test_buffer_t *buffer)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    const size_t wanted = buffer->capacity;
    size_t granularity = 0;
    CUdeviceptr address = 0;
    int has_rdma = 0;

    if (buffer->kind == TEST_VMM_FD) {
        properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    }
    CU(cuCtxGetDevice, &properties.location.id);
    CU(cuDeviceGetAttribute, &has_rdma, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED,
       properties.location.id);
    /* As PyTorch's expandable segments are. */
    properties.allocFlags.gpuDirectRDMACapable = buffer->kind == TEST_VMM_FD && has_rdma != 0;
    CU(cuMemGetAllocationGranularity, &granularity, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    buffer->chunk_size = round_up((wanted / VMM_CHUNKS) + 1, granularity);
    buffer->capacity = round_up(wanted, 2 * buffer->chunk_size);
    CU(cuMemAddressReserve, &address, buffer->capacity, 0, 0, 0);
    for (size_t offset = 0; offset < buffer->capacity; offset += buffer->chunk_size) {
        CUmemGenericAllocationHandle chunk = 0;

        CU(cuMemCreate, &chunk, buffer->chunk_size, &properties, 0);
        CU(cuMemMap, address + offset, buffer->chunk_size, 0, chunk, 0);
        CU(cuMemRelease, chunk);
    }
    const CUmemAccessDesc access = {.location = properties.location,
                                    .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CU(cuMemSetAccess, address, buffer->capacity, &access, 1);
    buffer->base = to_pointer(address);
    return buffer->base + ((buffer->capacity / 2) - round_up(wanted / 2, TEST_GUARD_SIZE));
}

/* One for each device, which gives its free memory back at each synchronization. */
static CUmemoryPool exportable_pool(void)
{
    static _Thread_local CUmemoryPool pools[MAX_DEVICES];
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                 .location.type = CU_MEM_LOCATION_TYPE_DEVICE};

    CU(cuCtxGetDevice, &properties.location.id);
    CHECK(properties.location.id < MAX_DEVICES);
    if (pools[properties.location.id] == NULL) {
        CU(cuMemPoolCreate, &pools[properties.location.id], &properties);
    }
    return pools[properties.location.id];
}

uint8_t *test_cuda_alloc(test_buffer_t *buffer)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    CUdeviceptr address = 0;
    void *host = NULL;

    buffer->context = test_cuda_context();
    switch (buffer->kind) {
    case TEST_PINNED:
        CU(cuMemHostAlloc, &host, buffer->capacity, 0);
        break;
    case TEST_REGISTERED:
        buffer->capacity = round_up(buffer->capacity, page);
        CHECK_EQ(posix_memalign(&host, page, buffer->capacity), 0);
        CU(cuMemHostRegister, host, buffer->capacity, 0);
        break;
    case TEST_POOL:
        CU(cuMemAllocAsync, &address, buffer->capacity, NULL);
        CU(cuStreamSynchronize, NULL);
        break;
    case TEST_POOL_FD:
        CU(cuMemAllocFromPoolAsync, &address, buffer->capacity, exportable_pool(), NULL);
        CU(cuStreamSynchronize, NULL);
        break;
    case TEST_VMM:
    case TEST_VMM_FD:
        return alloc_vmm(buffer);
    case TEST_MANAGED:
        CHECK(buffer->capacity <= MANAGED_LIMIT);
        CU(cuMemAllocManaged, &address, buffer->capacity, CU_MEM_ATTACH_GLOBAL);
        break;
    default:
        CU(cuMemAlloc, &address, buffer->capacity);
        break;
    }
    buffer->base = host != NULL ? host : to_pointer(address);
    return buffer->base;
}

static void pop_context(void)
{
    CUcontext popped = NULL;

    CU(cuCtxPopCurrent, &popped);
}

void test_cuda_free(const test_buffer_t *buffer)
{
    const CUdeviceptr address = (uintptr_t)buffer->base;

    CU(cuCtxPushCurrent, buffer->context);
    switch (buffer->kind) {
    case TEST_PINNED:
        CU(cuMemFreeHost, buffer->base);
        break;
    case TEST_REGISTERED:
        CU(cuMemHostUnregister, buffer->base);
        free(buffer->base);
        break;
    case TEST_POOL:
    case TEST_POOL_FD:
        CU(cuMemFreeAsync, address, NULL);
        CU(cuStreamSynchronize, NULL);
        break;
    case TEST_VMM:
    case TEST_VMM_FD:
        for (size_t offset = 0; offset < buffer->capacity; offset += buffer->chunk_size) {
            CU(cuMemUnmap, address + offset, buffer->chunk_size);
        }
        CU(cuMemAddressFree, address, buffer->capacity);
        break;
    default:
        CU(cuMemFree, address);
        break;
    }
    pop_context();
}

void test_cuda_upload(const test_buffer_t *buffer, void *target, const void *source, size_t size)
{
    CU(cuCtxPushCurrent, buffer->context);
    CU(cuMemcpyHtoD, (uintptr_t)target, source, size);
    /* A copy from pageable memory may return before the bytes are on the device. */
    CU(cuStreamSynchronize, NULL);
    pop_context();
}

void test_cuda_download(const test_buffer_t *buffer, void *target, const void *source, size_t size)
{
    CU(cuCtxPushCurrent, buffer->context);
    CU(cuMemcpyDtoH, target, (uintptr_t)source, size);
    pop_context();
}
