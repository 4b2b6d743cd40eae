/* Loads the embedded kernels and turns a queue's submitted copies into launches. */
#include "config.h"

#include "util/counters.h"
#include "device/context.h"

enum {
    LONGEST_PATIENCE = 10 * SMIPC_MS
};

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
    return result;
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

bool smipc_gpu_can_launch(smipc_gpu_context_t *context, uint64_t timeout)
{
    if (!smipc_gpu_push_context(context)) {
        return false;
    }

    const bool can_launch = smipc_context_is_idle(context, smipc_min(timeout, LONGEST_PATIENCE)) &&
                            smipc_kernels_load(context);

    smipc_gpu_pop_context();
    return can_launch;
}

void smipc_kernels_load_if_idle(smipc_gpu_context_t *context)
{
    if (context->module == NULL && context->module_error == CUDA_SUCCESS) {
        (void)smipc_gpu_can_launch(
            context, context->idle_event_epoch == 0 ? LONGEST_PATIENCE : SMIPC_IDLE_CHECK_PATIENCE);
    }
}

static bool launch(smipc_gpu_context_t *context, const smipc_queue_t *queue, smipc_kernel_t kernel,
                   uint64_t tiles, void *argument)
{
    smipc_counters.kernel_launches++;
    smipc_owner_take(context);
    return SMIPC_CUDA(cuLaunchKernel, context->kernels[kernel],
                      (unsigned)smipc_min(tiles, context->full_grid), 1, 1, SMIPC_BLOCK_THREADS, 1,
                      1, 0, queue->stream, &argument, NULL);
}

static bool flush_ranges(smipc_gpu_context_t *context, const smipc_queue_t *queue,
                         smipc_many_ranges_t *list)
{
    const smipc_kernel_t kernel = list->count <= SMIPC_FEW_RANGES ? smipc_copy_few_ranges_kernel
                                                                  : smipc_copy_many_ranges_kernel;
    const bool succeeded = list->count == 0 || launch(context, queue, kernel, list->tiles, list);

    list->count = list->tiles = 0;
    return succeeded;
}

static bool flush_shapes(smipc_gpu_context_t *context, const smipc_queue_t *queue,
                         smipc_shaped_copies_t *list)
{
    const bool succeeded =
        list->count == 0 || launch(context, queue, smipc_copy_shapes_kernel, list->tiles, list);

    list->count = list->tiles = 0;
    return succeeded;
}

bool smipc_kernels_copy(smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    static smipc_many_ranges_t ranges;
    static smipc_shaped_copies_t shapes;
    const smipc_gpu_copy_t *copy = NULL;
    bool succeeded = true;

    if (!smipc_kernels_load(context)) {
        return smipc_cuda_check(context->module_error, "cuModuleLoadData or cuModuleGetFunction");
    }
    ucs_list_for_each(copy, &queue->submitted, link)
    {
        if (copy->reduction != NULL) {
            succeeded &=
                launch(context, queue, smipc_reduce_kernel,
                       smipc_divide_up(copy->length, SMIPC_SHAPE_TILE), (void *)copy->reduction);
        } else if (smipc_shape_is_contiguous(&copy->from.shape) &&
                   smipc_shape_is_contiguous(&copy->to.shape)) {
            ranges.entry[ranges.count++] = (smipc_range_copy_t){
                ranges.tiles, copy->length, copy->from.origin + copy->from.position,
                copy->to.origin + copy->to.position};
            ranges.tiles += smipc_divide_up(copy->length, SMIPC_RANGE_TILE);
        } else {
            shapes.entry[shapes.count++] =
                (smipc_shaped_copy_t){shapes.tiles, copy->length, copy->from, copy->to};
            shapes.tiles += smipc_divide_up(copy->length, SMIPC_SHAPE_TILE);
        }
        succeeded &= ranges.count < SMIPC_MANY_RANGES || flush_ranges(context, queue, &ranges);
        succeeded &= shapes.count < SMIPC_SHAPED_COPIES || flush_shapes(context, queue, &shapes);
    }
    succeeded &= flush_ranges(context, queue, &ranges);
    succeeded &= flush_shapes(context, queue, &shapes);
    return succeeded;
}
