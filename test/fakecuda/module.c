/* Modules, launches and graphs. Images are not run: a kernel is found by name among those built in.
 */
#include "config.h"

#include "fakecuda/driver.h"

#include <stdlib.h>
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
    unsigned grid[3];
    _Alignas(max_align_t) unsigned char argument[];
};

struct CUgraph_st {
    struct launch *node;
};

struct CUgraphExec_st {
    const struct launch *node;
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

void *fake_kernel_reach(uint64_t address, size_t size, bool is_load)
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
    if (fake_peer_loss == FAKE_LOSS_IN_KERNELS && fake_is_device_address(address) &&
        region->device != running_launch->context->device) {
        static max_align_t void_space;
        pthread_mutex_unlock(&fake_lock);
        return memset(&void_space, 0xff, sizeof(void_space));
    }
    void *const view = fake_cpu_view(address);
    const int gpu = running_launch->context->device;
    const int place = fake_is_device_address(address) ? region->device : FAKE_HOST_DEVICE;
    fake_windows[next_window++ % FAKE_WINDOWS] = (struct fake_window){
        region->range.address, fake_region_end(region), (uintptr_t)view - address,
        fake_link(place, gpu), fake_link(gpu, place)};
    *(is_load ? fake_link(place, gpu) : fake_link(gpu, place)) += size;
    pthread_mutex_unlock(&fake_lock);
    return view;
}

static CUresult run_launch(struct fake_work *work)
{
    running_launch = (struct launch *)work;
    memset(fake_windows, 0, sizeof(fake_windows));
    switch (running_launch->kernel->run(running_launch->argument, running_launch->grid)) {
    case FAKE_KERNEL_SPINNING:
        return CUDA_ERROR_NOT_READY;
    case FAKE_KERNEL_FAULTED:
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    default:
        return CUDA_SUCCESS;
    }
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
    *launch = fake_allocate(sizeof(**launch) + size);
    **launch =
        (struct launch){.work = {.run = run_launch,
                                 .needs_multiprocessors = true,
                                 .spins = function->kernel->spins,
                                 .fills_gpu = function->kernel->spins && wanted->gridDimX > 1},
                        .kernel = function->kernel,
                        .module = function->module,
                        .context = fake_context(),
                        .grid = {wanted->gridDimX, wanted->gridDimY, wanted->gridDimZ}};
    memcpy((*launch)->argument, wanted->kernelParams[0], size);
    return CUDA_SUCCESS;
}

static struct launch *duplicate(const struct launch *launch, void *(*allocate)(size_t size))
{
    const size_t size = sizeof(*launch) + launch->kernel->argument_size;
    return memcpy(allocate(size), launch, size);
}

static CUresult queue_launch(const struct launch *launch, CUstream handle)
{
    CUstream stream = NULL;
    const CUresult result = fake_stream_resolve(handle, &stream);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    if (module_state(launch->module) != CUDA_SUCCESS || stream->context != launch->context) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    fake_queue_add(stream, &duplicate(launch, fake_allocate)->work);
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
    CUresult result = prepare_launch(&wanted, &launch);
    if (result == CUDA_SUCCESS) {
        result = queue_launch(launch, handle);
        free(launch);
    }
    return result;
}

CUgraph fake_graph_create(void)
{
    return fake_allocate(sizeof(struct CUgraph_st));
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    (void)flags;
    *graph = fake_graph_create();
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *wanted)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    if (graph->node != NULL || dependencies != NULL || count != 0) {
        fake_abort("a graph can hold only one node");
    }
    *node = NULL;
    return prepare_launch(wanted, &graph->node);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    (void)flags;
    *executable = fake_allocate_handle(sizeof(**executable));
    (*executable)->node = duplicate(graph->node, fake_allocate_handle);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    free(graph->node);
    free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    if (executable->node == NULL) {
        fake_abort("use of a graph after it was destroyed");
    }
    return queue_launch(executable->node, stream);
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    executable->node = NULL;
    return CUDA_SUCCESS;
}
