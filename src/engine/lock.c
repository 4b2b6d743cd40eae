#include "config.h"

#include "engine/lock.h"

#include "device/gpu.h"

smipc_runtime_t smipc_runtime;
UCS_LIST_HEAD(smipc_completed_requests);

pthread_mutex_t smipc_mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;

void smipc_unlock_and_report(void)
{
    ucs_list_link_t completed;

    smipc_list_take_all(&completed, &smipc_completed_requests);
    if (smipc_runtime.is_threaded) {
        smipc_require(pthread_mutex_unlock(&smipc_mutex) == 0, "pthread_mutex_unlock");
    }
    while (smipc_list_has_items(&completed)) {
        smipc_runtime.complete(ucs_list_extract_head(&completed, smipc_request_t, match.link));
    }
}

void smipc_begin_request(smipc_request_t *request)
{
    smipc_lock();
    if (request->buffer.on_device) {
        smipc_gpu_enter();
        smipc_gpu_bind(&request->buffer);
    }
    request->posted_on = NULL;
    request->received = 0;
    request->status = request->buffer.status;
    request->is_cancelled = false;
    request->holds = 1;
}

void smipc_end_request(smipc_request_t *request)
{
    smipc_request_release(request, SMIPC_OK);
    smipc_unlock();
}
