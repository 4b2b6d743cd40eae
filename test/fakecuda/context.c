/* Primary and created contexts, and each thread's stack of them. */
#include "config.h"

#include "fakecuda/driver.h"

#define MAX_CONTEXTS 64
#define MAX_DEPTH 16

/* The primary contexts, then the created ones, whose handles repeat as the real ones do. */
static struct CUctx_st contexts[MAX_CONTEXTS];
static uint64_t last_id;
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local size_t depth;

CUcontext fake_context(void)
{
    return depth > 0 ? stack[depth - 1] : NULL;
}

static CUresult check_alive(CUcontext context)
{
    if (context == NULL) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    return context->id != 0 ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult fake_context_state(CUcontext context)
{
    const CUresult result = check_alive(context);
    return result != CUDA_SUCCESS ? result : context->sticky_error;
}

static bool is_primary(CUcontext context)
{
    return context < contexts + FAKE_MAX_DEVICES;
}

static CUcontext primary_context(CUdevice ordinal)
{
    const int device = fake_device_of(ordinal);
    return device >= 0 ? &contexts[device] : NULL;
}

static void activate(CUcontext context, CUdevice ordinal, unsigned flags)
{
    context->id = ++last_id;
    context->device = fake_device_of(ordinal);
    context->flags = flags;
    context->sticky_error = CUDA_SUCCESS;
    context->legacy_stream = (struct CUstream_st){.context = context, .context_id = context->id};
    context->joined_stream = context->legacy_stream;
}

/* Streams, events and modules die with the context's id. */
static void destroy(CUcontext context)
{
    fake_queue_discard(context);
    context->id = 0;
    context->flags = 0;
    for (size_t i = fake_region_count; i-- > 0;) {
        if (fake_regions[i]->context == context) {
            fake_memory_release(fake_regions[i]);
        }
    }
}

static CUresult push(CUcontext context)
{
    if (context == NULL) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (context->id == 0 && !is_primary(context)) {
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    }
    if (depth == MAX_DEPTH) {
        fake_abort("contexts are pushed and not popped");
    }
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *retained, CUdevice ordinal)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUcontext context = primary_context(ordinal);
    if (context == NULL) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    if (context->id == 0) {
        activate(context, ordinal, 0);
    }
    context->retains++;
    *retained = context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice ordinal)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUcontext context = primary_context(ordinal);
    if (context == NULL || context->retains == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (--context->retains == 0) {
        destroy(context);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice ordinal)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUcontext context = primary_context(ordinal);
    if (context == NULL) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    destroy(context);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned *flags, int *active)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUcontext context = primary_context(ordinal);
    if (context == NULL) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *flags = context->flags;
    *active = context->id != 0;
    return CUDA_SUCCESS;
}

static CUresult create(CUcontext *created, CUdevice ordinal, unsigned flags)
{
    if (fake_device_of(ordinal) < 0) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    for (size_t i = FAKE_MAX_DEVICES; i < MAX_CONTEXTS; i++) {
        if (contexts[i].id == 0) {
            activate(&contexts[i], ordinal, flags);
            *created = &contexts[i];
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext *created, __attribute__((unused)) CUctxCreateParams *parameters,
                     unsigned flags, CUdevice ordinal)
#else
CUresult cuCtxCreate(CUcontext *created, unsigned flags, CUdevice ordinal)
#endif
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const CUresult result = create(created, ordinal, flags);
    return result == CUDA_SUCCESS ? push(*created) : result;
}

CUresult cuCtxDestroy(CUcontext context)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    if (check_alive(context) != CUDA_SUCCESS || is_primary(context)) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    destroy(context);
    if (fake_context() == context) {
        depth--;
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    *context = fake_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    if (depth > 0) {
        depth--;
    }
    return context != NULL ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    return push(context);
}

CUresult cuCtxPopCurrent(CUcontext *popped)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    if (depth == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    depth--;
    if (popped != NULL) {
        *popped = stack[depth];
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    if (context == NULL) {
        context = fake_context();
    }
    const CUresult result = check_alive(context);
    if (result == CUDA_SUCCESS) {
        *id = context->id;
    }
    return result;
}

CUresult cuCtxGetDevice(CUdevice *ordinal)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const CUresult result = check_alive(fake_context());
    if (result == CUDA_SUCCESS) {
        *ordinal = fake_ordinal_of(fake_context()->device);
    }
    return result;
}

CUresult cuCtxGetFlags(unsigned *flags)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    *flags = fake_context()->flags;
    return CUDA_SUCCESS;
}

/* Nothing promises that CU_CTX_SYNC_MEMOPS waits for copies that are already pending. */
CUresult cuCtxSetFlags_body(unsigned flags)
{
    FAKE_ENTER_PATCHABLE(FAKE_NEED_CONTEXT);
    fake_queue_wait_spinning(fake_context());
    fake_context()->flags = flags;
    return CUDA_SUCCESS;
}

/* As cudaSetDeviceFlags does, this replaces all of a running context's flags. */
CUresult cuDevicePrimaryCtxSetFlags(CUdevice ordinal, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUcontext context = primary_context(ordinal);
    if (context == NULL) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    context->flags = flags;
    return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 12040
/* A green context is a created one here, with no resources of its own. */
CUresult cuDeviceGetDevResource(CUdevice ordinal, CUdevResource *resource, CUdevResourceType type)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    *resource = (CUdevResource){.type = type};
    return fake_device_of(ordinal) >= 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *description, CUdevResource *resources,
                                   unsigned count)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    *description = (CUdevResourceDesc)resources;
    return count == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGreenCtxCreate(CUgreenCtx *green, CUdevResourceDesc description, CUdevice ordinal,
                          unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUcontext context = NULL;
    const CUresult result = description != NULL && flags == CU_GREEN_CTX_DEFAULT_STREAM
                                ? create(&context, ordinal, 0)
                                : CUDA_ERROR_INVALID_VALUE;
    if (result == CUDA_SUCCESS) {
        context->is_green = true;
        *green = (CUgreenCtx)context;
    }
    return result;
}

CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx green)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    *context = (CUcontext)green;
    return check_alive(*context);
}
#endif

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    if (least != NULL) {
        *least = 0;
    }
    if (greatest != NULL) {
        *greatest = -5;
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize_body(void)
{
    FAKE_ENTER_PATCHABLE(FAKE_NEED_CONTEXT);
    fake_queue_wait_context(fake_context());
    return fake_context_state(fake_context());
}

CUresult cuCtxSynchronize_given(CUcontext context)
{
    FAKE_ENTER_PATCHABLE(FAKE_NEED_INIT);
    context = context != NULL ? context : fake_context();
    if (fake_context_state(context) == CUDA_SUCCESS) {
        fake_queue_wait_context(context);
    }
    return fake_context_state(context);
}
