#include "config.h"

#include "gpu/stream.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/context_cache.h"
#include "gpu/cuda/exec/kernel_module.h"
#include "gpu/cuda/state.h"

#include <sched.h>

/* It stays loaded as long as its context, since a graph of the program's may hold its kernels. */
typedef struct smipc_loaded_image {
    struct smipc_loaded_image *next;
    const smipc_gpu_context_t *context;
    const smipc_gpu_image_t *image;
    CUfunction kernels[];
} module_t;

static module_t *modules;

/* After cudaDeviceReset the handle is good, and all that was in the context is not. */
static CUresult check_context(const smipc_user_stream_t *stream)
{
    unsigned long long id = 0;
    const CUresult result = smipc_cuda.cuCtxGetId(stream->context->handle, &id);

    return result == CUDA_SUCCESS && id != stream->context->id ? CUDA_ERROR_CONTEXT_IS_DESTROYED
                                                               : result;
}

/* Unlike smipc_gpu_push_context, this keeps no state, and so needs no lock. */
static bool enter(const smipc_user_stream_t *stream)
{
    return smipc_cuda_check(check_context(stream), "an enqueued call") &&
           SMIPC_CUDA(cuCtxPushCurrent, stream->context->handle);
}

/* Makes a call that a capture in this thread or another would otherwise forbid. */
#define RELAXED(call)                                                                              \
    __extension__({                                                                                \
        CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;                                 \
        const bool is_relaxed = SMIPC_CUDA_TRY(cuThreadExchangeStreamCaptureMode, &mode);          \
        const bool has_succeeded = (call);                                                         \
                                                                                                   \
        if (is_relaxed) {                                                                          \
            SMIPC_CUDA_TRY(cuThreadExchangeStreamCaptureMode, &mode);                              \
        }                                                                                          \
        has_succeeded;                                                                             \
    })

static bool leave(bool result)
{
    CUcontext popped = NULL;

    if (!SMIPC_CUDA(cuCtxPopCurrent, &popped)) {
        smipc_fatal("context-not-restored");
    }
    return result;
}

static const module_t *module_in(smipc_gpu_context_t *context, const smipc_gpu_image_t *image)
{
    for (const module_t *each = modules; each != NULL; each = each->next) {
        if (each->context == context && each->image == image) {
            return each;
        }
    }
    if (!smipc_gpu_push_context(context)) {
        return NULL;
    }

    module_t *module = smipc_allocate(sizeof(*module) + image->count * sizeof(CUfunction));
    const char *call = NULL;
    CUmodule handle = NULL;
    CUresult result = CUDA_SUCCESS;

    *module = (module_t){modules, context, image};
    SMIPC_CUDA_BLOCKING(result = smipc_image_load(image, &handle, module->kernels, &call));
    smipc_gpu_pop_context();
    if (!smipc_cuda_check(result, call)) {
        free(module);
        return NULL;
    }
    return modules = module;
}

bool smipc_user_stream_open(void *handle, const smipc_gpu_image_t *image,
                            smipc_user_stream_t *stream)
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
    stream->full_grid = stream->context->full_grid;
    stream->module = module_in(stream->context, image);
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

uint64_t smipc_user_stream_allocate(const smipc_user_stream_t *stream, size_t size, bool on_host)
{
    CUdeviceptr memory = 0;
    void *host = NULL;
    const bool is_done =
        enter(stream) &&
        leave(RELAXED(on_host ? SMIPC_CUDA(cuMemHostAlloc, &host, size, CU_MEMHOSTALLOC_DEVICEMAP)
                              : SMIPC_CUDA(cuMemAlloc, &memory, size)));

    return is_done ? memory | (uintptr_t)host : 0;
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

/* The graph owns an object of CUDA's, whose destructor tells of its end. */
static smipc_graph_t *follow(CUgraph handle)
{
    smipc_graph_t *graph = smipc_graph_create();
    CUuserObject object = NULL;

    if (!SMIPC_CUDA(cuUserObjectCreate, &object, graph, smipc_graph_note_gone, 1,
                    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)) {
        free(graph);
        return NULL;
    }
    if (!SMIPC_CUDA(cuGraphRetainUserObject, handle, object, 1, CU_GRAPH_USER_OBJECT_MOVE)) {
        SMIPC_CUDA_TRY(cuUserObjectRelease, object, 1);
        smipc_graph_release(graph);
        return NULL;
    }
    return graph;
}

smipc_graph_t *smipc_user_stream_graph(smipc_user_stream_t *stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t capture = 0;
    CUgraph handle = NULL;

    if (!enter(stream)) {
        return NULL;
    }

    const CUresult result =
        smipc_cuda.get_capture_info(stream->handle, &status, &capture, &handle, NULL, NULL);
    const bool is_known =
        smipc_cuda_check(result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_ACTIVE
                             ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                             : result,
                         "cuStreamGetCaptureInfo");

    if (is_known && (stream->graph == NULL || stream->capture != capture)) {
        smipc_graph_release(stream->graph);
        stream->graph = follow(handle);
        stream->capture = capture;
    }
    if (!leave(is_known && stream->graph != NULL)) {
        return NULL;
    }
    stream->graph->references++;
    return stream->graph;
}

/* The query fails if an edge has data, as for a programmatic launch. */
smipc_capture_mark_t smipc_user_stream_mark(const smipc_user_stream_t *stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t capture = 0;
    const CUgraphNode *nodes = NULL;
    size_t count = 0;
    const bool is_known =
        enter(stream) &&
        leave(smipc_cuda_try(
            smipc_cuda.get_capture_info(stream->handle, &status, &capture, NULL, &nodes, &count),
            "cuStreamGetCaptureInfo"));

    return is_known && status == CU_STREAM_CAPTURE_STATUS_ACTIVE && count == 1
               ? (smipc_capture_mark_t){capture, nodes[0]}
               : (smipc_capture_mark_t){0};
}

bool smipc_user_stream_go_back(const smipc_user_stream_t *stream, smipc_capture_mark_t mark)
{
    CUgraphNode node = mark.node;

    return enter(stream) &&
           leave(smipc_cuda_check(smipc_cuda.update_capture_dependencies(
                                      stream->handle, &node, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES),
                                  "cuStreamUpdateCaptureDependencies"));
}

bool smipc_user_stream_launch(const smipc_user_stream_t *stream, size_t kernel, unsigned blocks,
                              unsigned threads, const void *argument)
{
    void *arguments[] = {(void *)argument};

    return enter(stream) &&
           leave(SMIPC_CUDA(cuLaunchKernel, stream->module->kernels[kernel], blocks, 1, 1, threads,
                            1, 1, 0, stream->handle, arguments, NULL));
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

static bool clear_on_new_stream(uint64_t word)
{
    CUstream aside = NULL;
    CUresult result = CUDA_SUCCESS;
    bool is_written = true;

    if (!SMIPC_CUDA_TRY(cuStreamCreate, &aside, CU_STREAM_NON_BLOCKING)) {
        return false;
    }
    for (uint64_t half = word; half < word + sizeof(word); half += sizeof(uint32_t)) {
        is_written &=
            SMIPC_CUDA_TRY(cuStreamWriteValue32, aside, half, 0, CU_STREAM_WRITE_VALUE_DEFAULT);
    }
    /* The hook in cuStreamSynchronize would enter the engine. */
    while ((result = smipc_cuda.cuStreamQuery(aside)) == CUDA_ERROR_NOT_READY) {
        sched_yield();
    }
    SMIPC_CUDA_TRY(cuStreamDestroy, aside);
    return smipc_cuda_try(result, "cuStreamQuery") && is_written;
}

bool smipc_user_stream_clear_now(const smipc_user_stream_t *stream, uint64_t word)
{
    const CUresult state = check_context(stream);

    return state == CUDA_ERROR_CONTEXT_IS_DESTROYED || state == CUDA_ERROR_INVALID_CONTEXT ||
           state == CUDA_ERROR_DEINITIALIZED ||
           (SMIPC_CUDA_TRY(cuCtxPushCurrent, stream->context->handle) &&
            leave(RELAXED(clear_on_new_stream(word))));
}

/* A context that is gone, or has faulted, runs nothing either. */
void smipc_user_stream_drain(const smipc_user_stream_t *stream)
{
    if (SMIPC_CUDA_TRY(cuCtxPushCurrent, stream->context->handle)) {
        leave(smipc_cuda_try(smipc_cuda.cuCtxSynchronize(), "cuCtxSynchronize"));
    }
}
