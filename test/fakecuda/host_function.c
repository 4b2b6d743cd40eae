/* Host functions. Each runs in a thread of its own, while other streams go on. */
#include "config.h"

#include "fakecuda/driver.h"

#include <stdatomic.h>

struct host_call {
    struct fake_work work;
    CUhostFn function;
    void *argument;
    pthread_t thread;
    bool has_started;
    _Atomic bool has_returned;
};

static void *call_function(void *argument)
{
    struct host_call *const call = argument;
    fake_is_in_host_function = true;
    call->function(call->argument);
    call->has_returned = true;
    return NULL;
}

static CUresult run_host_call(struct fake_work *work)
{
    struct host_call *const call = (struct host_call *)work;
    if (!call->has_started && pthread_create(&call->thread, NULL, call_function, call) != 0) {
        fake_abort("cannot start a thread for a host function");
    }
    call->has_started = true;
    if (!call->has_returned) {
        return CUDA_ERROR_NOT_READY;
    }
    return pthread_join(call->thread, NULL) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *argument)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUstream stream = NULL;
    const CUresult result = fake_stream_resolve(handle, &stream);
    if (result == CUDA_SUCCESS) {
        struct host_call *const call = fake_allocate(sizeof(*call));
        call->work.run = run_host_call;
        call->function = function;
        call->argument = argument;
        fake_queue_add(stream, &call->work);
    }
    return result;
}
