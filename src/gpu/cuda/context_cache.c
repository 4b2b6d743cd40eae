#include "config.h"

#include "gpu/cuda/context_cache.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/driver/hooks.h"
#include "gpu/cuda/exec/kernel_module.h"
#include "gpu/cuda/exec/queue.h"
#include "gpu/cuda/idle.h"
#include "gpu/cuda/ipc/import_closing.h"
#include "gpu/cuda/memory/bounce.h"
#include "gpu/cuda/owner.h"
#include "util/counters.h"
#include "util/settings.h"
#include "util/tuning.h"

/* Drops what is left on the host once the context's CUDA objects no longer exist. */
static void forget(smipc_gpu_context_t *context)
{
    for (int route = 0; route < SMIPC_ROUTES; route++) {
        smipc_queue_fail(&context->queues[route]);
    }
    smipc_owner_leave(context);
    smipc_imports_drop(context, false);
    smipc_context_drop_slabs(context, false);
}

static bool describe(smipc_gpu_context_t *context)
{
    int multiprocessors = 0;
    int shares_managed_memory = 0;
    int has_wide_writes = 0;
    CUuuid uuid;

    if (!SMIPC_CUDA(cuCtxGetDevice, &context->device) ||
        !SMIPC_CUDA(cuDeviceGetUuid, &uuid, context->device) ||
        !SMIPC_CUDA(cuDeviceGetAttribute, &multiprocessors,
                    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, context->device) ||
        !SMIPC_CUDA(cuDeviceGetAttribute, &shares_managed_memory,
                    CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, context->device) ||
        !SMIPC_CUDA(cuDeviceGetAttribute, &has_wide_writes,
                    CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, context->device) ||
        !SMIPC_CUDA(cuEventCreate, &context->idle_event, CU_EVENT_DISABLE_TIMING)) {
        return false;
    }
    context->gpu = smipc_gpu_digest(&uuid);
    context->allows_lingering_kernels = shares_managed_memory != 0;
    for (int route = 0; route < SMIPC_ROUTES; route++) {
        smipc_queue_init(&context->queues[route], (smipc_route_t)route, has_wide_writes != 0);
    }
    context->full_grid =
        (unsigned)multiprocessors * (unsigned)smipc_tuning.blocks_per_multiprocessor;
    return true;
}

/* The hooks on frees come this late because a UCX with CUDA support patches the same functions, and
 * cannot do so after smipc. */
static void install_hooks(void)
{
    smipc_counters.fallback_no_hooks = 0;
    for (smipc_hook_kind_t kind = 0; kind < SMIPC_HOOK_KINDS; kind++) {
        if (smipc_settings.hooks) {
            smipc_hooks_install(kind);
        }
        smipc_counters.fallback_no_hooks += smipc_hooks_hear(kind) ? 0 : 1;
    }
}

static smipc_gpu_context_t *create(CUcontext handle, unsigned long long id)
{
    smipc_gpu_context_t *context = smipc_allocate(sizeof(*context));

    *context = (smipc_gpu_context_t){
        .next = smipc_gpu_contexts, .handle = handle, .id = id, .forget = forget};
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
    smipc_import_cache_init(&context->imports,
                            smipc_settings.ipc_cache ? smipc_settings.ipc_cache_entries : 0,
                            smipc_settings.ipc_cache_bytes);
    context->launches_block = smipc_cuda_launches_block();
    install_hooks();
    smipc_kernels_init(context);
    smipc_bounce_init(context);
    smipc_owner_join(context);
    smipc_gpu_contexts = context;
    return context;
}

static smipc_gpu_context_t *find(unsigned long long id)
{
    smipc_gpu_context_t *known = smipc_gpu_contexts;

    while (known != NULL && (known->id != id || known->is_gone)) {
        known = known->next;
    }
    return known;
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
    unsigned long long id = 0;

    if (!SMIPC_CUDA(cuDeviceGet, &wanted, ordinal)) {
        return NULL;
    }

    smipc_gpu_context_t *context =
        smipc_cuda.cuCtxGetId(NULL, &id) == CUDA_SUCCESS ? find(id) : NULL;

    if (context != NULL && context->device == wanted) {
        return context;
    }
    if (!SMIPC_CUDA(cuCtxGetCurrent, &handle)) {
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
    context = find_or_create(handle);
    if (context != NULL) {
        context->is_retained = true;
    } else {
        SMIPC_CUDA_TRY(cuDevicePrimaryCtxRelease, wanted);
    }
    return context;
}

smipc_gpu_context_t *smipc_context_for(const smipc_gpu_memory_t *memory)
{
    /* An allocation dies with its context, so there is no need to ask the driver. */
    smipc_gpu_context_t *known = memory->cu_context != NULL ? find(memory->context_id) : NULL;

    if (known != NULL) {
        return known;
    }
    return memory->cu_context != NULL ? find_or_create(memory->cu_context)
                                      : context_on_device(memory->device);
}

static void release_cuda_objects(smipc_gpu_context_t *context)
{
    for (int route = 0; route < SMIPC_ROUTES; route++) {
        smipc_queue_close(&context->queues[route]);
    }
    smipc_imports_drop(context, true);
    smipc_context_collect_garbage(context);
    smipc_context_unregister_slabs(context);
    if (context->module != NULL) {
        SMIPC_CUDA_TRY(cuModuleUnload, context->module);
    }
    if (context->follower != NULL) {
        SMIPC_CUDA_TRY(cuStreamDestroy, context->follower);
    }
    SMIPC_CUDA_TRY(cuEventDestroy, context->idle_event);
}

static void destroy(smipc_gpu_context_t *context)
{
    bool is_released = false;

    smipc_bounce_release(context);
    if (context->proof_page != 0) {
        smipc_context_free_later(context, context->proof_page, false);
    }
    if (smipc_context_is_alive(context) && SMIPC_CUDA_TRY(cuCtxPushCurrent, context->handle)) {
        smipc_gpu_relax_captures();
        is_released = smipc_context_is_idle(context, smipc_tuning.finalize_timeout);
        if (is_released) {
            release_cuda_objects(context);
        }
        smipc_gpu_pop_context();
    }
    smipc_context_drop_slabs(context, !is_released);
    smipc_imports_drop(context, false);
    if (context->is_retained) {
        SMIPC_CUDA_TRY(cuDevicePrimaryCtxRelease, context->device);
    }
    for (int route = 0; route < SMIPC_ROUTES; route++) {
        smipc_queue_destroy(&context->queues[route]);
    }
    smipc_owner_leave(context);
    smipc_pool_put(context->proof_record);
    smipc_pool_put(context->follower_word);
    smipc_map_clear(&context->peer_gpus, NULL);
    free(context->links);
    free(context->garbage);
    free(context);
}

void smipc_contexts_stop(void)
{
    smipc_compute_epoch++;
    while (smipc_gpu_contexts != NULL) {
        smipc_gpu_context_t *context = smipc_gpu_contexts;

        smipc_gpu_contexts = context->next;
        destroy(context);
    }
}
