#include "config.h"

#include "device/context.h"

#include "util/settings.h"

enum {
    BLOCKS_PER_MULTIPROCESSOR = 8
};

typedef struct registered_extent {
    void *host;
    CUdeviceptr device;
} registered_extent_t;

smipc_gpu_context_t *smipc_gpu_contexts;
bool smipc_gpu_in_use;

bool smipc_gpu_push_context(smipc_gpu_context_t *context)
{
    return SMIPC_CUDA(cuCtxPushCurrent, context->handle);
}

void smipc_gpu_pop_context(void)
{
    CUcontext popped = NULL;

    /* Carrying on would run the program's next CUDA calls in the wrong context. */
    if (!SMIPC_CUDA(cuCtxPopCurrent, &popped)) {
        smipc_fatal("context-not-restored");
    }
}

static void unmap_extent(void *extent)
{
    smipc_segment_unmap_extent(((registered_extent_t *)extent)->host);
    free(extent);
}

/* Drops what is left on the host once the context's CUDA objects no longer exist. */
static void forget(smipc_gpu_context_t *context)
{
    context->is_gone = true;
    for (int route = 0; route < SMIPC_ROUTES; route++) {
        smipc_queue_fail(&context->queues[route]);
        smipc_pool_put(context->queues[route].detour_chunk);
        context->queues[route].detour_chunk = NULL;
    }
    smipc_imports_drop(context, false);
    smipc_map_clear(&context->extents, unmap_extent);
}

bool smipc_context_is_alive(smipc_gpu_context_t *context)
{
    unsigned long long id = 0;

    if (!context->is_gone) {
        const CUresult result = smipc_cuda.cuCtxGetId(context->handle, &id);

        if (result == CUDA_SUCCESS
                ? id != context->id
                : result == CUDA_ERROR_CONTEXT_IS_DESTROYED ||
                      result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_DEINITIALIZED) {
            forget(context);
        }
    }
    return !context->is_gone;
}

static bool describe(smipc_gpu_context_t *context)
{
    int multiprocessors = 0;

    if (!SMIPC_CUDA(cuCtxGetDevice, &context->device) ||
        !SMIPC_CUDA(cuDeviceGetUuid, &context->uuid, context->device) ||
        !SMIPC_CUDA(cuDeviceGetAttribute, &multiprocessors,
                    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, context->device) ||
        !SMIPC_CUDA(cuEventCreate, &context->idle_event, CU_EVENT_DISABLE_TIMING)) {
        return false;
    }
    context->full_grid = (unsigned)multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    return true;
}

static smipc_gpu_context_t *create(CUcontext handle, unsigned long long id)
{
    smipc_gpu_context_t *context = smipc_allocate(sizeof(*context));

    *context = (smipc_gpu_context_t){.next = smipc_gpu_contexts, .handle = handle, .id = id};
    if (!smipc_gpu_push_context(context)) {
        free(context);
        return NULL;
    }

    const bool is_described = describe(context);

    smipc_gpu_pop_context();
    if (!is_described) {
        free(context);
        return NULL;
    }
    for (int route = 0; route < SMIPC_ROUTES; route++) {
        context->queues[route].route = (smipc_route_t)route;
        ucs_list_head_init(&context->queues[route].submitted);
        ucs_list_head_init(&context->queues[route].launched);
    }
    smipc_import_cache_init(&context->imports,
                            smipc_settings.ipc_cache ? smipc_settings.ipc_cache_entries : 0,
                            smipc_settings.ipc_cache_bytes);
    smipc_bounce_init(&context->bounce);
    smipc_owner_join(context);
    smipc_gpu_contexts = context;
    smipc_gpu_in_use = true;
    return context;
}

static smipc_gpu_context_t *find_or_create(CUcontext handle)
{
    unsigned long long id = 0;

    if (!SMIPC_CUDA(cuCtxGetId, handle, &id)) {
        return NULL;
    }
    for (smipc_gpu_context_t *known = smipc_gpu_contexts; known != NULL; known = known->next) {
        if (known->id == id && !known->is_gone) {
            return known;
        }
        (void)smipc_context_is_alive(known);
    }
    return create(handle, id);
}

/* Pool and VMM memory belongs to a device. A primary context is created only as a last resort. */
static smipc_gpu_context_t *context_on_device(int ordinal)
{
    CUcontext handle = NULL;
    CUdevice wanted = 0;
    CUdevice current = 0;

    if (!SMIPC_CUDA(cuDeviceGet, &wanted, ordinal) || !SMIPC_CUDA(cuCtxGetCurrent, &handle)) {
        return NULL;
    }
    if (handle != NULL && SMIPC_CUDA_TRY(cuCtxGetDevice, &current) && current == wanted) {
        return find_or_create(handle);
    }
    for (smipc_gpu_context_t *known = smipc_gpu_contexts; known != NULL; known = known->next) {
        if (known->device == wanted && smipc_context_is_alive(known)) {
            return known;
        }
    }
    if (!SMIPC_CUDA(cuDevicePrimaryCtxRetain, &handle, wanted)) {
        return NULL;
    }

    smipc_gpu_context_t *context = find_or_create(handle);

    if (context != NULL) {
        context->is_retained = true;
    } else {
        SMIPC_CUDA_TRY(cuDevicePrimaryCtxRelease, wanted);
    }
    return context;
}

smipc_gpu_context_t *smipc_context_for(const smipc_gpu_memory_t *memory)
{
    return memory->owner != NULL ? find_or_create(memory->owner)
                                 : context_on_device(memory->device);
}

static bool record_idle_event(smipc_gpu_context_t *context)
{
    if (context->idle_event_epoch != smipc_compute_epoch) {
        /* Older drivers can only be asked about the streams that the default stream waits for. */
        if (smipc_cuda.record_context_event != NULL
                ? !SMIPC_CUDA_TRY(record_context_event, context->handle, context->idle_event)
                : !SMIPC_CUDA_TRY(cuEventRecord, context->idle_event, CU_STREAM_LEGACY)) {
            return false;
        }
        context->idle_event_epoch = smipc_compute_epoch;
    }
    return true;
}

bool smipc_context_is_idle(smipc_gpu_context_t *context, uint64_t timeout)
{
    if (context->idle_epoch == smipc_compute_epoch) {
        return true;
    }
    if (!record_idle_event(context)) {
        return false;
    }

    const uint64_t deadline = smipc_now() + timeout;
    CUresult result = CUDA_SUCCESS;

    do {
        result = smipc_cuda.cuEventQuery(context->idle_event);
    } while (result == CUDA_ERROR_NOT_READY && smipc_now() < deadline);
    if (result == CUDA_SUCCESS) {
        context->idle_epoch = smipc_compute_epoch;
    }
    return result == CUDA_SUCCESS;
}

/* A registration dies with its context, so each context registers a mapping of its own. */
static registered_extent_t *register_extent(uint64_t offset)
{
    registered_extent_t *extent = smipc_allocate(sizeof(*extent));

    extent->host = smipc_segment_map_extent(offset);
    if (SMIPC_CUDA(cuMemHostRegister, extent->host, SMIPC_EXTENT_SIZE,
                   CU_MEMHOSTREGISTER_DEVICEMAP)) {
        if (SMIPC_CUDA(cuMemHostGetDevicePointer, &extent->device, extent->host, 0)) {
            return extent;
        }
        SMIPC_CUDA_TRY(cuMemHostUnregister, extent->host);
    }
    unmap_extent(extent);
    return NULL;
}

CUdeviceptr smipc_context_reach(smipc_gpu_context_t *context, uint64_t offset)
{
    const uint64_t index = offset / SMIPC_EXTENT_SIZE;
    registered_extent_t *extent = smipc_map_find(&context->extents, index);

    if (extent == NULL) {
        extent = register_extent(offset);
        if (extent == NULL) {
            return 0;
        }
        *smipc_map_insert(&context->extents, index) = extent;
    }
    return extent->device + offset % SMIPC_EXTENT_SIZE;
}

void smipc_context_free_later(smipc_gpu_context_t *context, CUdeviceptr memory)
{
    context->garbage =
        smipc_reallocate(context->garbage, (context->garbage_count + 1) * sizeof(memory));
    context->garbage[context->garbage_count++] = memory;
}

void smipc_context_collect_garbage(smipc_gpu_context_t *context)
{
    while (context->garbage_count > 0) {
        SMIPC_CUDA_TRY(cuMemFree, context->garbage[--context->garbage_count]);
    }
}

static void release_cuda_objects(smipc_gpu_context_t *context)
{
    const registered_extent_t *extent = NULL;
    size_t cursor = 0;

    for (int route = 0; route < SMIPC_ROUTES; route++) {
        if (context->queues[route].stream != NULL) {
            SMIPC_CUDA_TRY(cuStreamSynchronize, context->queues[route].stream);
            SMIPC_CUDA_TRY(cuStreamDestroy, context->queues[route].stream);
        }
    }
    smipc_imports_drop(context, true);
    smipc_context_collect_garbage(context);
    while ((extent = smipc_map_next(&context->extents, &cursor)) != NULL) {
        SMIPC_CUDA_TRY(cuMemHostUnregister, extent->host);
    }
    if (context->module != NULL) {
        SMIPC_CUDA_TRY(cuModuleUnload, context->module);
    }
    SMIPC_CUDA_TRY(cuEventDestroy, context->idle_event);
}

static void destroy(smipc_gpu_context_t *context)
{
    bool is_released = false;

    smipc_bounce_release(context);
    if (smipc_context_is_alive(context) && SMIPC_CUDA_TRY(cuCtxPushCurrent, context->handle)) {
        is_released = smipc_context_is_idle(context, SMIPC_SECOND);
        if (is_released) {
            release_cuda_objects(context);
        }
        smipc_gpu_pop_context();
    }
    /* Behind a kernel that does not end, registered memory has to stay mapped. */
    smipc_map_clear(&context->extents, is_released ? unmap_extent : free);
    smipc_imports_drop(context, false);
    if (context->is_retained) {
        SMIPC_CUDA_TRY(cuDevicePrimaryCtxRelease, context->device);
    }
    for (int route = 0; route < SMIPC_ROUTES; route++) {
        smipc_pool_put(context->queues[route].flag_chunk);
        smipc_pool_put(context->queues[route].detour_chunk);
    }
    free(context->garbage);
    free(context);
}

void smipc_gpu_start(void (*revoke)(int local_rank, uint64_t allocation))
{
    smipc_cuda_load();
    smipc_memory_start();
    smipc_exports_start(revoke);
}

void smipc_gpu_stop(void)
{
    smipc_compute_epoch++;
    while (smipc_gpu_contexts != NULL) {
        smipc_gpu_context_t *context = smipc_gpu_contexts;

        smipc_gpu_contexts = context->next;
        destroy(context);
    }
    smipc_exports_stop();
    smipc_gpu_in_use = false;
}
