#include "config.h"

#include "device/context.h"

#include "device/state.h"

typedef struct registered_extent {
    void *host;
    CUdeviceptr device;
} registered_extent_t;

smipc_gpu_context_t *smipc_gpu_contexts;
uint64_t smipc_compute_epoch = 1;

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

bool smipc_context_is_alive(smipc_gpu_context_t *context)
{
    unsigned long long id = 0;

    if (!context->is_gone) {
        const CUresult result = smipc_cuda.cuCtxGetId(context->handle, &id);

        if (result == CUDA_SUCCESS
                ? id != context->id
                : result == CUDA_ERROR_CONTEXT_IS_DESTROYED ||
                      result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_DEINITIALIZED) {
            context->is_gone = true;
            context->forget(context);
        }
    }
    return !context->is_gone;
}

bool smipc_context_is_usable(smipc_gpu_context_t *context)
{
    return smipc_context_is_alive(context) ||
           smipc_cuda_check(CUDA_ERROR_CONTEXT_IS_DESTROYED, "a copy");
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

uint64_t smipc_context_reach(smipc_gpu_context_t *context, uint64_t offset)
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

void smipc_context_unregister_extents(smipc_gpu_context_t *context)
{
    size_t cursor = 0;

    for (const registered_extent_t *extent;
         (extent = smipc_map_next(&context->extents, &cursor)) != NULL;) {
        SMIPC_CUDA_TRY(cuMemHostUnregister, extent->host);
    }
}

void smipc_context_drop_extents(smipc_gpu_context_t *context, bool may_be_registered)
{
    smipc_map_clear(&context->extents, may_be_registered ? free : unmap_extent);
}

void smipc_context_free_later(smipc_gpu_context_t *context, uint64_t memory)
{
    context->garbage = smipc_reallocate(context->garbage,
                                        (context->garbage_count + 1) * sizeof(*context->garbage));
    context->garbage[context->garbage_count++] = memory;
}

void smipc_context_collect_garbage(smipc_gpu_context_t *context)
{
    while (context->garbage_count > 0) {
        SMIPC_CUDA_TRY(cuMemFree, context->garbage[--context->garbage_count]);
    }
}
