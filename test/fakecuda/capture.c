/* Stream capture, of one stream's kernels, copies and memory operations. The rules for other calls
 * were observed on driver 580. */
#include "config.h"

#include "fakecuda/driver.h"

#include <string.h>

/* One at a time. */
static struct {
    CUstream stream;
    CUstreamCaptureMode mode;
    pthread_t thread;
    CUgraph graph;
    cuuint64_t id;
    CUgraphNode last;
    bool is_invalid;
} capture;

static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static const char *const always_forbidden[] = {"cuCtxRecordEvent", "cuCtxSetFlags",
                                               "cuCtxSynchronize", NULL};
static const char *const potentially_unsafe[] = {"cuEventQuery",
                                                 "cuEventSynchronize",
                                                 "cuGraphInstantiateWithFlags",
                                                 "cuMemAlloc",
                                                 "cuMemFree",
                                                 "cuMemFreeHost",
                                                 "cuMemHostAlloc",
                                                 "cuMemHostRegister",
                                                 "cuMemHostUnregister",
                                                 "cuPointerSetAttribute",
                                                 "cuStreamQuery",
                                                 "cuStreamSynchronize",
                                                 NULL};

static bool is_among(const char *name, const char *const *names)
{
    while (*names != NULL && strcmp(*names, name) != 0) {
        names++;
    }
    return *names != NULL;
}

static bool is_restricted(void)
{
    return thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
           (pthread_equal(capture.thread, pthread_self())
                ? capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED
                : capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                      thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult fake_capture_check_call(const char *name)
{
    if (capture.stream != NULL && (is_among(name, always_forbidden) ||
                                   (is_restricted() && is_among(name, potentially_unsafe)))) {
        capture.is_invalid = true;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    return CUDA_SUCCESS;
}

static bool involves_legacy_stream(void)
{
    return capture.stream != NULL && capture.stream->blocking;
}

CUresult fake_capture_check_legacy_stream(void)
{
    capture.is_invalid |= involves_legacy_stream();
    return involves_legacy_stream() ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}

CUresult fake_capture_check_wait(CUstream stream)
{
    capture.is_invalid |= stream == capture.stream;
    return stream == capture.stream ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

bool fake_capture_take(CUstream stream, struct fake_work *work)
{
    if (stream != capture.stream) {
        return false;
    }
    if (work->size == 0) {
        fake_abort("neither events nor copies with pageable memory can be captured");
    }
    fake_graph_append(capture.graph, stream->context, work);
    return true;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    if ((stream == NULL || stream == CU_STREAM_LEGACY) && involves_legacy_stream()) {
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    }
    *status = stream != NULL && stream == capture.stream ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                         : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

/* CUDA 13's header gives these two names to later versions. */
CUresult get_capture_info(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                          CUgraph *graph, const CUgraphNode **dependencies,
                          size_t *count) __asm__("cuStreamGetCaptureInfo_v2");
CUresult update_capture_dependencies(CUstream stream, CUgraphNode *dependencies, size_t count,
                                     unsigned flags) __asm__("cuStreamUpdateCaptureDependencies");

CUresult get_capture_info(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                          CUgraph *graph, const CUgraphNode **dependencies, size_t *count)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    *status = stream == NULL || stream != capture.stream ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture.is_invalid                       ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                         : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        return CUDA_SUCCESS;
    }
    *id = capture.id;
    capture.last = (CUgraphNode)fake_graph_last(capture.graph);
    if (graph != NULL) {
        *graph = capture.graph;
    }
    if (dependencies != NULL) {
        *dependencies = &capture.last;
        *count = capture.last != NULL ? 1 : 0;
    }
    return CUDA_SUCCESS;
}

CUresult update_capture_dependencies(CUstream stream, CUgraphNode *dependencies, size_t count,
                                     unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    if (stream == NULL || stream != capture.stream) {
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    if (count != 1 || flags != CU_STREAM_SET_CAPTURE_DEPENDENCIES) {
        fake_abort("a node can follow only one other");
    }
    fake_graph_cut_after(capture.graph, (struct fake_work *)dependencies[0]);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_body(CUstream stream, CUstreamCaptureMode mode)
{
    FAKE_ENTER_PATCHABLE(FAKE_NEED_CONTEXT);
    if (capture.stream != NULL) {
        fake_abort("only one stream at a time can be captured");
    }
    capture.stream = stream;
    capture.mode = mode;
    capture.thread = pthread_self();
    capture.graph = fake_graph_create();
    capture.id++;
    capture.is_invalid = false;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture_body(CUstream stream, CUgraph *graph)
{
    FAKE_ENTER_PATCHABLE(FAKE_NEED_CONTEXT);
    if (stream != capture.stream) {
        return CUDA_ERROR_ILLEGAL_STATE;
    }
    capture.stream = NULL;
    *graph = capture.is_invalid ? NULL : capture.graph;
    if (capture.is_invalid) {
        fake_graph_destroy(capture.graph);
    }
    return capture.is_invalid ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}
