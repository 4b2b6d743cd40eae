#include "config.h"

#include "engine/streams.h"

#include "engine/lock.h"
#include "engine/progress.h"
#include "engine/progress_thread.h"
#include "gpu/gpu.h"
#include "stream/notices.h"
#include "util/counters.h"

smipc_stream_t *smipc_stream_wrap(void *handle)
{
    smipc_lock();
    if (smipc_stream_callbacks.lock == NULL) {
        smipc_stream_callbacks =
            (smipc_stream_callbacks_t){smipc_unlock, smipc_lock, smipc_progress_thread_start,
                                       smipc_progress_thread_wake, smipc_progress};
    }

    smipc_stream_t *stream = smipc_stream_open(handle);

    smipc_unlock();
    return stream;
}

void smipc_stream_announce_failure(smipc_stream_t *stream)
{
    smipc_watchdog_explain(stream);
    SMIPC_LOCKED(smipc_stream_notices_send(stream));
}

void smipc_stream_comm_drain(smipc_stream_comm_t *comm)
{
    smipc_user_stream_drain(&comm->stream->gpu);
    smipc_lock();
    smipc_requests_abandon(comm);
    smipc_stream_tidy(comm->stream);
    smipc_counters.stream_overruns +=
        __atomic_exchange_n(&comm->stream->watch->overruns, 0, __ATOMIC_RELAXED);
    smipc_unlock();
}

bool smipc_stream_comm_close(smipc_stream_comm_t *comm)
{
    smipc_lock();

    const bool is_quiet = smipc_proxy_drop(comm);

    if (is_quiet) {
        smipc_ports_close(comm);
        smipc_gpu_enter();
        smipc_gpu_reclaim();
        smipc_gpu_leave();
    }
    smipc_unlock();
    return is_quiet;
}

smipc_status_t smipc_stream_post(smipc_stream_comm_t *comm, smipc_buffer_t *buffer,
                                 smipc_stream_message_t message, smipc_stream_request_t **request)
{
    message.buffer = buffer;
    message.length = buffer->length;
    smipc_lock();

    const smipc_status_t status = smipc_requests_adopt(comm->stream, buffer);

    *request = status == SMIPC_OK ? smipc_requests_post(comm, &message) : NULL;
    smipc_unlock();
    return status == SMIPC_OK && *request == NULL ? SMIPC_GPU_FAILED : status;
}
