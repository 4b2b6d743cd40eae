#include "config.h"

#include "api/stream_request.h"

#include "mca/services.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"

typedef smipc_api_request_t request_t;

_Static_assert(MPI_ANY_SOURCE == SMIPC_ANY && MPI_ANY_TAG == SMIPC_ANY,
               "wildcards pass as they are");

static OBJ_CLASS_INSTANCE(smipc_api_request_t, ompi_request_t, NULL, NULL);

void smipc_api_request_destroy(MPI_Request handle)
{
    request_t *request = (request_t *)handle;
    smipc_api_comm_t *state = request->state;
    const bool is_persistent = request->super.req_persistent;

    OMPI_DATATYPE_RELEASE(request->type);
    OBJ_RELEASE(request->super.req_mpi_object.comm);
    OMPI_REQUEST_FINI(&request->super);
    OBJ_RELEASE(request);
    if (is_persistent) {
        smipc_api_comm_drop_persistent(state);
    }
}

static int refuse_cancel(ompi_request_t *request, int flag)
{
    (void)request;
    (void)flag;
    smipc_warn("stream-request-misused");
    return MPI_ERR_REQUEST;
}

static int on_free(ompi_request_t **handle)
{
    if (((const request_t *)*handle)->is_active) {
        return refuse_cancel(*handle, 0);
    }
    smipc_api_request_destroy(*handle);
    *handle = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}

/* MPI_Start returns this without calling the error handler. */
static int refuse_start(size_t count, ompi_request_t **handles)
{
    const smipc_api_call_t call = {.name = "MPI_Start", .comm = handles[0]->req_mpi_object.comm};

    (void)count;
    return smipc_api_refuse(&call, MPI_ERR_REQUEST,
                            "the request is a stream's. Give it to MPIX_Start_enqueue");
}

smipc_api_request_t *smipc_api_request_of(MPI_Request handle)
{
    return handle != NULL && handle->req_free == on_free ? (request_t *)handle : NULL;
}

static void set_active(request_t *request, bool is_active)
{
    request->is_active = is_active;
    request->super.req_state = is_active ? OMPI_REQUEST_ACTIVE : OMPI_REQUEST_INACTIVE;
    request->super.req_status =
        (ompi_status_public_t){.MPI_ERROR = is_active ? MPI_ERR_REQUEST : MPI_SUCCESS};
}

static int check_envelope(const smipc_api_call_t *call, const smipc_api_message_t *given)
{
    const bool has_any_source = !given->is_send && given->rank == MPI_ANY_SOURCE;

    if (has_any_source && call->state->core->has_ordinary_ranks) {
        return smipc_api_refuse(
            call, MPI_ERR_RANK,
            "MPI_ANY_SOURCE needs all ranks to have CUDA streams. Name the source");
    }
    if (given->rank != MPI_PROC_NULL && !has_any_source &&
        ompi_comm_peer_invalid(call->comm, given->rank)) {
        return smipc_api_raise(call, MPI_ERR_RANK);
    }
    if (given->tag < 0 && (given->is_send || given->tag != MPI_ANY_TAG)) {
        return smipc_api_raise(call, MPI_ERR_TAG);
    }
    return MPI_SUCCESS;
}

int smipc_api_request_create(const smipc_api_call_t *call, const smipc_api_message_t *given,
                             bool is_persistent, MPI_Request *handle)
{
    smipc_buffer_t buffer = {0};
    int error = check_envelope(call, given);

    /* The buffer for a missing neighbour may lie anywhere. */
    if (error == MPI_SUCCESS) {
        error =
            smipc_api_describe(call, given->address,
                               given->rank == MPI_PROC_NULL && given->count > 0 ? 0 : given->count,
                               1, given->type, &buffer);
    }
    if (error == MPI_SUCCESS) {
        error = smipc_api_raise_status(
            call, SMIPC_LOCKED(smipc_requests_adopt(call->state->stream->core, &buffer)));
    }
    if (error != MPI_SUCCESS) {
        return error;
    }

    request_t *request = OBJ_NEW(smipc_api_request_t);

    if (request == NULL) {
        smipc_fatal("out-of-memory", sizeof(*request));
    }
    OMPI_REQUEST_INIT(&request->super, is_persistent);
    request->super.req_type = OMPI_REQUEST_PML;
    request->super.req_complete = REQUEST_COMPLETED;
    request->super.req_start = refuse_start;
    request->super.req_free = on_free;
    request->super.req_cancel = refuse_cancel;
    request->super.req_mpi_object.comm = call->comm;
    request->state = call->state;
    request->core = NULL;
    request->type = given->type;
    request->buffer = buffer;
    request->rank = given->rank;
    request->tag = given->tag;
    request->is_send = given->is_send;
    request->is_listed = false;
    set_active(request, false);
    OBJ_RETAIN(call->comm);
    OMPI_DATATYPE_RETAIN(given->type);
    if (is_persistent) {
        smipc_api_comm_add_persistent(call->state);
    }
    *handle = &request->super;
    return MPI_SUCCESS;
}

static smipc_status_t activate(request_t *request, bool is_captured)
{
    const smipc_stream_message_t message = {.rank = request->rank,
                                            .tag = request->tag,
                                            .is_send = request->is_send,
                                            .is_captured = is_captured};
    const smipc_status_t status =
        request->rank != MPI_PROC_NULL
            ? smipc_stream_post(request->state->core, &request->buffer, message, &request->core)
            : SMIPC_OK;

    if (status == SMIPC_OK) {
        set_active(request, true);
        request->state->requests++;
        request->state->stream->requests++;
    }
    return status;
}

smipc_status_t smipc_api_requests_start(const smipc_api_call_t *call, int count,
                                        const MPI_Request *handles)
{
    for (int i = 0; i < count; i++) {
        const smipc_status_t status = activate((request_t *)handles[i], call->is_captured);

        if (status != SMIPC_OK && i != 0) {
            smipc_watch_fail(call->state->stream->core->watch, SMIPC_FAILURE_ENQUEUE);
        }
        if (status != SMIPC_OK) {
            return status;
        }
    }
    return SMIPC_OK;
}

static void write_status(void *target, int source, int tag, size_t length, smipc_status_t status)
{
    *(MPI_Status *)target = (MPI_Status){.MPI_SOURCE = source,
                                         .MPI_TAG = tag,
                                         .MPI_ERROR = smipc_services.error_code(status),
                                         ._ucount = length};
}

/* NULL if there is nothing to wait for. */
static request_t *active_one(MPI_Request handle)
{
    return handle != MPI_REQUEST_NULL && ((request_t *)handle)->is_active ? (request_t *)handle
                                                                          : NULL;
}

void smipc_api_request_await(MPI_Request handle, MPI_Status *status)
{
    const request_t *request = active_one(handle);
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
    request->core = NULL;
    set_active(request, false);
}

int smipc_api_requests_launch(const smipc_api_call_t *call, int count, MPI_Request *handles,
                              smipc_status_t earlier)
{
    const smipc_status_t status =
        call->state != NULL ? SMIPC_LOCKED(smipc_requests_launch(call->state->stream->core, NULL))
                            : SMIPC_OK;
    const int error = smipc_api_raise_status(call, earlier != SMIPC_OK ? earlier : status);

    for (int i = 0; i < count; i++) {
        if (active_one(handles[i]) != NULL) {
            retire(active_one(handles[i]), call->is_captured);
        }
        if (handles[i] != MPI_REQUEST_NULL && !handles[i]->req_persistent) {
            smipc_api_request_destroy(handles[i]);
            handles[i] = MPI_REQUEST_NULL;
        }
    }
    return error;
}
