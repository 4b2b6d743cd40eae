#include "config.h"

#include "device/user_stream.h"

#include "device/context.h"
#include "device/context_cache.h"
#include "device/queue.h"

typedef enum exchange_kernel {
#define ENUMERATOR(name, argument) name##_kernel,
    SMIPC_EXCHANGE_KERNELS(ENUMERATOR) KERNEL_COUNT
} exchange_kernel_t;

/* It stays loaded as long as its context, since a graph of the program's may hold its kernels. */
typedef struct smipc_exchange_module {
    struct smipc_exchange_module *next;
    const smipc_gpu_context_t *context;
    CUfunction kernels[KERNEL_COUNT];
} module_t;

static const _Alignas(16) unsigned char image[] = {
#include "device/exchange_kernels.fatbin.h"
};

static module_t *modules;

/* Unlike smipc_gpu_push_context, these two keep no state. */
static bool enter(const smipc_user_stream_t *stream)
{
    unsigned long long id = 0;

    /* After cudaDeviceReset the handle is good, and all that was in the context is not. */
    return SMIPC_CUDA(cuCtxGetId, stream->context->handle, &id) &&
           smipc_cuda_check(id == stream->context->id ? CUDA_SUCCESS
                                                      : CUDA_ERROR_CONTEXT_IS_DESTROYED,
                            "an enqueued call") &&
           SMIPC_CUDA(cuCtxPushCurrent, stream->context->handle);
}

static bool leave(bool result)
{
    CUcontext popped = NULL;

    if (!SMIPC_CUDA(cuCtxPopCurrent, &popped)) {
        smipc_fatal("context-not-restored");
    }
    return result;
}

/* Getting a function loads it, which a lazy driver would otherwise do at its first launch. */
static bool load(module_t *module)
{
#define KERNEL_NAME(name, argument) #name,
    static const char *const names[] = {SMIPC_EXCHANGE_KERNELS(KERNEL_NAME)};
    CUmodule handle = NULL;
    bool is_loaded = SMIPC_CUDA(cuModuleLoadData, &handle, image);

    for (int i = 0; i < KERNEL_COUNT && is_loaded; i++) {
        is_loaded = SMIPC_CUDA(cuModuleGetFunction, &module->kernels[i], handle, names[i]);
        if (!is_loaded) {
            SMIPC_CUDA_TRY(cuModuleUnload, handle);
        }
    }
    return is_loaded;
}

static const module_t *module_in(smipc_gpu_context_t *context)
{
    module_t module = {modules, context, {NULL}};
    bool is_loaded = false;

    for (const module_t *each = modules; each != NULL; each = each->next) {
        if (each->context == context) {
            return each;
        }
    }
    if (smipc_gpu_push_context(context)) {
        SMIPC_CUDA_BLOCKING(is_loaded = load(&module));
        smipc_gpu_pop_context();
    }
    if (is_loaded) {
        modules = memcpy(smipc_allocate(sizeof(module)), &module, sizeof(module));
    }
    return is_loaded ? modules : NULL;
}

bool smipc_user_stream_open(void *handle, smipc_user_stream_t *stream)
{
    CUcontext context = NULL;
    smipc_gpu_memory_t memory = {0};
    int multiprocessors = 0;

    *stream = (smipc_user_stream_t){.handle = handle};
    if (!SMIPC_CUDA(cuStreamGetCtx, handle, &context) ||
        !SMIPC_CUDA(cuCtxGetId, context, &memory.context_id)) {
        return false;
    }
    memory.cu_context = context;
    stream->context = smipc_context_for(&memory);
    if (stream->context == NULL ||
        !SMIPC_CUDA(cuDeviceGetAttribute, &multiprocessors,
                    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, stream->context->device)) {
        return false;
    }
    stream->multiprocessors = (unsigned)multiprocessors;
    stream->module = module_in(stream->context);
    return stream->module != NULL;
}

void smipc_user_streams_stop(void)
{
    while (modules != NULL) {
        module_t *module = modules;

        modules = module->next;
        free(module);
    }
}

/* Pool and VMM memory belongs to a device, and managed memory is within reach of all. */
bool smipc_user_stream_adopt(const smipc_user_stream_t *stream, smipc_buffer_t *buffer)
{
    smipc_gpu_memory_t *memory = &buffer->memory;

    memory->context = stream->context;
    return memory->is_managed ||
           (memory->cu_context != NULL ? memory->context_id == stream->context->id
                                       : memory->device == stream->context->device);
}

bool smipc_user_stream_upload(const smipc_user_stream_t *stream, uint64_t to, const void *from,
                              size_t size)
{
    smipc_gpu_context_t *context = stream->context;
    smipc_queue_t *queue = &context->queues[SMIPC_ROUTE_FROM_HOST];

    if (!smipc_context_is_usable(context) || !smipc_queue_open(context, queue) ||
        !smipc_gpu_push_context(context)) {
        return false;
    }

    const bool is_done = SMIPC_CUDA(cuMemcpyHtoDAsync, to, from, size, queue->stream) &&
                         SMIPC_CUDA(cuStreamSynchronize, queue->stream);

    smipc_gpu_pop_context();
    return is_done;
}

uint64_t smipc_user_stream_reach(const smipc_user_stream_t *stream, uint64_t offset)
{
    if (!smipc_context_is_usable(stream->context) || !smipc_gpu_push_context(stream->context)) {
        return 0;
    }

    const uint64_t address = smipc_context_reach(stream->context, offset);

    smipc_gpu_pop_context();
    return address;
}

uint64_t smipc_user_stream_allocate(const smipc_user_stream_t *stream, size_t size, bool on_host)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUdeviceptr memory = 0;
    void *host = NULL;

    if (!enter(stream)) {
        return 0;
    }

    const bool is_relaxed = SMIPC_CUDA_TRY(cuThreadExchangeStreamCaptureMode, &mode);
    const bool is_done = on_host
                             ? SMIPC_CUDA(cuMemHostAlloc, &host, size, CU_MEMHOSTALLOC_DEVICEMAP)
                             : SMIPC_CUDA(cuMemAlloc, &memory, size);

    if (is_relaxed) {
        SMIPC_CUDA_TRY(cuThreadExchangeStreamCaptureMode, &mode);
    }
    return leave(is_done) ? memory | (uintptr_t)host : 0;
}

void smipc_user_stream_free(const smipc_user_stream_t *stream, uint64_t memory, bool on_host)
{
    if (memory != 0) {
        smipc_context_free_later(stream->context, memory, on_host);
    }
}

bool smipc_user_stream_is_capturing(const smipc_user_stream_t *stream, bool *is_capturing)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const bool is_known =
        enter(stream) && leave(SMIPC_CUDA(cuStreamIsCapturing, stream->handle, &status));

    *is_capturing = status != CU_STREAM_CAPTURE_STATUS_NONE;
    return is_known;
}

static bool launch(const smipc_user_stream_t *stream, exchange_kernel_t kernel, unsigned blocks,
                   unsigned threads, const void *argument)
{
    void *arguments[] = {(void *)argument};

    return enter(stream) &&
           leave(SMIPC_CUDA(cuLaunchKernel, stream->module->kernels[kernel], blocks, 1, 1, threads,
                            1, 1, 0, stream->handle, arguments, NULL));
}

bool smipc_user_stream_exchange(const smipc_user_stream_t *stream, const smipc_many_steps_t *list,
                                unsigned blocks)
{
    return launch(stream,
                  list->head.count <= SMIPC_FEW_STEPS ? smipc_exchange_few_kernel
                                                      : smipc_exchange_many_kernel,
                  blocks, SMIPC_EXCHANGE_THREADS, list);
}

bool smipc_user_stream_exchange_quickly(const smipc_user_stream_t *stream,
                                        const smipc_quick_steps_t *list)
{
    return launch(stream, smipc_exchange_quick_kernel, list->head.count, SMIPC_EXCHANGE_THREADS,
                  list);
}

bool smipc_user_stream_fold(const smipc_user_stream_t *stream, const smipc_fold_t *fold)
{
    const size_t blocks =
        smipc_divide_up(fold->length / fold->arithmetic.element_size, SMIPC_BLOCK_THREADS);

    return launch(stream, smipc_fold_kernel,
                  (unsigned)smipc_min(blocks, stream->context->full_grid), SMIPC_BLOCK_THREADS,
                  fold);
}

bool smipc_user_stream_await(const smipc_user_stream_t *stream, uint64_t word, uint32_t value)
{
    return enter(stream) && leave(SMIPC_CUDA(cuStreamWaitValue32, stream->handle, word, value,
                                             CU_STREAM_WAIT_VALUE_EQ));
}

bool smipc_user_stream_write(const smipc_user_stream_t *stream, uint64_t word, uint32_t value)
{
    return enter(stream) && leave(SMIPC_CUDA(cuStreamWriteValue32, stream->handle, word, value,
                                             CU_STREAM_WRITE_VALUE_DEFAULT));
}

/* A context that is gone, or has faulted, runs nothing either. */
void smipc_user_stream_drain(const smipc_user_stream_t *stream)
{
    if (SMIPC_CUDA_TRY(cuCtxPushCurrent, stream->context->handle)) {
        leave(smipc_cuda_try(smipc_cuda.cuCtxSynchronize(), "cuCtxSynchronize"));
    }
}
