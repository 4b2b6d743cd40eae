/* Modules and launches. Images are not run: a kernel is found by name among those built in. */
#include "config.h"

#include "fakecuda/driver.h"

#include <string.h>

#define FATBIN_MAGIC UINT32_C(0xba55ed50)
#define VARIABLES_SIZE 4096
#define MAX_ARGUMENT_SIZE 32764

struct CUmod_st {
    CUcontext context;
    uint64_t context_id;
    bool unloaded;
    void *variables;
};

struct CUfunc_st {
    CUmodule module;
    const struct fake_kernel *kernel;
};

struct launch {
    struct fake_work work;
    const struct fake_kernel *kernel;
    CUmodule module;
    CUcontext context;
    struct fake_launch_state state;
    struct fake_blocks *blocks;
    _Alignas(max_align_t) unsigned char argument[];
};

struct fake_window fake_windows[FAKE_WINDOWS];

static const struct launch *running_launch;

static CUresult module_state(CUmodule module)
{
    if (module->unloaded || module->context->id != module->context_id) {
        fake_abort("use of a module after it was unloaded or its context destroyed");
    }
    return module->context->sticky_error;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    uint32_t magic = 0;
    memcpy(&magic, image, sizeof(magic));
    if (magic == FATBIN_MAGIC ? (uintptr_t)image % 8 != 0 : strstr(image, ".entry") == NULL) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    if (fake_gpu_is_full()) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    fake_queue_wait_spinning(fake_context());
    *module = fake_allocate_handle(sizeof(**module));
    **module = (struct CUmod_st){.context = fake_context(), .context_id = fake_context()->id};
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    const CUresult result = module_state(module);
    fake_queue_wait_context(module->context);
    module->unloaded = true;
    if (module->variables != NULL) {
        fake_memory_release(fake_region_find((uintptr_t)module->variables));
    }
    return result;
}

static const struct fake_kernel *find_kernel(const struct fake_kernel *list, const char *name)
{
    while (list->name != NULL && strcmp(list->name, name) != 0) {
        list++;
    }
    return list->name != NULL ? list : NULL;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    const CUresult result = module_state(module);
    const struct fake_kernel *kernel = find_kernel(fake_product_kernels, name);
    if (kernel == NULL) {
        kernel = find_kernel(fake_exchange_kernels, name);
    }
    if (kernel == NULL) {
        kernel = find_kernel(fake_part_kernels, name);
    }
    if (kernel == NULL) {
        kernel = find_kernel(fake_test_kernels, name);
    }
    if (result != CUDA_SUCCESS || kernel == NULL) {
        return result != CUDA_SUCCESS ? result : CUDA_ERROR_NOT_FOUND;
    }
    *function = fake_allocate_handle(sizeof(**function));
    **function = (struct CUfunc_st){module, kernel};
    return CUDA_SUCCESS;
}

/* A module has one variable, which starts as zeros. */
CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    CUresult result =
        strcmp(name, "smipc_gates") == 0 ? module_state(module) : CUDA_ERROR_NOT_FOUND;
    if (result == CUDA_SUCCESS && module->variables == NULL) {
        result = fake_allocate_on_host(FAKE_PINNED, VARIABLES_SIZE, &module->variables);
    }
    *address = (uintptr_t)module->variables;
    if (size != NULL) {
        *size = VARIABLES_SIZE;
    }
    return result;
}

const struct fake_window *fake_kernel_reach(uint64_t address, size_t size)
{
    static size_t next_window;
    pthread_mutex_lock(&fake_lock);
    const struct fake_region *const region = fake_region_find(address);
    const char *problem = NULL;
    if (region == NULL) {
        problem = fake_is_device_address(address) ? "outside any allocation or open mapping"
                                                  : "in host memory that is not registered";
    } else if (!fake_region_reachable(region, running_launch->context)) {
        problem = "which its context cannot reach";
    } else if (size > fake_region_end(region) - address) {
        problem = "past the end of an allocation";
    }
    if (problem != NULL) {
        fake_abort("kernel %s touches %zu bytes at %p, %s", running_launch->kernel->name, size,
                   fake_pointer(address), problem);
    }
    const int gpu = running_launch->context->device;
    const int place = fake_is_device_address(address) ? region->device : FAKE_HOST_DEVICE;
    const bool is_variable = region->range.address == (uintptr_t)running_launch->module->variables;
    struct fake_window *const window = &fake_windows[next_window++ % FAKE_WINDOWS];
    *window = (struct fake_window){
        region->range.address, fake_region_end(region), (uintptr_t)fake_cpu_view(address) - address,
        fake_link(place, gpu), fake_link(gpu, place),   is_variable ? 0 : 1U << place};
    if (fake_peer_loss == FAKE_LOSS_IN_KERNELS && place != gpu && place != FAKE_HOST_DEVICE) {
        static max_align_t void_space;
        window->end = 0; /* so that each access comes here */
        window->cpu_offset = (uintptr_t)memset(&void_space, 0xff, sizeof(void_space)) - address;
    }
    pthread_mutex_unlock(&fake_lock);
    return window;
}

static CUresult run_launch(struct fake_work *work)
{
    struct launch *const launch = (struct launch *)work;
    running_launch = launch;
    fake_running = &launch->state;
    memset(fake_windows, 0, sizeof(fake_windows));
    if (launch->kernel->run_thread != NULL) {
        return fake_blocks_run(&launch->blocks, launch->kernel, launch->argument)
                   ? CUDA_SUCCESS
                   : CUDA_ERROR_NOT_READY;
    }
    switch (running_launch->kernel->run(running_launch->argument)) {
    case FAKE_KERNEL_SPINNING:
        return CUDA_ERROR_NOT_READY;
    case FAKE_KERNEL_FAULTED:
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    default:
        return CUDA_SUCCESS;
    }
}

/* The kernels are right for any size of block. A few threads show most of what more would, but the
 * large blocks deal their work out by warps, and so get two. */
static unsigned threads_for(uint64_t wanted)
{
    const uint64_t limit = fake_setting("FAKECUDA_THREADS", wanted > 256 ? 64 : 8);
    return (unsigned)(wanted < limit ? wanted : limit);
}

/* What a launch or a graph's node copies of its parameters. */
static CUresult prepare_launch(const CUDA_KERNEL_NODE_PARAMS *wanted, struct launch **launch)
{
    CUfunction function = wanted->func;
    if (function == NULL || module_state(function->module) != CUDA_SUCCESS ||
        function->module->context != fake_context()) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    const size_t size = function->kernel->argument_size;
    const uint64_t threads = (uint64_t)wanted->blockDimX * wanted->blockDimY * wanted->blockDimZ;
    if (wanted->gridDimX == 0 || wanted->gridDimX > INT32_MAX || wanted->gridDimY == 0 ||
        wanted->gridDimY > UINT16_MAX || wanted->gridDimZ == 0 || wanted->gridDimZ > UINT16_MAX ||
        threads == 0 || threads > 1024 || wanted->sharedMemBytes > 48 * 1024 ||
        wanted->kernelParams == NULL || wanted->extra != NULL || size > MAX_ARGUMENT_SIZE) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (wanted->gridDimY * wanted->gridDimZ != 1 || threads != wanted->blockDimX) {
        fake_abort("grids and blocks can have only one dimension");
    }
    *launch = fake_allocate(sizeof(**launch) + size);
    **launch =
        (struct launch){.work = {.run = run_launch,
                                 .needs_multiprocessors = true,
                                 .spins = function->kernel->spins,
                                 .fills_gpu = function->kernel->spins && wanted->gridDimX > 1 &&
                                              function->kernel->run_thread == NULL,
                                 .size = sizeof(**launch) + size},
                        .kernel = function->kernel,
                        .module = function->module,
                        .context = fake_context(),
                        .state = {function->kernel->name, fake_context()->device, wanted->gridDimX,
                                  threads_for(threads), 0, 0}};
    memcpy((*launch)->argument, wanted->kernelParams[0], size);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream handle, void **parameters, void **extra)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    const CUDA_KERNEL_NODE_PARAMS wanted = {function,   grid_x,  grid_y,  grid_z,
                                            block_x,    block_y, block_z, shared_bytes,
                                            parameters, extra,   NULL,    NULL};
    struct launch *launch = NULL;
    CUstream stream = NULL;
    CUresult result = fake_stream_resolve(handle, &stream);
    if (result == CUDA_SUCCESS) {
        result = stream->context == fake_context() ? prepare_launch(&wanted, &launch)
                                                   : CUDA_ERROR_INVALID_HANDLE;
    }
    if (result == CUDA_SUCCESS) {
        fake_queue_add(stream, &launch->work);
    }
    return result;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *wanted)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    if (dependencies != NULL || count != 0) {
        fake_abort("a node cannot have dependencies");
    }
    struct launch *launch = NULL;
    const CUresult result = prepare_launch(wanted, &launch);
    if (result == CUDA_SUCCESS) {
        fake_graph_append(graph, fake_context(), &launch->work);
    }
    *node = NULL;
    return result;
}
