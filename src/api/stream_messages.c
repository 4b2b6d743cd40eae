/* The enqueued sends, receives and waits. */
#include "config.h"

#include "api/stream_comm.h"

#include "api/plugin.h"
#include "mca/services.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/request/request.h"

/* To Open MPI's own waits and tests it has ended with an error, so they neither hang nor lie. */
typedef struct smipc_api_request {
    ompi_request_t super;
    smipc_api_comm_t *state;
    smipc_stream_request_t *core; /* NULL for MPI_PROC_NULL */
    ompi_datatype_t *type;
    bool is_send;
    bool is_listed; /* in the wait that is being checked */
} smipc_api_request_t;

typedef smipc_api_request_t request_t;

static OBJ_CLASS_INSTANCE(smipc_api_request_t, ompi_request_t, NULL, NULL);

/* What a send or receive call was given. */
typedef struct arguments {
    const void *address;
    int count;
    MPI_Datatype type;
    int rank;
    int tag;
    bool is_send;
} arguments_t;

static int refuse_free(ompi_request_t **request)
{
    (void)request;
    smipc_warn("stream-request-misused");
    return MPI_ERR_REQUEST;
}

static int refuse_cancel(ompi_request_t *request, int flag)
{
    (void)flag;
    return refuse_free(&request);
}

static int check_envelope(const smipc_api_call_t *call, const arguments_t *given)
{
    if (!given->is_send && given->rank != MPI_PROC_NULL &&
        (given->rank == MPI_ANY_SOURCE || given->tag == MPI_ANY_TAG)) {
        return smipc_api_refuse(call, given->rank == MPI_ANY_SOURCE ? MPI_ERR_RANK : MPI_ERR_TAG,
                                "the GPU matches no wildcards. Name the source and the tag");
    }
    if (given->rank != MPI_PROC_NULL && ompi_comm_peer_invalid(call->comm, given->rank)) {
        return smipc_api_raise(call, MPI_ERR_RANK);
    }
    if (given->tag < 0 && (given->is_send || given->tag != MPI_ANY_TAG)) {
        return smipc_api_raise(call, MPI_ERR_TAG);
    }
    return MPI_SUCCESS;
}

static int post(smipc_api_call_t *call, const arguments_t *given, MPI_Request *handle)
{
    const smipc_stream_message_t message = {.rank = given->rank,
                                            .tag = given->tag,
                                            .is_send = given->is_send,
                                            .is_captured = call->is_captured};
    smipc_stream_request_t *core = NULL;
    smipc_buffer_t buffer;
    int error = check_envelope(call, given);

    /* The buffer for a missing neighbour may lie anywhere. */
    if (error == MPI_SUCCESS) {
        error =
            smipc_api_describe(call, given->address,
                               given->rank == MPI_PROC_NULL && given->count > 0 ? 0 : given->count,
                               1, given->type, &buffer);
    }
    if (error == MPI_SUCCESS && given->rank != MPI_PROC_NULL) {
        error = smipc_api_raise_status(
            call, smipc_stream_post(call->state->core, &buffer, message, &core));
    }
    if (error != MPI_SUCCESS) {
        return error;
    }

    request_t *request = OBJ_NEW(smipc_api_request_t);

    if (request == NULL) {
        smipc_fatal("out-of-memory", sizeof(*request));
    }
    OMPI_REQUEST_INIT(&request->super, false);
    request->super.req_type = OMPI_REQUEST_PML;
    request->super.req_state = OMPI_REQUEST_ACTIVE;
    request->super.req_complete = REQUEST_COMPLETED;
    request->super.req_status = (ompi_status_public_t){.MPI_ERROR = MPI_ERR_REQUEST};
    request->super.req_free = refuse_free;
    request->super.req_cancel = refuse_cancel;
    request->super.req_mpi_object.comm = call->comm;
    request->state = call->state;
    request->core = core;
    request->type = given->type;
    request->is_send = given->is_send;
    request->is_listed = false;
    OBJ_RETAIN(call->comm);
    OMPI_DATATYPE_RETAIN(given->type);
    call->state->requests++;
    call->state->stream->requests++;
    *handle = &request->super;
    return MPI_SUCCESS;
}

static void write_status(void *target, int source, int tag, size_t length, smipc_status_t status)
{
    *(MPI_Status *)target = (MPI_Status){.MPI_SOURCE = source,
                                         .MPI_TAG = tag,
                                         .MPI_ERROR = smipc_services.error_code(status),
                                         ._ucount = length};
}

static void await(const request_t *request, MPI_Status *status)
{
    const bool is_receive = request != NULL && !request->is_send;
    const bool is_later = is_receive && request->core != NULL && status != NULL;

    if (status != NULL && !is_later) {
        write_status(status, is_receive ? MPI_PROC_NULL : MPI_ANY_SOURCE, MPI_ANY_TAG, 0, SMIPC_OK);
    }
    if (request != NULL && request->core != NULL) {
        SMIPC_LOCKED(smipc_requests_await(
            request->core, is_later ? &(smipc_stream_report_t){write_status, status} : NULL));
    }
}

static void retire(request_t *request, bool is_captured)
{
    smipc_api_comm_t *state = request->state;

    smipc_held_types_add(&state->types, state->stream->core, request->type, is_captured);
    state->requests--;
    state->stream->requests--;
    OMPI_DATATYPE_RELEASE(request->type);
    OBJ_RELEASE(request->super.req_mpi_object.comm);
    OMPI_REQUEST_FINI(&request->super);
    OBJ_RELEASE(request);
}

static request_t *request_at(const MPI_Request *handles, int index)
{
    return handles[index] != MPI_REQUEST_NULL ? (request_t *)handles[index] : NULL;
}

/* The requests go whatever the result. */
static int finish(const smipc_api_call_t *call, int count, MPI_Request *handles,
                  MPI_Status *statuses)
{
    for (int i = 0; i < count; i++) {
        await(request_at(handles, i), statuses != MPI_STATUSES_IGNORE ? &statuses[i] : NULL);
    }

    const int error =
        call->state != NULL
            ? smipc_api_raise_status(
                  call, SMIPC_LOCKED(smipc_requests_launch(call->state->stream->core, NULL)))
            : MPI_SUCCESS;

    for (int i = 0; i < count; i++) {
        if (request_at(handles, i) != NULL) {
            retire(request_at(handles, i), call->is_captured);
            handles[i] = MPI_REQUEST_NULL;
        }
    }
    return error;
}

static int send_or_receive(const char *name, MPI_Comm comm, const arguments_t *given,
                           MPI_Status *status)
{
    smipc_api_call_t call = {.name = name, .comm = comm};
    MPI_Request request = MPI_REQUEST_NULL;
    int error = smipc_api_begin(&call);

    error = error != MPI_SUCCESS ? error : post(&call, given, &request);
    return error != MPI_SUCCESS ? error : finish(&call, 1, &request, status);
}

static int start(const char *name, MPI_Comm comm, const arguments_t *given, MPI_Request *request)
{
    smipc_api_call_t call = {.name = name, .comm = comm};
    const int error = smipc_api_begin(&call);

    if (error != MPI_SUCCESS) {
        return error;
    }
    if (request == NULL) {
        return smipc_api_raise(&call, MPI_ERR_REQUEST);
    }
    if (call.state->stream->requests == SMIPC_STREAM_REQUESTS) {
        return smipc_api_refuse(&call, MPI_ERR_OTHER,
                                "a stream holds 1024 requests at most. Enqueue a wait first");
    }
    return post(&call, given, request);
}

/* Sets the call's communicator to that of the first request. NULL, or what is wrong. */
static const char *check_requests(smipc_api_call_t *call, int count, const MPI_Request *handles)
{
    const char *fault = NULL;
    int checked = 0;

    for (; checked < count && fault == NULL; checked += fault == NULL ? 1 : 0) {
        request_t *request = request_at(handles, checked);

        if (handles[checked] == MPI_REQUEST_NULL) {
            continue;
        }
        if (request == NULL || request->super.req_free != refuse_free) {
            fault = "it takes only the requests of MPIX_Isend_enqueue and MPIX_Irecv_enqueue";
        } else if (call->state != NULL && request->state->stream != call->state->stream) {
            fault = "its requests must be of one stream";
        } else if (request->is_listed) {
            fault = "a request is listed twice";
        } else {
            request->is_listed = true;
            call->comm = call->state != NULL ? call->comm : request->super.req_mpi_object.comm;
            call->state = call->state != NULL ? call->state : request->state;
        }
    }
    while (checked-- > 0) {
        if (request_at(handles, checked) != NULL) {
            request_at(handles, checked)->is_listed = false;
        }
    }
    return fault;
}

static int wait_for(const char *name, int count, MPI_Request *handles, MPI_Status *statuses)
{
    smipc_api_call_t call = {.name = name};

    if (!smipc_api_has_plugin(name)) {
        return smipc_api_raise(&call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    if (count < 0 || (count > 0 && handles == NULL)) {
        return smipc_api_raise(&call, count < 0 ? MPI_ERR_COUNT : MPI_ERR_REQUEST);
    }

    const char *fault = check_requests(&call, count, handles);

    if (fault != NULL) {
        return smipc_api_refuse(&call, MPI_ERR_REQUEST, fault);
    }

    /* The requests of a stream that has failed can still be got rid of. */
    const bool can_launch =
        call.state != NULL &&
        smipc_watch_failure(call.state->stream->core->watch) == SMIPC_FAILURE_NONE;
    const int error = can_launch ? smipc_api_begin(&call) : MPI_SUCCESS;

    call.is_captured |= !can_launch; /* which enqueues no receipt */
    return error != MPI_SUCCESS ? error : finish(&call, count, handles, statuses);
}

int MPIX_Send_enqueue(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                      MPI_Comm comm)
{
    return send_or_receive(__func__, comm, &(arguments_t){buf, count, datatype, dest, tag, true},
                           MPI_STATUS_IGNORE);
}

int MPIX_Recv_enqueue(void *buf, int count, MPI_Datatype datatype, int source, int tag,
                      MPI_Comm comm, MPI_Status *status)
{
    return send_or_receive(__func__, comm, &(arguments_t){buf, count, datatype, source, tag, false},
                           status);
}

int MPIX_Isend_enqueue(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                       MPI_Comm comm, MPI_Request *request)
{
    return start(__func__, comm, &(arguments_t){buf, count, datatype, dest, tag, true}, request);
}

int MPIX_Irecv_enqueue(void *buf, int count, MPI_Datatype datatype, int source, int tag,
                       MPI_Comm comm, MPI_Request *request)
{
    return start(__func__, comm, &(arguments_t){buf, count, datatype, source, tag, false}, request);
}

int MPIX_Wait_enqueue(MPI_Request *request, MPI_Status *status)
{
    return wait_for(__func__, 1, request, status);
}

int MPIX_Waitall_enqueue(int count, MPI_Request array_of_requests[], MPI_Status *array_of_statuses)
{
    return wait_for(__func__, count, array_of_requests, array_of_statuses);
}
