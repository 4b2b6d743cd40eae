#include "config.h"

#include "api/partitioned_enqueue.h"

#include "api/plugin.h"
#include "api/stream_request.h"
#include "mca/compat_part.h"
#include "mca/part/request.h"
#include "mca/patches/abort.h"
#include "part/enqueue.h"

#include "ompi/communicator/communicator.h"

/* The partitioned requests of one call. */
typedef struct batch {
    smipc_api_call_t call;
    MPIX_Prequest *prequests; /* of those that have a peer */
    size_t count;
    /* For each of the call's handles: its partitioned request or NULL, and the handle itself or,
     * if it is partitioned, MPI_REQUEST_NULL. */
    smipc_part_t **parts;
    MPI_Request *others;
} batch_t;

int smipc_api_admit_kernels(const smipc_api_call_t *call, smipc_part_t *part,
                            MPIX_Prequest *prequest)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *objection = smipc_partitions_admit_kernels(part, prequest);

    smipc_require(pthread_once(&once, smipc_patch_abort) == 0, "pthread_once");
    if (objection != NULL) {
        return smipc_api_refuse(call, MPI_ERR_BUFFER, objection);
    }
    if (prequest->request != 0) {
        return MPI_SUCCESS;
    }
    part->is_failure_known = true;
    return smipc_api_raise(call, smipc_partitioned_error_code(part->failure));
}

int smipc_api_load_round_kernels(smipc_api_call_t *call)
{
    smipc_user_stream_t gpu;

    if (ompi_comm_invalid(call->comm)) {
        return MPI_SUCCESS; /* the program has freed it */
    }

    const int error = smipc_api_find_state(call);

    if (error != MPI_SUCCESS || call->state == NULL || call->state->core == NULL ||
        SMIPC_LOCKED(smipc_parts_open_stream(call->state->stream->core, &gpu))) {
        return error;
    }
    return smipc_api_raise_status(call, SMIPC_GPU_FAILED);
}

static smipc_part_t *part_of(MPI_Request handle)
{
    return handle == NULL || handle == MPI_REQUEST_NULL || smipc_api_request_of(handle) != NULL
               ? NULL
               : SMIPC_LOCKED(smipc_part_find(handle));
}

static bool has_partitioned(const char *name, int count, const MPI_Request *handles)
{
    if (handles == NULL || !smipc_api_has_plugin(name)) {
        return false;
    }
    for (int i = 0; i < count; i++) {
        if (part_of(handles[i]) != NULL || smipc_request_is_for_nobody(handles[i])) {
            return true;
        }
    }
    return false;
}

/* NULL, or what is wrong. */
static const char *objection_to(const batch_t *batch, const smipc_api_call_t *call,
                                MPI_Request handle, const smipc_part_t *part)
{
    const smipc_stream_t *stream = call->state->stream->core;

    if (batch->call.state->stream != call->state->stream) {
        return "its requests must be of one stream";
    }
    if (handle->req_state != OMPI_REQUEST_INACTIVE) {
        return "MPI_Start has started a request. Give it to MPI_Wait";
    }
    if (part->plan.buffer.on_device && smipc_part_context(part) != stream->gpu.context) {
        return "a request's buffer belongs to another GPU or context than the stream";
    }
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->prequests[i].request == (uintptr_t)handle) {
            return "a request is listed twice";
        }
    }
    return NULL;
}

static int add(batch_t *batch, MPI_Request handle, smipc_part_t *part)
{
    smipc_api_call_t call = {.name = batch->call.name, .comm = handle->req_mpi_object.comm};
    MPIX_Prequest *prequest = &batch->prequests[batch->count];

    if (ompi_comm_invalid(call.comm)) {
        return smipc_api_refuse(&call, MPI_ERR_COMM, "a request's communicator has been freed");
    }

    int error = smipc_api_begin(&call);

    if (error != MPI_SUCCESS) {
        return error;
    }
    batch->call = batch->call.state != NULL ? batch->call : call;

    const char *objection = objection_to(batch, &call, handle, part);

    error = objection != NULL ? smipc_api_refuse(&call, MPI_ERR_REQUEST, objection)
                              : smipc_api_admit_kernels(&call, part, prequest);
    batch->count += error == MPI_SUCCESS && prequest->state != 0 ? 1 : 0;
    return error;
}

static int open_batch(batch_t *batch, const char *name, int count, const MPI_Request *handles)
{
    int error = MPI_SUCCESS;

    *batch = (batch_t){.call.name = name,
                       .prequests = smipc_allocate((size_t)count * sizeof(*batch->prequests)),
                       .parts = smipc_allocate((size_t)count * sizeof(smipc_part_t *)),
                       .others = smipc_allocate((size_t)count * sizeof(MPI_Request))};
    for (int i = 0; i < count && error == MPI_SUCCESS; i++) {
        smipc_part_t *part = part_of(handles[i]);

        batch->parts[i] = part;
        batch->others[i] =
            part != NULL || smipc_request_is_for_nobody(handles[i]) ? MPI_REQUEST_NULL : handles[i];
        error = part != NULL ? add(batch, handles[i], part) : MPI_SUCCESS;
    }
    return error;
}

/* Enqueues it, unless there has been an error. */
static int close_batch(batch_t *batch, bool is_start, int error)
{
    if (error == MPI_SUCCESS && batch->call.state != NULL) {
        const smipc_stream_t *stream = batch->call.state->stream->core;
        smipc_user_stream_t gpu;

        if (!SMIPC_LOCKED(smipc_parts_open_stream(stream, &gpu)) ||
            !smipc_parts_enqueue(stream, &gpu, batch->prequests, batch->count, is_start)) {
            error = smipc_api_raise_status(&batch->call, SMIPC_GPU_FAILED);
        }
    }
    free(batch->prequests);
    free(batch->parts);
    free(batch->others);
    return error;
}

int smipc_api_start_mixed(const char *name, int count, const MPI_Request *handles,
                          int (*rest)(const char *name, int count, const MPI_Request *handles))
{
    if (!has_partitioned(name, count, handles)) {
        return rest(name, count, handles);
    }

    batch_t batch;
    int error = open_batch(&batch, name, count, handles);
    int others = 0;

    for (int i = 0; i < count && error == MPI_SUCCESS; i++) {
        if (batch.others[i] == handles[i]) {
            batch.others[others++] = handles[i];
        }
    }
    error = error != MPI_SUCCESS ? error : rest(name, others, batch.others);
    return close_batch(&batch, true, error);
}

/* It is known in advance. Without a `part`, the request is Open MPI's own for MPI_PROC_NULL. */
static void write_status(const smipc_part_t *part, MPI_Status *status)
{
    if (part == NULL) {
        status->MPI_SOURCE = MPI_PROC_NULL;
    } else if (!part->plan.is_send) {
        status->MPI_SOURCE = part->plan.rank;
        status->MPI_TAG = part->peer != NULL ? part->plan.tag : MPI_ANY_TAG;
        status->_ucount = part->plan.buffer.length;
    }
}

/* Like any wait, it starts the operations that have been recorded. */
int smipc_api_wait_mixed(const char *name, int count, MPI_Request *handles, MPI_Status *statuses,
                         int (*rest)(const char *name, int count, MPI_Request *handles,
                                     MPI_Status *statuses))
{
    if (!has_partitioned(name, count, handles)) {
        return rest(name, count, handles, statuses);
    }

    batch_t batch;
    int error = open_batch(&batch, name, count, handles);

    if (error != MPI_SUCCESS) {
        return close_batch(&batch, false, error);
    }
    error = rest(name, count, batch.others, statuses);
    for (int i = 0; i < count; i++) {
        if (batch.parts[i] == NULL && !smipc_request_is_for_nobody(handles[i])) {
            handles[i] = batch.others[i];
        } else if (statuses != MPI_STATUSES_IGNORE) {
            write_status(batch.parts[i], &statuses[i]);
        }
    }
    if (error == MPI_SUCCESS && batch.call.state != NULL &&
        batch.call.state->stream->requests != 0) {
        error = smipc_api_requests_launch(&batch.call, 0, NULL, SMIPC_OK);
    }
    return close_batch(&batch, false, error);
}
