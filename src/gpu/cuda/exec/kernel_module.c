#include "config.h"

#include "gpu/cuda/exec/kernel_module.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/exec/kernel_stream.h"
#include "gpu/cuda/idle.h"
#include "util/tuning.h"

static const _Alignas(16) unsigned char fatbin[] = {
#include "gpu/cuda/kernels/kernels.fatbin.h"
};

/* Getting a function loads it, which a lazy driver would otherwise do at its first launch. */
CUresult smipc_image_load(const smipc_gpu_image_t *image, CUmodule *module, CUfunction *kernels,
                          const char **call)
{
    CUresult result = smipc_cuda.cuModuleLoadData(module, image->fatbin);

    *call = "cuModuleLoadData";
    for (size_t i = 0; i < image->count && result == CUDA_SUCCESS; i++) {
        *call = "cuModuleGetFunction";
        result = smipc_cuda.cuModuleGetFunction(&kernels[i], *module, image->names[i]);
        if (result != CUDA_SUCCESS) {
            SMIPC_CUDA_TRY(cuModuleUnload, *module);
        }
    }
    return result;
}

static CUresult load(smipc_gpu_context_t *context)
{
#define KERNEL_NAME(name, argument) #name,
    static const char *const names[] = {SMIPC_KERNELS(KERNEL_NAME)};
    static const smipc_gpu_image_t image = {fatbin, names, SMIPC_KERNEL_COUNT};
    const char *call = NULL;
    CUmodule module = NULL;
    CUdeviceptr gates = 0;
    CUresult result = smipc_image_load(&image, &module, context->kernels, &call);

    if (result != CUDA_SUCCESS) {
        return result;
    }
    result = smipc_cuda.cuModuleGetGlobal(&gates, NULL, module, "smipc_gates");
    if (result == CUDA_SUCCESS) {
        context->module = module;
        context->gates = gates;
    } else {
        SMIPC_CUDA_TRY(cuModuleUnload, module);
    }
    return result;
}

/* No later try would fare better. */
static bool is_lasting(CUresult error)
{
    return error == CUDA_ERROR_NO_BINARY_FOR_GPU || error == CUDA_ERROR_INVALID_IMAGE ||
           error == CUDA_ERROR_INVALID_PTX || error == CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
           error == CUDA_ERROR_JIT_COMPILER_NOT_FOUND ||
           error == CUDA_ERROR_JIT_COMPILATION_DISABLED;
}

/* Machine code runs on any driver of its major version; the portable form needs as new a one. */
static void explain(CUresult error)
{
    const char *name = smipc_cuda_error_name(error);
    int driver = CUDA_VERSION;

    SMIPC_CUDA_TRY(cuDriverGetVersion, &driver);
    if (!is_lasting(error)) {
        smipc_warn(error == CUDA_ERROR_OUT_OF_MEMORY ? "kernels-no-memory" : "kernels-not-loaded",
                   name);
    } else if (driver / 1000 < CUDA_VERSION / 1000 || error == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
        smipc_warn("kernels-too-new", name, driver / 1000, driver % 1000 / 10, CUDA_VERSION / 1000,
                   CUDA_VERSION % 1000 / 10);
    } else {
        smipc_warn("kernels-not-built", name);
    }
}

/* A kernel that is replayed would end its message in the first pass, and go on copying after the
 * peer has used the buffer again. DMA is never replayed. */
void smipc_kernels_init(smipc_gpu_context_t *context)
{
    context->retry_load_at = smipc_cuda_replays_kernels() ? UINT64_MAX : 0;
}

bool smipc_kernels_are_ruled_out(const smipc_gpu_context_t *context)
{
    return context->retry_load_at == UINT64_MAX;
}

static bool is_load_due(const smipc_gpu_context_t *context)
{
    return context->module == NULL && smipc_now() >= context->retry_load_at;
}

static bool load_if_due(smipc_gpu_context_t *context)
{
    CUresult result = CUDA_SUCCESS;

    if (!is_load_due(context) || !smipc_context_may_block(context, 0)) {
        return context->module != NULL;
    }
    SMIPC_CUDA_BLOCKING(result = load(context));
    if (result != CUDA_SUCCESS) {
        if (result != context->module_error) {
            explain(result);
        }
        context->module_error = result;
        context->retry_interval =
            smipc_min(smipc_max(2 * context->retry_interval, smipc_tuning.module_retry_min),
                      smipc_tuning.module_retry_max);
        context->retry_load_at =
            is_lasting(result) ? UINT64_MAX : smipc_now() + context->retry_interval;
    }
    return result == CUDA_SUCCESS;
}

bool smipc_kernels_load_to_save(smipc_gpu_context_t *context, uint64_t detour)
{
    uint64_t timeout = smipc_min(detour, smipc_tuning.kernel_wait_max);

    if (!is_load_due(context)) {
        return context->module != NULL;
    }
    context->unloaded_debt += detour;
    if (context->unloaded_debt > context->next_load_wait) {
        timeout = context->unloaded_debt;
        context->next_load_wait = 2 * timeout;
    }
    return smipc_context_is_idle(context, timeout) && load_if_due(context);
}

bool smipc_gpu_can_launch(smipc_gpu_context_t *context, uint64_t timeout)
{
    if (!smipc_gpu_push_context(context)) {
        return false;
    }

    const bool can_launch =
        smipc_context_is_idle(context, smipc_min(timeout, smipc_tuning.kernel_wait_max)) &&
        load_if_due(context) && smipc_kernel_stream_open(&context->queues[SMIPC_ROUTE_SAME_GPU]);

    smipc_gpu_pop_context();
    return can_launch;
}

void smipc_kernels_load_if_idle(smipc_gpu_context_t *context)
{
    if (is_load_due(context)) {
        (void)smipc_gpu_can_launch(context, context->idle_event_epoch == 0
                                                ? smipc_tuning.kernel_wait_max
                                                : smipc_tuning.idle_check_timeout);
    }
}
