#include "config.h"

#include "gpu/cuda/idle.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/driver/hooks.h"
#include "gpu/cuda/state.h"
#include "util/background.h"
#include "util/runtime.h"
#include "util/tuning.h"

enum {
    CONTEXT_SYNC_MEMOPS = 0x80 /* named by CUDA 12.1 and later */
};

uint64_t smipc_compute_epoch = 1;

/* Of the legacy stream, this says whether any blocking stream is. Asking does no harm. */
static bool is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = smipc_cuda.cuStreamIsCapturing(stream, &status);

    return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
           (smipc_cuda_try(result, "cuStreamIsCapturing") &&
            status != CU_STREAM_CAPTURE_STATUS_NONE);
}

/* A call that covers all streams invalidates any capture. Without hooks only a program with one
 * thread gets such calls, since a hang beside its kernels is the greater harm. True must be
 * followed by end_whole_context. */
static bool begin_whole_context(void)
{
    return smipc_hooks_hear(SMIPC_HOOK_CAPTURES)
               ? smipc_hooks_hold_captures()
               : smipc_runtime.is_single_threaded && !is_capturing(CU_STREAM_LEGACY);
}

static void end_whole_context(void)
{
    if (smipc_hooks_hear(SMIPC_HOOK_CAPTURES)) {
        smipc_hooks_release_captures();
    }
}

static bool open_follower(smipc_gpu_context_t *context)
{
    CUstream created = NULL;

    if (context->follower_word == NULL) {
        context->follower_word = smipc_segment_get_chunk(sizeof(uint32_t));
    }
    if (context->follower == NULL && SMIPC_CUDA_TRY(cuStreamCreate, &created, CU_STREAM_DEFAULT)) {
        context->follower = created;
    }
    return context->follower != NULL;
}

/* Any use of the legacy stream itself would invalidate a capture on a blocking stream, and an event
 * on it would make those streams wait for each other. An event alone on the follower is no work to
 * the driver, and follows nothing. */
static bool follow_default_stream(smipc_gpu_context_t *context)
{
    const CUdeviceptr word =
        open_follower(context) ? smipc_context_reach(context, context->follower_word->address) : 0;

    return word != 0 && SMIPC_CUDA_TRY(cuStreamWriteValue32, context->follower, word, 0,
                                       CU_STREAM_WRITE_VALUE_DEFAULT);
}

/* During a capture that smipc has heard of, the question can wait until that has ended. */
static bool record_idle_event(smipc_gpu_context_t *context)
{
    const bool sees_all = begin_whole_context();
    bool is_recorded = false;

    if (sees_all && smipc_cuda.record_context_event != NULL) {
        is_recorded = SMIPC_CUDA_TRY(record_context_event, context->handle, context->idle_event);
    } else if (sees_all || !smipc_hooks_hear(SMIPC_HOOK_CAPTURES)) {
        is_recorded = follow_default_stream(context) &&
                      SMIPC_CUDA_TRY(cuEventRecord, context->idle_event, context->follower);
    }
    if (sees_all) {
        end_whole_context();
    }
    context->idle_event_epoch = is_recorded ? smipc_compute_epoch : 0;
    return is_recorded;
}

/* Older drivers can only be asked about the streams that the legacy one waits for. */
static CUresult query_idle_event(const smipc_gpu_context_t *context)
{
    if (smipc_cuda.record_context_event != NULL || !begin_whole_context()) {
        return smipc_cuda.cuEventQuery(context->idle_event);
    }

    const CUresult result = smipc_cuda.cuStreamQuery(CU_STREAM_LEGACY);

    end_whole_context();
    return result;
}

bool smipc_context_is_idle(smipc_gpu_context_t *context, uint64_t timeout)
{
    if (smipc_is_in_background) {
        return false;
    }
    if (context->idle_epoch == smipc_compute_epoch) {
        return true;
    }
    if (context->idle_event_epoch != smipc_compute_epoch && !record_idle_event(context)) {
        return false;
    }

    const uint64_t deadline = smipc_now() + timeout;
    CUresult result = CUDA_SUCCESS;

    do {
        result = query_idle_event(context);
    } while (result == CUDA_ERROR_NOT_READY && smipc_now() < deadline);
    if (result == CUDA_SUCCESS) {
        context->idle_epoch = smipc_compute_epoch;
    }
    return result == CUDA_SUCCESS;
}

/* An epoch lasts for as long as one thread stays in MPI, and another may launch
 * kernels meanwhile. */
bool smipc_context_may_block(smipc_gpu_context_t *context, uint64_t timeout)
{
    const bool is_old_news = context->idle_event_epoch == smipc_compute_epoch;

    if (!smipc_context_is_idle(context, timeout)) {
        return false;
    }
    if (!is_old_news || smipc_runtime.is_single_threaded) {
        return true;
    }
    context->idle_epoch = context->idle_event_epoch = 0;
    return smipc_context_is_idle(context, smipc_max(timeout, smipc_tuning.unmap_timeout));
}

/* The legacy stream would also wait for every blocking stream, but on a full GPU it is the only
 * way. */
static bool await_default_stream(smipc_gpu_context_t *context)
{
    const bool uses_follower = follow_default_stream(context);

    return SMIPC_CUDA(cuStreamSynchronize, uses_follower ? context->follower : CU_STREAM_LEGACY);
}

/* Nothing is pending on a stream that the driver cannot provide, as on a full GPU or in a green
 * context. A fault of the context has shown in the wait for the default stream. */
static void await_per_thread_stream(void)
{
    if (!is_capturing(CU_STREAM_PER_THREAD)) {
        SMIPC_CUDA_TRY(cuStreamSynchronize, CU_STREAM_PER_THREAD);
    }
}

static void warn_of_waits(uint64_t waited)
{
    static uint64_t total;

    if (waited > smipc_tuning.idle_check_timeout && total <= smipc_tuning.slow_wait_warning &&
        (total += waited) > smipc_tuning.slow_wait_warning) {
        smipc_warn("default-stream-waits");
    }
}

static bool has_sync_flag(void)
{
    unsigned flags = 0;

    return SMIPC_CUDA_TRY(cuCtxGetFlags, &flags) && (flags & CONTEXT_SYNC_MEMOPS) != 0;
}

/* cudaSetDeviceFlags replaces all of the flags, so smipc's may be gone at any call. */
bool smipc_context_orders_plain_copies(smipc_gpu_context_t *context)
{
    CUcontext current = NULL;

    if (!context->orders_all_memory) {
        return false;
    }
    if (SMIPC_CUDA_TRY(cuCtxGetCurrent, &current) && current == context->handle) {
        context->orders_all_memory = has_sync_flag();
    } else if (SMIPC_CUDA_TRY(cuCtxPushCurrent, context->handle)) {
        smipc_gpu_relax_captures();
        context->orders_all_memory = has_sync_flag();
        smipc_gpu_pop_context();
    } else {
        context->orders_all_memory = false;
    }
    return context->orders_all_memory;
}

/* The flag takes effect only once all of the context's kernels have ended. */
void smipc_context_set_sync_flag(smipc_gpu_context_t *context)
{
    unsigned flags = 0;

    if (!context->wants_sync_flag || !SMIPC_CUDA_TRY(cuCtxGetFlags, &flags)) {
        return;
    }
    if ((flags & CONTEXT_SYNC_MEMOPS) != 0) {
        context->wants_sync_flag = false;
    } else if ((smipc_hooks_hear(SMIPC_HOOK_CAPTURES) || smipc_runtime.is_single_threaded) &&
               smipc_context_may_block(context, smipc_tuning.idle_check_timeout) &&
               begin_whole_context()) {
        SMIPC_CUDA_BLOCKING(context->wants_sync_flag =
                                !SMIPC_CUDA_TRY(set_context_flags, flags | CONTEXT_SYNC_MEMOPS));
        end_whole_context();
    }
}

bool smipc_context_order_plain_copies(smipc_gpu_context_t *context)
{
    const bool has_flag = smipc_cuda.set_context_flags != NULL;

    context->wants_sync_flag = has_flag;
    smipc_context_set_sync_flag(context);

    const uint64_t start = smipc_now();
    const bool is_ordered = await_default_stream(context);

    await_per_thread_stream();
    context->orders_all_memory = is_ordered && has_flag && !context->wants_sync_flag;
    if (has_flag && !smipc_hooks_hear(SMIPC_HOOK_CAPTURES) && !smipc_runtime.is_single_threaded) {
        warn_of_waits(smipc_now() - start);
    }
    return is_ordered;
}
