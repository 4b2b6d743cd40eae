/* The enqueued sends, receives, starts and waits. */
#include "config.h"

#include "api/partitioned_enqueue.h"
#include "api/plugin.h"
#include "api/stream_request.h"

/* One wait for a send, a receive or both. The status is that of the receive. */
static int send_and_receive(const char *name, MPI_Comm comm, const smipc_api_message_t *given,
                            int count, MPI_Status *status)
{
    smipc_api_call_t call = {.name = name, .comm = comm};
    MPI_Request handles[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int error = smipc_api_begin(&call);

    for (int i = 0; i < count && error == MPI_SUCCESS; i++) {
        error = smipc_api_request_create(&call, &given[i], false, &handles[i]);
    }
    if (error != MPI_SUCCESS) {
        if (handles[0] != MPI_REQUEST_NULL) {
            smipc_api_request_destroy(handles[0]);
        }
        return error;
    }

    const smipc_status_t started = smipc_api_requests_start(&call, count, handles);

    for (int i = 0; i < count; i++) {
        smipc_api_request_await(handles[i], given[i].is_send ? MPI_STATUS_IGNORE : status);
    }
    return smipc_api_requests_launch(&call, count, handles, started);
}

static int check_room(const smipc_api_call_t *call, int count)
{
    if (call->state->stream->requests + (size_t)count > SMIPC_STREAM_REQUESTS) {
        return smipc_api_refuse(call, MPI_ERR_OTHER,
                                "a stream holds 1024 requests at most. Enqueue a wait first");
    }
    return MPI_SUCCESS;
}

static int start_new(const char *name, MPI_Comm comm, const smipc_api_message_t *given,
                     MPI_Request *request)
{
    smipc_api_call_t call = {.name = name, .comm = comm};
    MPI_Request handle = MPI_REQUEST_NULL;
    int error = smipc_api_begin(&call);

    if (error != MPI_SUCCESS || request == NULL) {
        return error != MPI_SUCCESS ? error : smipc_api_raise(&call, MPI_ERR_REQUEST);
    }
    error = check_room(&call, 1);
    error = error != MPI_SUCCESS ? error : smipc_api_request_create(&call, given, false, &handle);
    if (error != MPI_SUCCESS) {
        return error;
    }

    const smipc_status_t status = smipc_api_requests_start(&call, 1, &handle);

    if (status == SMIPC_OK) {
        *request = handle;
    } else {
        smipc_api_request_destroy(handle);
    }
    return smipc_api_raise_status(&call, status);
}

/* Nothing is enqueued, so it does not matter whether the stream is being captured. */
static int create_persistent(const char *name, MPI_Comm comm, const smipc_api_message_t *given,
                             MPI_Request *request)
{
    smipc_api_call_t call = {.name = name, .comm = comm};
    const int error = smipc_api_find_cuda_stream(&call);

    if (error != MPI_SUCCESS || request == NULL) {
        return error != MPI_SUCCESS ? error : smipc_api_raise(&call, MPI_ERR_REQUEST);
    }
    return smipc_api_request_create(&call, given, true, request);
}

/* Marks a request as listed, unless the call has nothing to do for it. NULL, or what is wrong. */
static const char *list(smipc_api_call_t *call, smipc_api_request_t *request, bool is_start)
{
    if (is_start && (request == NULL || !request->super.req_persistent)) {
        return "it takes only the requests of MPIX_Send_init_enqueue and MPIX_Recv_init_enqueue";
    }
    if (request == NULL) {
        return "it takes only the requests of enqueued calls. Give others to MPI_Wait";
    }
    if (!is_start && !request->is_active) {
        return NULL;
    }
    if (call->state == NULL) {
        call->comm = request->super.req_mpi_object.comm;
        call->state = request->state;
    }
    if (request->state->core == NULL) {
        return "MPI_Finalize has closed the request's communicator";
    }
    if (request->state->stream != call->state->stream) {
        return "its requests must be of one stream";
    }
    if (request->is_listed) {
        return "a request is listed twice";
    }
    if (is_start && request->is_active) {
        return "a request has been started already. Enqueue its wait first";
    }
    request->is_listed = true;
    return NULL;
}

/* Sets the call's communicator to that of the first request that it acts on, if there is any. */
static int check_requests(smipc_api_call_t *call, int count, const MPI_Request *handles,
                          bool is_start)
{
    const char *fault = NULL;
    int checked = 0;

    if (!smipc_api_has_plugin(call->name)) {
        return smipc_api_raise(call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    if (count < 0 || (count > 0 && handles == NULL)) {
        return smipc_api_raise(call, count < 0 ? MPI_ERR_COUNT : MPI_ERR_REQUEST);
    }
    for (; checked < count && fault == NULL; checked++) {
        if (is_start || handles[checked] != MPI_REQUEST_NULL) {
            fault = list(call, smipc_api_request_of(handles[checked]), is_start);
        }
    }
    while (checked-- > 0) {
        if (smipc_api_request_of(handles[checked]) != NULL) {
            smipc_api_request_of(handles[checked])->is_listed = false;
        }
    }
    return fault != NULL ? smipc_api_refuse(call, MPI_ERR_REQUEST, fault) : MPI_SUCCESS;
}

static int start_persistent(const char *name, int count, const MPI_Request *handles)
{
    smipc_api_call_t call = {.name = name};
    int error = check_requests(&call, count, handles, true);

    if (error != MPI_SUCCESS || call.state == NULL) {
        return error;
    }
    error = smipc_api_begin(&call);
    error = error != MPI_SUCCESS ? error : check_room(&call, count);
    return error != MPI_SUCCESS
               ? error
               : smipc_api_raise_status(&call, smipc_api_requests_start(&call, count, handles));
}

static int wait_for(const char *name, int count, MPI_Request *handles, MPI_Status *statuses)
{
    smipc_api_call_t call = {.name = name};
    int error = check_requests(&call, count, handles, false);

    /* The requests of a stream that has failed can still be got rid of. */
    const bool can_launch =
        error == MPI_SUCCESS && call.state != NULL &&
        smipc_watch_failure(call.state->stream->core->watch) == SMIPC_FAILURE_NONE;

    error = can_launch ? smipc_api_begin(&call) : error;
    if (error != MPI_SUCCESS) {
        return error;
    }
    call.is_captured |= !can_launch; /* which enqueues no receipt */
    for (int i = 0; i < count; i++) {
        smipc_api_request_await(handles[i], statuses != MPI_STATUSES_IGNORE ? &statuses[i] : NULL);
    }
    return smipc_api_requests_launch(&call, count, handles, SMIPC_OK);
}

int MPIX_Send_enqueue(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                      MPI_Comm comm)
{
    return send_and_receive(__func__, comm,
                            &(smipc_api_message_t){buf, count, datatype, dest, tag, true}, 1,
                            MPI_STATUS_IGNORE);
}

int MPIX_Recv_enqueue(void *buf, int count, MPI_Datatype datatype, int source, int tag,
                      MPI_Comm comm, MPI_Status *status)
{
    return send_and_receive(__func__, comm,
                            &(smipc_api_message_t){buf, count, datatype, source, tag, false}, 1,
                            status);
}

int MPIX_Sendrecv_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, int dest,
                          int sendtag, void *recvbuf, int recvcount, MPI_Datatype recvtype,
                          int source, int recvtag, MPI_Comm comm, MPI_Status *status)
{
    const smipc_api_message_t given[] = {{recvbuf, recvcount, recvtype, source, recvtag, false},
                                         {sendbuf, sendcount, sendtype, dest, sendtag, true}};

    return send_and_receive(__func__, comm, given, 2, status);
}

int MPIX_Isend_enqueue(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                       MPI_Comm comm, MPI_Request *request)
{
    return start_new(__func__, comm, &(smipc_api_message_t){buf, count, datatype, dest, tag, true},
                     request);
}

int MPIX_Irecv_enqueue(void *buf, int count, MPI_Datatype datatype, int source, int tag,
                       MPI_Comm comm, MPI_Request *request)
{
    return start_new(__func__, comm,
                     &(smipc_api_message_t){buf, count, datatype, source, tag, false}, request);
}

int MPIX_Send_init_enqueue(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                           MPI_Comm comm, MPI_Request *request)
{
    return create_persistent(
        __func__, comm, &(smipc_api_message_t){buf, count, datatype, dest, tag, true}, request);
}

int MPIX_Recv_init_enqueue(void *buf, int count, MPI_Datatype datatype, int source, int tag,
                           MPI_Comm comm, MPI_Request *request)
{
    return create_persistent(
        __func__, comm, &(smipc_api_message_t){buf, count, datatype, source, tag, false}, request);
}

int MPIX_Start_enqueue(MPI_Request *request)
{
    return smipc_api_start_mixed(__func__, 1, request, start_persistent);
}

int MPIX_Startall_enqueue(int count, MPI_Request array_of_requests[])
{
    return smipc_api_start_mixed(__func__, count, array_of_requests, start_persistent);
}

int MPIX_Wait_enqueue(MPI_Request *request, MPI_Status *status)
{
    return smipc_api_wait_mixed(__func__, 1, request, status, wait_for);
}

int MPIX_Waitall_enqueue(int count, MPI_Request array_of_requests[], MPI_Status *array_of_statuses)
{
    return smipc_api_wait_mixed(__func__, count, array_of_requests, array_of_statuses, wait_for);
}
