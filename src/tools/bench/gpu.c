#include "config.h"

#include "tools/bench/gpu.h"

#if SMIPC_HAVE_CUDA

#include "device/libcuda.h"
#include "tools/bench/fail.h"
#include "tools/bench/stencil_kernel.h"

#include <string.h>

#define CUDA(name, ...) check(smipc_cuda.name(__VA_ARGS__), #name)

enum {
    THREADS_PER_BLOCK = 256
};

_Static_assert(sizeof(struct smipc_ipc_handle) == sizeof(CUipcMemHandle), "handle size");

static _Alignas(16) const unsigned char stencil_image[] = {
#include "tools/bench/stencil_kernel.fatbin.h"
};

static CUdevice device;
static CUstream stream;

static void check(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS) {
        smipc_fail(
            "%s failed with %s; %s", call, smipc_cuda_error_name(result),
            result == CUDA_ERROR_OUT_OF_MEMORY
                ? "use smaller sizes or a smaller --window"
                : "smipc-info shows what works on this node, and --memory host needs no GPU");
    }
}

static CUdeviceptr address_of(const void *pointer)
{
    return (uintptr_t)pointer;
}

static void *pointer_to(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

static const char *select_device(int index, bool wrap)
{
    static char name[256];
    const char *complaint = smipc_libcuda_load(SMIPC_CUDA_TOOLS);
    if (complaint != NULL) {
        smipc_fail("cannot load the CUDA driver (%s); --memory host needs no GPU", complaint);
    }
    int count = 0;
    CUDA(cuInit, 0);
    CUDA(cuDeviceGetCount, &count);
    if (count == 0 || (!wrap && index >= count)) {
        smipc_fail("there is no device %d: this rank sees %d (check --device and "
                   "CUDA_VISIBLE_DEVICES)",
                   index, count);
    }
    CUcontext context = NULL;
    CUDA(cuDeviceGet, &device, index % count);
    CUDA(cuDevicePrimaryCtxRetain, &context, device);
    CUDA(cuCtxSetCurrent, context);
    CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    CUDA(cuDeviceGetName, name, sizeof(name), device);
    return name;
}

static CUmemAllocationProp vmm_properties(void)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
    };
}

static size_t vmm_mapped_size(size_t size)
{
    const CUmemAllocationProp properties = vmm_properties();
    size_t granule = 1;
    CUDA(cuMemGetAllocationGranularity, &granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    return (size + granule - 1) / granule * granule;
}

static CUdeviceptr vmm_allocate(size_t size)
{
    const size_t mapped = vmm_mapped_size(size);
    const CUmemAllocationProp properties = vmm_properties();
    const CUmemAccessDesc access = {.location = properties.location,
                                    .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr address = 0;
    CUmemGenericAllocationHandle chunk = 0;
    CUDA(cuMemAddressReserve, &address, mapped, 0, 0, 0);
    CUDA(cuMemCreate, &chunk, mapped, &properties, 0);
    CUDA(cuMemMap, address, mapped, 0, chunk, 0);
    CUDA(cuMemRelease, chunk); /* the mapping keeps it alive */
    CUDA(cuMemSetAccess, address, mapped, &access, 1);
    return address;
}

static void *allocate(enum smipc_memory memory, size_t size)
{
    void *pinned = NULL;
    CUdeviceptr address = 0;
    switch (memory) {
    case SMIPC_MEMORY_PINNED:
        CUDA(cuMemHostAlloc, &pinned, size, 0);
        return pinned;
    case SMIPC_MEMORY_POOL:
        CUDA(cuMemAllocAsync, &address, size, stream);
        CUDA(cuStreamSynchronize, stream);
        break;
    case SMIPC_MEMORY_VMM:
        address = vmm_allocate(size);
        break;
    case SMIPC_MEMORY_MANAGED:
        CUDA(cuMemAllocManaged, &address, size, CU_MEM_ATTACH_GLOBAL);
        break;
    default:
        CUDA(cuMemAlloc, &address, size);
        break;
    }
    return pointer_to(address);
}

static void release(const struct smipc_buffer *buffer)
{
    const CUdeviceptr address = address_of(buffer->data);
    switch (buffer->memory) {
    case SMIPC_MEMORY_PINNED:
        CUDA(cuMemFreeHost, buffer->data);
        break;
    case SMIPC_MEMORY_POOL:
        CUDA(cuMemFreeAsync, address, stream);
        CUDA(cuStreamSynchronize, stream);
        break;
    case SMIPC_MEMORY_VMM:
        CUDA(cuMemUnmap, address, vmm_mapped_size(buffer->size));
        CUDA(cuMemAddressFree, address, vmm_mapped_size(buffer->size));
        break;
    default:
        CUDA(cuMemFree, address);
        break;
    }
}

static void set(void *target, unsigned char value, size_t size)
{
    CUDA(cuMemsetD8Async, address_of(target), value, size, stream);
    CUDA(cuStreamSynchronize, stream);
}

static void upload(void *target, const void *source, size_t size)
{
    CUDA(cuMemcpyHtoDAsync, address_of(target), source, size, stream);
    CUDA(cuStreamSynchronize, stream);
}

static void download(void *target, const void *source, size_t size)
{
    CUDA(cuMemcpyDtoHAsync, target, address_of(source), size, stream);
    CUDA(cuStreamSynchronize, stream);
}

static void copy(void *target, const void *source, size_t size)
{
    CUDA(cuMemcpyDtoDAsync, address_of(target), address_of(source), size, stream);
    CUDA(cuStreamSynchronize, stream);
}

static struct smipc_ipc_handle export_handle(const void *allocation)
{
    CUipcMemHandle native;
    struct smipc_ipc_handle handle;
    CUDA(cuIpcGetMemHandle, &native, address_of(allocation));
    memcpy(&handle, &native, sizeof(handle));
    return handle;
}

static void *open_handle(const struct smipc_ipc_handle *handle)
{
    CUipcMemHandle native;
    CUdeviceptr address = 0;
    memcpy(&native, handle, sizeof(native));
    CUDA(cuIpcOpenMemHandle, &address, native, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    return pointer_to(address);
}

static void close_handle(void *mapping)
{
    CUDA(cuIpcCloseMemHandle, address_of(mapping));
}

static void relax(void *target, const void *source, uint32_t edge)
{
    static CUfunction kernel;
    if (kernel == NULL) {
        CUmodule module = NULL;
        CUDA(cuModuleLoadData, &module, stencil_image);
        CUDA(cuModuleGetFunction, &kernel, module, "smipc_bench_stencil");
    }
    struct smipc_stencil_arguments arguments = {
        .source = address_of(source), .target = address_of(target), .edge = edge};
    void *parameters[] = {&arguments};
    const unsigned blocks = (edge * edge + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK;
    CUDA(cuLaunchKernel, kernel, blocks, 1, 1, THREADS_PER_BLOCK, 1, 1, 0, stream, parameters,
         NULL);
    CUDA(cuStreamSynchronize, stream);
}

static const struct smipc_gpu cuda = {
    .select = select_device,
    .allocate = allocate,
    .release = release,
    .set = set,
    .upload = upload,
    .download = download,
    .copy = copy,
    .export_handle = export_handle,
    .open_handle = open_handle,
    .close_handle = close_handle,
    .relax = relax,
};

const struct smipc_gpu *const smipc_gpu = &cuda;

#else

const struct smipc_gpu *const smipc_gpu = NULL;

#endif
