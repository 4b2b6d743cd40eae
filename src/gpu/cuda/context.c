#include "config.h"

#include "gpu/cuda/context.h"

#include "gpu/cuda/driver/hooks.h"
#include "gpu/cuda/state.h"
#include "util/settings.h"

typedef struct registered_slab {
    void *host;
    CUdeviceptr device;
} registered_slab_t;

smipc_gpu_context_t *smipc_gpu_contexts;

static unsigned relaxed_depth;
static unsigned foreign_depth;
static CUstreamCaptureMode programs_mode;

void smipc_gpu_relax_captures(void)
{
    if (relaxed_depth++ == 0) {
        programs_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        SMIPC_CUDA_TRY(cuThreadExchangeStreamCaptureMode, &programs_mode);
    }
}

void smipc_gpu_restore_captures(void)
{
    if (--relaxed_depth == 0 && programs_mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
        SMIPC_CUDA_TRY(cuThreadExchangeStreamCaptureMode, &programs_mode);
    }
}

bool smipc_gpu_push_context(smipc_gpu_context_t *context)
{
    if (!SMIPC_CUDA(cuCtxPushCurrent, context->handle)) {
        return false;
    }
    smipc_gpu_relax_captures();
    return true;
}

void smipc_gpu_pop_context(void)
{
    CUcontext popped = NULL;

    smipc_gpu_restore_captures();
    /* Carrying on would run the program's next CUDA calls in the wrong context. */
    if (!SMIPC_CUDA(cuCtxPopCurrent, &popped)) {
        smipc_fatal("context-not-restored");
    }
}

/* UCX sets the context's flags for each buffer that it examines. That would wait for the program's
 * kernels and invalidate its captures, and smipc has ordered the buffer's plain copies already. */
void smipc_gpu_begin_foreign_calls(void)
{
    smipc_gpu_relax_captures();
    if (foreign_depth++ == 0 && smipc_settings.hooks) {
        smipc_hooks_drop_flag_changes(true);
    }
}

void smipc_gpu_end_foreign_calls(void)
{
    if (--foreign_depth == 0 && smipc_settings.hooks) {
        smipc_hooks_drop_flag_changes(false);
    }
    smipc_gpu_restore_captures();
}

uint64_t smipc_gpu_of(const smipc_gpu_context_t *context)
{
    return context->gpu;
}

static void unmap_slab(void *slab)
{
    smipc_segment_unmap_slab(((registered_slab_t *)slab)->host);
    free(slab);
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

/* A registration dies with its context, so each context registers a mapping of its own. */
static registered_slab_t *register_slab(uint64_t offset)
{
    registered_slab_t *slab = smipc_allocate(sizeof(*slab));

    slab->host = smipc_segment_map_slab(offset);
    if (SMIPC_CUDA(cuMemHostRegister, slab->host, SMIPC_SLAB_SIZE, CU_MEMHOSTREGISTER_DEVICEMAP)) {
        if (SMIPC_CUDA(cuMemHostGetDevicePointer, &slab->device, slab->host, 0)) {
            return slab;
        }
        SMIPC_CUDA_TRY(cuMemHostUnregister, slab->host);
    }
    unmap_slab(slab);
    return NULL;
}

uint64_t smipc_context_reach(smipc_gpu_context_t *context, uint64_t offset)
{
    const uint64_t index = offset / SMIPC_SLAB_SIZE;
    registered_slab_t *slab = smipc_map_find(&context->slabs, index);

    if (slab == NULL) {
        slab = register_slab(offset);
        if (slab == NULL) {
            return 0;
        }
        *smipc_map_insert(&context->slabs, index) = slab;
    }
    return slab->device + offset % SMIPC_SLAB_SIZE;
}

void *smipc_context_host_address(const smipc_gpu_context_t *context, uint64_t address)
{
    size_t cursor = 0;

    for (const registered_slab_t *slab;
         (slab = smipc_map_next(&context->slabs, &cursor)) != NULL;) {
        if (address - slab->device < SMIPC_SLAB_SIZE) {
            return (char *)slab->host + (address - slab->device);
        }
    }
    return NULL;
}

void smipc_context_unregister_slabs(smipc_gpu_context_t *context)
{
    size_t cursor = 0;

    for (const registered_slab_t *slab;
         (slab = smipc_map_next(&context->slabs, &cursor)) != NULL;) {
        SMIPC_CUDA_TRY(cuMemHostUnregister, slab->host);
    }
}

void smipc_context_drop_slabs(smipc_gpu_context_t *context, bool may_be_registered)
{
    smipc_map_clear(&context->slabs, may_be_registered ? free : unmap_slab);
}

void smipc_context_free_later(smipc_gpu_context_t *context, uint64_t memory, bool is_on_host)
{
    context->garbage = smipc_reallocate(context->garbage,
                                        (context->garbage_count + 1) * sizeof(*context->garbage));
    context->garbage[context->garbage_count++] = (smipc_garbage_t){memory, is_on_host};
}

void smipc_context_collect_garbage(smipc_gpu_context_t *context)
{
    while (context->garbage_count > 0) {
        const smipc_garbage_t *garbage = &context->garbage[--context->garbage_count];

        if (garbage->is_on_host) {
            SMIPC_CUDA_BLOCKING(SMIPC_CUDA_TRY(cuMemFreeHost, (void *)(uintptr_t)garbage->memory));
        } else {
            SMIPC_CUDA_BLOCKING(SMIPC_CUDA_TRY(cuMemFree, garbage->memory));
        }
    }
}
