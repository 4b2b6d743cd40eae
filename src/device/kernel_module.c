#include "config.h"

#include "device/kernel_module.h"

#include "device/context.h"
#include "device/state.h"
#include "util/tuning.h"

static const _Alignas(16) unsigned char image[] = {
#include "device/kernels.fatbin.h"
};

static CUresult load(smipc_gpu_context_t *context)
{
#define KERNEL_NAME(name, argument) #name,
    static const char *const names[] = {SMIPC_KERNELS(KERNEL_NAME)};
    CUresult result = smipc_cuda.cuModuleLoadData(&context->module, image);

    for (int i = 0; i < SMIPC_KERNEL_COUNT && result == CUDA_SUCCESS; i++) {
        result = smipc_cuda.cuModuleGetFunction(&context->kernels[i], context->module, names[i]);
    }
    return result == CUDA_SUCCESS
               ? smipc_cuda.cuModuleGetGlobal(&context->gates, NULL, context->module, "smipc_gates")
               : result;
}

bool smipc_kernels_load(smipc_gpu_context_t *context)
{
    if (context->module == NULL && context->module_error == CUDA_SUCCESS) {
        context->module_error = load(context);
        if (context->module_error != CUDA_SUCCESS) {
            smipc_warn("no-kernels", smipc_cuda_error_name(context->module_error));
        }
    }
    return context->module_error == CUDA_SUCCESS;
}

bool smipc_kernels_load_to_save(smipc_gpu_context_t *context, uint64_t detour)
{
    uint64_t timeout = smipc_min(detour, smipc_tuning.kernel_wait_max);

    if (context->module != NULL || context->module_error != CUDA_SUCCESS) {
        return context->module_error == CUDA_SUCCESS;
    }
    context->unloaded_debt += detour;
    if (context->unloaded_debt > context->next_load_wait) {
        timeout = context->unloaded_debt;
        context->next_load_wait = 2 * timeout;
    }
    return smipc_context_is_idle(context, timeout) && smipc_kernels_load(context);
}

bool smipc_gpu_can_launch(smipc_gpu_context_t *context, uint64_t timeout)
{
    if (!smipc_gpu_push_context(context)) {
        return false;
    }

    const bool can_launch =
        smipc_context_is_idle(context, smipc_min(timeout, smipc_tuning.kernel_wait_max)) &&
        smipc_kernels_load(context);

    smipc_gpu_pop_context();
    return can_launch;
}

void smipc_kernels_load_if_idle(smipc_gpu_context_t *context)
{
    if (context->module == NULL && context->module_error == CUDA_SUCCESS) {
        (void)smipc_gpu_can_launch(context, context->idle_event_epoch == 0
                                                ? smipc_tuning.kernel_wait_max
                                                : smipc_tuning.idle_check_timeout);
    }
}
