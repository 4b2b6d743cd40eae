/* Streams, events and stream memory operations. */
#include "config.h"

#include "fakecuda/driver.h"

#include <stdatomic.h>

struct CUevent_st {
    CUcontext context;
    uint64_t context_id;
    bool destroyed;
    bool timed;
    /* The latest record. */
    CUstream stream;
    uint64_t sequence;
    _Atomic uint64_t reached_ns;
};

struct event_record {
    struct fake_work work;
    CUevent event;
};

struct event_wait {
    struct fake_work work;
    CUstream stream;
    uint64_t sequence;
};

struct value_operation {
    struct fake_work work;
    uint64_t value;
    unsigned flags;
};

/* Dead streams and events are never freed, so that a later use is always recognised. */
static void require_alive(const char *what, bool destroyed, CUcontext context, uint64_t context_id)
{
    if (destroyed || context->id != context_id) {
        fake_abort("use of %s after %s was destroyed", what, destroyed ? "it" : "its context");
    }
}

CUresult fake_stream_resolve(CUstream handle, CUstream *stream)
{
    if (handle == NULL || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
        CUcontext context = fake_context();
        if (context == NULL) {
            return CUDA_ERROR_INVALID_CONTEXT;
        }
        if (handle == CU_STREAM_PER_THREAD && context->is_green) {
            return CUDA_ERROR_INVALID_HANDLE;
        }
        *stream = &context->legacy_stream;
        const CUresult result =
            handle != CU_STREAM_PER_THREAD ? fake_capture_check_legacy_stream() : CUDA_SUCCESS;
        return result != CUDA_SUCCESS ? result : fake_context_state(context);
    }
    require_alive("a stream", handle->destroyed, handle->context, handle->context_id);
    *stream = handle;
    return handle->context->sticky_error;
}

static CUresult create_stream(CUstream *stream, unsigned flags)
{
    if (fake_gpu_is_full()) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *stream = fake_allocate_handle(sizeof(**stream));
    **stream = (struct CUstream_st){.context = fake_context(),
                                    .context_id = fake_context()->id,
                                    .blocking = (flags & CU_STREAM_NON_BLOCKING) == 0};
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return create_stream(stream, flags);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    (void)priority;
    return create_stream(stream, flags);
}

CUresult cuStreamDestroy(CUstream handle)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUstream stream = NULL;
    const CUresult result = fake_stream_resolve(handle, &stream);
    if (stream == NULL || stream != handle) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    stream->destroyed = true;
    return result;
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUstream stream = NULL;
    const CUresult result = fake_stream_resolve(handle, &stream);
    if (result == CUDA_SUCCESS) {
        *context = stream->context;
    }
    return result;
}

static CUresult resolve_for_wait(CUstream handle, CUstream *stream)
{
    const CUresult result = fake_stream_resolve(handle, stream);
    return result != CUDA_SUCCESS ? result : fake_capture_check_wait(*stream);
}

static CUresult query(CUstream stream, uint64_t sequence)
{
    fake_queue_run_due();
    return fake_queue_reached(stream, sequence) ? stream->context->sticky_error
                                                : CUDA_ERROR_NOT_READY;
}

static CUresult synchronize(CUstream stream, uint64_t sequence)
{
    fake_queue_wait(stream, sequence);
    return stream->context->sticky_error;
}

CUresult cuStreamQuery(CUstream handle)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUstream stream = NULL;
    const CUresult result = resolve_for_wait(handle, &stream);
    return result != CUDA_SUCCESS ? result : query(stream, UINT64_MAX);
}

CUresult cuStreamSynchronize_body(CUstream handle)
{
    FAKE_ENTER_PATCHABLE(FAKE_NEED_INIT);
    CUstream stream = NULL;
    const CUresult result = resolve_for_wait(handle, &stream);
    if (result != CUDA_SUCCESS || (stream->blocking && stream->head == NULL)) {
        return result;
    }
    return handle == CU_STREAM_PER_THREAD && fake_gpu_is_full() ? CUDA_ERROR_OUT_OF_MEMORY
                                                                : synchronize(stream, UINT64_MAX);
}

static CUresult run_write_value(struct fake_work *work)
{
    void *const word = fake_cpu_view(work->uses[0].address);
    const uint64_t value = ((struct value_operation *)work)->value;
    if (work->uses[0].size == sizeof(uint32_t)) {
        atomic_store((_Atomic uint32_t *)word, (uint32_t)value);
    } else {
        atomic_store((_Atomic uint64_t *)word, value);
    }
    return CUDA_SUCCESS;
}

static CUresult run_wait_value(struct fake_work *work)
{
    const struct value_operation *const wait = (struct value_operation *)work;
    void *const word = fake_cpu_view(work->uses[0].address);
    const uint64_t seen = work->uses[0].size == sizeof(uint32_t)
                              ? atomic_load((_Atomic uint32_t *)word)
                              : atomic_load((_Atomic uint64_t *)word);
    const bool outcomes[] = {[CU_STREAM_WAIT_VALUE_GEQ] = (int64_t)(seen - wait->value) >= 0,
                             [CU_STREAM_WAIT_VALUE_EQ] = seen == wait->value,
                             [CU_STREAM_WAIT_VALUE_AND] = (seen & wait->value) != 0,
                             [CU_STREAM_WAIT_VALUE_NOR] = ~(seen | wait->value) != 0};
    return outcomes[wait->flags & 3] ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static CUresult queue_value_operation(CUstream handle, CUdeviceptr address, size_t size,
                                      struct value_operation wanted)
{
    CUstream stream = NULL;
    const CUresult result = fake_stream_resolve(handle, &stream);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    const struct fake_region *const region = fake_region_find(address);
    if (size == sizeof(uint64_t) && !fake_has_wide_stream_operations()) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    if (address % size != 0 || region == NULL || region->kind == FAKE_MANAGED ||
        address + size > fake_region_end(region) ||
        !fake_region_reachable(region, stream->context)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    struct value_operation *const operation = fake_allocate(sizeof(*operation));
    *operation = wanted;
    operation->work.size = sizeof(*operation);
    operation->work.uses[0] = (struct fake_range){address, size};
    fake_queue_add(stream, &operation->work);
    return CUDA_SUCCESS;
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr address, cuuint64_t value,
                              unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    return queue_value_operation(stream, address, sizeof(value),
                                 (struct value_operation){{.run = run_write_value}, value, flags});
}

CUresult cuStreamWaitValue64(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    return queue_value_operation(stream, address, sizeof(value),
                                 (struct value_operation){{.run = run_wait_value}, value, flags});
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
                              unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    return queue_value_operation(stream, address, sizeof(value),
                                 (struct value_operation){{.run = run_write_value}, value, flags});
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    return queue_value_operation(stream, address, sizeof(value),
                                 (struct value_operation){{.run = run_wait_value}, value, flags});
}

static CUresult event_state(CUevent event)
{
    if (event == NULL) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    require_alive("an event", event->destroyed, event->context, event->context_id);
    return event->context->sticky_error;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    *event = fake_allocate_handle(sizeof(**event));
    **event = (struct CUevent_st){.context = fake_context(),
                                  .context_id = fake_context()->id,
                                  .timed = (flags & CU_EVENT_DISABLE_TIMING) == 0,
                                  .stream = &fake_context()->legacy_stream};
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const CUresult result = event_state(event);
    if (event != NULL) {
        event->destroyed = true;
    }
    return result;
}

static CUresult run_event_record(struct fake_work *work)
{
    ((struct event_record *)work)->event->reached_ns = fake_now_ns();
    return CUDA_SUCCESS;
}

static CUresult resolve_both(CUevent event, CUstream handle, CUstream *stream)
{
    const CUresult result = event_state(event);
    return result != CUDA_SUCCESS ? result : fake_stream_resolve(handle, stream);
}

static CUresult record_event(CUevent event, CUstream handle)
{
    CUstream stream = NULL;
    const CUresult result = resolve_both(event, handle, &stream);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    if (stream->context != event->context) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    /* On a blocking stream with no work, it does not even wait for the legacy one. */
    if (stream->blocking && stream->head == NULL && !event->timed) {
        event->stream = stream;
        event->sequence = 0;
        return CUDA_SUCCESS;
    }
    struct event_record *const record = fake_allocate(sizeof(*record));
    *record = (struct event_record){.work.run = run_event_record, .event = event};
    event->stream = stream;
    event->sequence = fake_queue_add(stream, &record->work);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    return record_event(event, stream);
}

typedef CUresult record_context_event_t(CUcontext context, CUevent event);

static CUresult cuCtxRecordEvent_body(CUcontext context, CUevent event)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const CUresult result = fake_context_state(context);
    return result != CUDA_SUCCESS ? result : record_event(event, &context->joined_stream);
}

/* The loader asks this when the symbol is looked up, so an older driver can be without it. */
__attribute__((used)) static record_context_event_t *find_record_context_event(void)
{
    return fake_driver_version() >= 12050 ? cuCtxRecordEvent_body : NULL;
}

__attribute__((ifunc("find_record_context_event"))) record_context_event_t cuCtxRecordEvent;

CUresult cuEventQuery(CUevent event)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const CUresult result = event_state(event);
    return result != CUDA_SUCCESS ? result : query(event->stream, event->sequence);
}

CUresult cuEventSynchronize(CUevent event)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const CUresult result = event_state(event);
    return result != CUDA_SUCCESS ? result : synchronize(event->stream, event->sequence);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    if (event_state(start) != CUDA_SUCCESS || event_state(end) != CUDA_SUCCESS || !start->timed ||
        !end->timed || start->sequence == 0 || end->sequence == 0) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (!fake_queue_reached(start->stream, start->sequence) ||
        !fake_queue_reached(end->stream, end->sequence)) {
        return CUDA_ERROR_NOT_READY;
    }
    *milliseconds = (float)(int64_t)(end->reached_ns - start->reached_ns) / 1e6F;
    return CUDA_SUCCESS;
}

static CUresult run_event_wait(struct fake_work *work)
{
    const struct event_wait *const wait = (struct event_wait *)work;
    pthread_mutex_lock(&fake_lock);
    const bool reached = fake_queue_reached(wait->stream, wait->sequence);
    pthread_mutex_unlock(&fake_lock);
    return reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    (void)flags;
    CUstream stream = NULL;
    const CUresult result = resolve_both(event, handle, &stream);
    if (result == CUDA_SUCCESS) {
        struct event_wait *const wait = fake_allocate(sizeof(*wait));
        *wait = (struct event_wait){{.run = run_event_wait}, event->stream, event->sequence};
        fake_queue_add(stream, &wait->work);
    }
    return result;
}
