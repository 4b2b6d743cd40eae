#include "config.h"

#include "tools/bench/gpu.h"

#if SMIPC_HAVE_CUDA

#include "gpu/cuda/driver/libcuda.h"
#include "tools/bench/fail.h"

#include <string.h>

#define CUDA(name, ...) check(smipc_cuda.name(__VA_ARGS__), #name)

enum {
    BLOCKS_PER_MULTIPROCESSOR = 8, /* no GPU holds more of that size */
    LIGHT_BLOCKS = 8,
    FULL_WAVES = 128,
    SPLIT_CHUNK = 20 << 20, /* as in PyTorch's expandable segments */
    SPLIT_ALIGNMENT = 512
};

/* A reservation is mapped in chunks of one size, and the buffer starts at an offset in it. */
struct vmm_layout {
    size_t reserved;
    size_t chunk;
    size_t offset;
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

static int count_devices(void)
{
    int count = 0;
    CUDA(cuDeviceGetCount, &count);
    return count;
}

static const char *select_device(int index, bool wrap)
{
    static char name[256];
    const char *complaint = smipc_libcuda_load(SMIPC_CUDA_TOOLS);
    if (complaint != NULL) {
        smipc_fail("cannot load the CUDA driver (%s); --memory host needs no GPU", complaint);
    }
    CUDA(cuInit, 0);
    const int count = count_devices();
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

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static CUmemAllocationProp vmm_properties(enum smipc_memory memory)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = memory == SMIPC_MEMORY_VMM
                                    ? CU_MEM_HANDLE_TYPE_NONE
                                    : CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
    };
}

static struct vmm_layout vmm_layout_of(enum smipc_memory memory, size_t size)
{
    const CUmemAllocationProp properties = vmm_properties(memory);
    size_t granule = 1;
    CUDA(cuMemGetAllocationGranularity, &granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    if (memory != SMIPC_MEMORY_VMM_SPLIT) {
        const size_t whole = round_up(size, granule);
        return (struct vmm_layout){.reserved = whole, .chunk = whole};
    }
    /* A buffer that would fit in one mapping lies with its middle on the seam of two. */
    const size_t chunk = round_up(SPLIT_CHUNK, granule);
    const size_t offset = size <= chunk ? chunk - round_up(size / 2, SPLIT_ALIGNMENT) : 0;
    return (struct vmm_layout){
        .reserved = round_up(offset + size, chunk), .chunk = chunk, .offset = offset};
}

static CUdeviceptr vmm_allocate(enum smipc_memory memory, size_t size)
{
    const struct vmm_layout layout = vmm_layout_of(memory, size);
    const CUmemAllocationProp properties = vmm_properties(memory);
    const CUmemAccessDesc access = {.location = properties.location,
                                    .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr base = 0;
    CUDA(cuMemAddressReserve, &base, layout.reserved, 0, 0, 0);
    for (size_t at = 0; at < layout.reserved; at += layout.chunk) {
        CUmemGenericAllocationHandle chunk = 0;
        CUDA(cuMemCreate, &chunk, layout.chunk, &properties, 0);
        CUDA(cuMemMap, base + at, layout.chunk, 0, chunk, 0);
        CUDA(cuMemRelease, chunk); /* the mapping keeps it alive */
    }
    CUDA(cuMemSetAccess, base, layout.reserved, &access, 1);
    return base + layout.offset;
}

static void vmm_release(const struct smipc_buffer *buffer)
{
    const struct vmm_layout layout = vmm_layout_of(buffer->memory, buffer->size);
    const CUdeviceptr base = address_of(buffer->data) - layout.offset;
    for (size_t at = 0; at < layout.reserved; at += layout.chunk) {
        CUDA(cuMemUnmap, base + at, layout.chunk);
    }
    CUDA(cuMemAddressFree, base, layout.reserved);
}

static CUmemoryPool exportable_pool(void)
{
    static CUmemoryPool pool;
    if (pool == NULL) {
        const CUmemPoolProps properties = {
            .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
            .handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
            .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
        };
        CUDA(cuMemPoolCreate, &pool, &properties);
    }
    return pool;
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
    case SMIPC_MEMORY_POOL_FD:
        CUDA(cuMemAllocFromPoolAsync, &address, size, exportable_pool(), stream);
        CUDA(cuStreamSynchronize, stream);
        break;
    case SMIPC_MEMORY_VMM:
    case SMIPC_MEMORY_VMM_FD:
    case SMIPC_MEMORY_VMM_SPLIT:
        address = vmm_allocate(memory, size);
        break;
    case SMIPC_MEMORY_MANAGED:
    case SMIPC_MEMORY_MANAGED_CPU:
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
    case SMIPC_MEMORY_POOL_FD:
        CUDA(cuMemFreeAsync, address, stream);
        CUDA(cuStreamSynchronize, stream);
        break;
    case SMIPC_MEMORY_VMM:
    case SMIPC_MEMORY_VMM_FD:
    case SMIPC_MEMORY_VMM_SPLIT:
        vmm_release(buffer);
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

#define KERNEL_FIELD(name, type) CUfunction name;
#define FIND_KERNEL(name, type) CUDA(cuModuleGetFunction, &found.name, module, #name);

struct kernels {
    SMIPC_BENCH_KERNELS(KERNEL_FIELD)
};

static const struct kernels *kernels(void)
{
    static CUmodule module;
    static struct kernels found;
    if (module == NULL) {
        CUDA(cuModuleLoadData, &module, stencil_image);
        SMIPC_BENCH_KERNELS(FIND_KERNEL)
    }
    return &found;
}

static void launch_on(CUstream where, CUfunction kernel, unsigned blocks, void *arguments)
{
    CUDA(cuLaunchKernel, kernel, blocks, 1, 1, SMIPC_BENCH_THREADS, 1, 1, 0, where, &arguments,
         NULL);
}

static void launch(CUfunction kernel, unsigned blocks, void *arguments)
{
    launch_on(stream, kernel, blocks, arguments);
}

static void synchronize(void)
{
    CUDA(cuStreamSynchronize, stream);
}

static bool is_idle(void)
{
    const CUresult result = smipc_cuda.cuStreamQuery(stream);
    if (result != CUDA_ERROR_NOT_READY) {
        check(result, "cuStreamQuery");
    }
    return result == CUDA_SUCCESS;
}

static void nudge(void *target)
{
    struct smipc_touch_arguments arguments = {.target = address_of(target), .words = 1};
    launch(kernels()->smipc_bench_touch, 1, &arguments);
}

static void relax_cube(void *target, const void *source, uint32_t edge)
{
    struct smipc_stencil_arguments arguments = {
        .source = address_of(source), .target = address_of(target), .edge = edge};
    launch(kernels()->smipc_bench_cube,
           (edge * edge * edge + SMIPC_BENCH_THREADS - 1) / SMIPC_BENCH_THREADS, &arguments);
}

static void relax(void *target, const void *source, uint32_t edge)
{
    struct smipc_stencil_arguments arguments = {
        .source = address_of(source), .target = address_of(target), .edge = edge};
    launch(kernels()->smipc_bench_stencil,
           (edge * edge + SMIPC_BENCH_THREADS - 1) / SMIPC_BENCH_THREADS, &arguments);
}

static void solve(enum smipc_cg_phase phase, const struct smipc_cg_arguments *arguments)
{
    const CUfunction phases[] = {[SMIPC_CG_CURVATURE] = kernels()->smipc_bench_cg_curvature,
                                 [SMIPC_CG_RESIDUAL] = kernels()->smipc_bench_cg_residual,
                                 [SMIPC_CG_ADVANCE] = kernels()->smipc_bench_cg_advance};
    struct smipc_cg_arguments copy = *arguments;
    launch(phases[phase], copy.edge, &copy);
}

static void start_fused(enum smipc_fused_kernel kernel, unsigned blocks, unsigned threads,
                        const void *arguments)
{
    static _Alignas(16) const unsigned char image[] = {
#include "tools/bench/fused_kernel.fatbin.h"
    };
    static CUmodule module;
    static CUfunction found[SMIPC_FUSED_KERNEL_COUNT];
    void *parameters[] = {(void *)arguments};
    if (module == NULL) {
#define FIND_FUSED(name, type) CUDA(cuModuleGetFunction, &found[name##_kernel], module, #name);
        CUDA(cuModuleLoadData, &module, image);
        SMIPC_FUSED_KERNELS(FIND_FUSED)
    }
    CUDA(cuLaunchKernel, found[kernel], blocks, 1, 1, threads, 1, 1, 0, stream, parameters, NULL);
}

static void touch(void *target, size_t words)
{
    struct smipc_touch_arguments arguments = {.target = address_of(target), .words = words};
    launch(kernels()->smipc_bench_touch, (unsigned)(words / SMIPC_BENCH_THREADS + 1), &arguments);
    synchronize();
}

static CUstream stream_of(enum smipc_load load)
{
    return load == SMIPC_LOAD_DEFAULT ? CU_STREAM_LEGACY : stream;
}

static void await_load(enum smipc_load load)
{
    CUDA(cuStreamSynchronize, stream_of(load));
}

static void occupy(enum smipc_load load, uint32_t rounds)
{
    static CUdeviceptr sink;
    static int multiprocessors;
    if (sink == 0) {
        CUDA(cuMemAlloc, &sink, sizeof(uint32_t));
        CUDA(cuDeviceGetAttribute, &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
             device);
    }
    struct smipc_busy_arguments arguments = {.sink = sink, .rounds = rounds};
    const unsigned full = (unsigned)multiprocessors * BLOCKS_PER_MULTIPROCESSOR * FULL_WAVES;
    launch_on(stream_of(load), kernels()->smipc_bench_busy,
              load == SMIPC_LOAD_FULL ? full : LIGHT_BLOCKS, &arguments);
}

static void *share_stream(void)
{
    kernels(); /* to load one later would wait for enqueued calls, or break a capture */
    return stream;
}

static void begin_capture(bool relaxed)
{
    CUDA(cuStreamBeginCapture, stream,
         relaxed ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static void *end_capture(void)
{
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CUDA(cuStreamEndCapture, stream, &graph);
    CUDA(cuGraphInstantiateWithFlags, &executable, graph, 0);
    CUDA(cuGraphDestroy, graph);
    return executable;
}

static void launch_graph(void *graph)
{
    CUDA(cuGraphLaunch, graph, stream);
}

static void destroy_graph(void *graph)
{
    CUDA(cuGraphExecDestroy, graph);
}

static const struct smipc_gpu cuda = {
    .select = select_device,
    .count = count_devices,
    .allocate = allocate,
    .release = release,
    .set = set,
    .upload = upload,
    .download = download,
    .copy = copy,
    .export_handle = export_handle,
    .open_handle = open_handle,
    .close_handle = close_handle,
    .touch = touch,
    .nudge = nudge,
    .relax_cube = relax_cube,
    .relax = relax,
    .solve = solve,
    .start_fused = start_fused,
    .occupy = occupy,
    .await_load = await_load,
    .synchronize = synchronize,
    .is_idle = is_idle,
    .share_stream = share_stream,
    .begin_capture = begin_capture,
    .end_capture = end_capture,
    .launch_graph = launch_graph,
    .destroy_graph = destroy_graph,
};

const struct smipc_gpu *const smipc_gpu = &cuda;

#else

const struct smipc_gpu *const smipc_gpu = NULL;

#endif
