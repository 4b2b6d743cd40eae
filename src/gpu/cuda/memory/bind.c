#include "config.h"

#include "gpu/buffer.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/context_cache.h"
#include "gpu/cuda/exec/kernel_module.h"
#include "gpu/cuda/idle.h"
#include "gpu/cuda/memory/classify.h"
#include "gpu/cuda/owner.h"
#include "gpu/cuda/state.h"
#include "util/settings.h"
#include "util/tuning.h"

/* cudaMemcpy and cudaMemset may return before the bytes have landed, unless told otherwise. What
 * the program does after its call is no concern of the progress thread's. */
static bool needs_ordering(const smipc_gpu_memory_t *memory)
{
    return !smipc_is_in_background &&
           (smipc_settings.stream_aware ||
            !(memory->is_ordered || smipc_context_orders_plain_copies(memory->context)));
}

/* The attribute serves only cudaMalloc memory: VMM refuses it, and on pool memory it misses the
 * copies that are pending. */
static bool order_plain_copies(const smipc_gpu_memory_t *memory)
{
    static const unsigned enable = 1;

    if (!smipc_gpu_push_context(memory->context)) {
        return false;
    }

    const bool is_ordered =
        smipc_settings.stream_aware
            ? smipc_cuda_check(smipc_cuda.cuCtxSynchronize(), "cuCtxSynchronize")
            : (memory->sharing == SMIPC_SHARED_BY_HANDLE &&
               SMIPC_CUDA_TRY(cuPointerSetAttribute, &enable, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                              memory->base)) ||
                  smipc_context_order_plain_copies(memory->context);

    smipc_gpu_pop_context();
    return is_ordered;
}

/* Does it matter whether the program has run a kernel? Reading the clock costs a tenth of a
 * message. */
static bool depends_on_kernels(const smipc_gpu_context_t *context)
{
    return context->module == NULL || !context->allows_lingering_kernels ||
           (context->owner != NULL && smipc_owner_takes_turns(context));
}

static SMIPC_NOINLINE void bind_any(smipc_buffer_t *buffer)
{
    smipc_gpu_memory_t *memory = &buffer->memory;

    if (buffer->status != SMIPC_OK) {
        return;
    }
    memory->context = smipc_context_for(memory);
    if (memory->context == NULL) {
        buffer->status = SMIPC_GPU_FAILED;
        return;
    }

    const bool is_unordered = needs_ordering(memory);

    if (is_unordered || depends_on_kernels(memory->context)) {
        smipc_gpu_enter();
        if (!is_unordered || order_plain_copies(memory)) {
            smipc_kernels_load_if_idle(memory->context);
        } else {
            buffer->status = SMIPC_GPU_FAILED;
        }
    }
}

/* Most buffers are cudaMalloc memory that has been bound before, in the only context. */
void smipc_gpu_bind(smipc_buffer_t *buffer)
{
    smipc_gpu_memory_t *memory = &buffer->memory;
    smipc_gpu_context_t *context = smipc_gpu_contexts;

    if (buffer->status == SMIPC_OK && memory->is_ordered && !smipc_settings.stream_aware &&
        context != NULL && context->id == memory->context_id && !context->is_gone &&
        !depends_on_kernels(context)) {
        memory->context = context;
    } else {
        bind_any(buffer);
    }
}

void smipc_gpu_leave_to_cpu(smipc_buffer_t *buffer)
{
    const smipc_gpu_memory_t *memory = &buffer->memory;

    if (memory->is_managed && !memory->is_exceeded && buffer->status == SMIPC_OK &&
        smipc_settings.managed_on_cpu && memory->context->allows_lingering_kernels &&
        smipc_memory_is_with_cpu(memory->end - 1)) {
        buffer->on_device = false;
        buffer->is_managed = true;
    }
}
