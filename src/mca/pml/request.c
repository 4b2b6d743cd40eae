/* Open MPI requests around the engine's. */
#include "config.h"

#include "mca/pml/pml_smipc.h"

#include "gpu/gpu.h"

#include "ompi/errhandler/errcode.h"

#include <stdio.h>

_Static_assert(MPI_ANY_SOURCE == SMIPC_ANY && MPI_ANY_TAG == SMIPC_ANY, "wildcards pass as given");

typedef struct mca_pml_smipc_request {
    ompi_request_t super;
    mca_pml_smipc_call_t call;
    void *buffered; /* its part of the buffer that the program attached */
    int32_t
        references; /* the program until it frees the request, and the engine while it is active */
    smipc_request_t core;
} mca_pml_smipc_request_t;

typedef mca_pml_smipc_request_t request_t;

static OBJ_CLASS_INSTANCE(mca_pml_smipc_request_t, ompi_request_t, NULL, NULL);

static opal_free_list_t spare_requests;
static bool has_started;

int mca_pml_smipc_requests_start(void)
{
    OBJ_CONSTRUCT(&spare_requests, opal_free_list_t);
    has_started = true;
    return opal_free_list_init(&spare_requests, sizeof(request_t), SMIPC_CACHE_LINE,
                               OBJ_CLASS(mca_pml_smipc_request_t), 0, 0, 0, -1, 64, NULL, 0, NULL,
                               NULL, NULL);
}

void mca_pml_smipc_requests_stop(void)
{
    if (has_started) {
        has_started = false;
        OBJ_DESTRUCT(&spare_requests);
    }
}

/* An error code of its own, so that MPI_Error_string can name the CUDA error. */
static int cuda_error_code(void)
{
    static opal_mutex_t lock = OPAL_MUTEX_STATIC_INIT;
    static int code;
    char text[MPI_MAX_ERROR_STRING];
    const int length = snprintf(
        text, sizeof(text), "smipc: %s. The cause may be earlier work on the GPU, such as a kernel",
        smipc_gpu_last_error());

    opal_mutex_lock(&lock);
    if (code <= 0) {
        code = ompi_mpi_errcode_add(MPI_ERR_OTHER);
    }

    const bool is_named =
        code > 0 && ompi_mpi_errnum_add_string(code, text, length + 1) == OMPI_SUCCESS;

    opal_mutex_unlock(&lock);
    return is_named ? code : MPI_ERR_OTHER;
}

int mca_pml_smipc_error_code(smipc_status_t status)
{
    static bool has_warned;

    switch (status) {
    case SMIPC_OK:
        return MPI_SUCCESS;
    case SMIPC_TRUNCATED:
        return MPI_ERR_TRUNCATE;
    case SMIPC_BAD_BUFFER:
        return MPI_ERR_BUFFER;
    case SMIPC_OUT_OF_RANGE:
        return MPI_ERR_RMA_RANGE;
    case SMIPC_WRONG_EPOCH:
        return MPI_ERR_RMA_SYNC;
    case SMIPC_BAD_REGION:
        return MPI_ERR_RMA_ATTACH;
    case SMIPC_GPU_FAILED:
        return cuda_error_code();
    case SMIPC_PEER_FAILED:
        if (!__atomic_test_and_set(&has_warned, __ATOMIC_RELAXED)) {
            smipc_warn("peer-failed");
        }
        break;
    }
    return MPI_ERR_OTHER;
}

static SMIPC_ALWAYS_INLINE void destroy(request_t *request)
{
    OMPI_DATATYPE_RELEASE(request->call.type);
    OBJ_RELEASE(request->call.comm);
    OMPI_REQUEST_FINI(&request->super);
    opal_free_list_return(&spare_requests, &request->super.super);
}

/* Only an owner adds a reference, so the last owner needs no atomic operation. */
static SMIPC_ALWAYS_INLINE void disown(request_t *request)
{
    if (__atomic_load_n(&request->references, __ATOMIC_ACQUIRE) == 1 ||
        OPAL_THREAD_ADD_FETCH32(&request->references, -1) == 0) {
        destroy(request);
    }
}

static int free_request(ompi_request_t **request)
{
    request_t *own = (request_t *)*request;

    *request = MPI_REQUEST_NULL;
    disown(own);
    return OMPI_SUCCESS;
}

static int cancel_request(ompi_request_t *request, int flag)
{
    (void)flag;
    SMIPC_LOCKED(smipc_p2p_cancel(&((request_t *)request)->core));
    return OMPI_SUCCESS;
}

static SMIPC_ALWAYS_INLINE request_t *create(const mca_pml_smipc_call_t *call, bool is_persistent)
{
    request_t *request = (request_t *)opal_free_list_get(&spare_requests);

    if (request == NULL) {
        smipc_fatal("out-of-memory", sizeof(*request));
    }
    OMPI_REQUEST_INIT(&request->super, is_persistent);
    request->super.req_type = OMPI_REQUEST_PML;
    request->super.req_start = mca_pml_smipc_start_persistent;
    request->super.req_free = free_request;
    request->super.req_cancel = cancel_request;
    request->super.req_mpi_object.comm = call->comm;
    request->call = *call;
    request->buffered = NULL;
    request->references = 1;
    request->core.posted_on = NULL;
    OMPI_DATATYPE_RETAIN(call->type);
    OBJ_RETAIN(call->comm);
    return request;
}

static SMIPC_ALWAYS_INLINE void activate(request_t *request)
{
    if (request->super.req_persistent) {
        OPAL_THREAD_ADD_FETCH32(&request->references, 1);
    } else {
        request->references = 2; /* no other thread knows it yet */
    }
    request->super.req_status = (ompi_status_public_t){
        .MPI_SOURCE = ompi_comm_rank(request->call.comm), .MPI_TAG = request->call.tag};
    request->super.req_state = OMPI_REQUEST_ACTIVE;
    request->super.req_complete = REQUEST_PENDING;
}

static SMIPC_ALWAYS_INLINE void finish(request_t *request, int error)
{
    request->super.req_status.MPI_ERROR = error;
    opal_atomic_wmb(); /* some releases lack it in ompi_request_complete */
    ompi_request_complete(&request->super, true);
    disown(request);
}

void mca_pml_smipc_complete(smipc_request_t *core)
{
    request_t *request = ucs_container_of(core, request_t, core);
    ompi_status_public_t *status = &request->super.req_status;

    if (request->call.is_send) {
        status->_ucount = core->buffer.length;
    } else {
        status->MPI_SOURCE = core->match.source;
        status->MPI_TAG = core->match.tag;
        status->_ucount = core->received;
        status->_cancelled = core->is_cancelled;
    }
    if (request->buffered != NULL) {
        smipc_require(smipc_bsend_free(request->call.comm, request->buffered) == OMPI_SUCCESS,
                      "mca_pml_base_bsend_request_free");
    }
    finish(request,
           core->status == SMIPC_OK ? MPI_SUCCESS : mca_pml_smipc_error_code(core->status));
}

static SMIPC_ALWAYS_INLINE void start_described(request_t *request, smipc_message_t *message)
{
    const mca_pml_smipc_call_t *call = &request->call;

    activate(request);
    request->core.match.source = call->rank;
    request->core.match.tag = call->tag;
    if (message != NULL) {
        smipc_receive_probed(&request->core, message);
    } else {
        smipc_receive(&request->core, mca_pml_smipc_comm(call->comm));
    }
}

static SMIPC_ALWAYS_INLINE void start_receive(request_t *request, smipc_message_t *message)
{
    const mca_pml_smipc_call_t *call = &request->call;

    mca_pml_smipc_describe(&request->core.buffer, call->address, call->count, call->type);
    start_described(request, message);
}

ompi_request_t *mca_pml_smipc_post_described(const mca_pml_smipc_call_t *call,
                                             const smipc_buffer_t *buffer)
{
    request_t *request = create(call, false);

    smipc_buffer_assign(&request->core.buffer, buffer);
    start_described(request, NULL);
    return &request->super;
}

ompi_request_t *mca_pml_smipc_post_receive(const mca_pml_smipc_call_t *call,
                                           smipc_message_t *message)
{
    request_t *request = create(call, false);

    start_receive(request, message);
    return &request->super;
}

/* The copy is sent by a request that the program never sees. */
static SMIPC_NOINLINE int send_buffered(const mca_pml_smipc_call_t *call,
                                        const smipc_destination_t *destination,
                                        smipc_buffer_t *buffer)
{
    void *copy = smipc_bsend_allocate(call->comm, smipc_max(buffer->length, 1));

    if (copy == NULL) {
        return MPI_ERR_BUFFER;
    }

    request_t *request = create(call, false);
    const smipc_status_t status = smipc_pack(buffer, copy);

    activate(request);
    request->buffered = copy;
    request->core.buffer =
        (smipc_buffer_t){.origin = (uintptr_t)copy, .length = buffer->length, .status = status};
    smipc_send(&request->core, destination, false);
    disown(request);
    return mca_pml_smipc_error_code(status);
}

/* `*request` is a persistent request to use, or NULL to have one created if one is needed. It is
 * NULL afterwards if the send is over. */
static SMIPC_ALWAYS_INLINE int start_send(const mca_pml_smipc_call_t *call, request_t **request)
{
    const bool is_synchronous = call->mode == MCA_PML_BASE_SEND_SYNCHRONOUS;
    const smipc_destination_t destination = {mca_pml_smipc_comm(call->comm), call->rank,
                                             ompi_comm_rank(call->comm), call->tag};
    smipc_buffer_t buffer;
    int result = OMPI_SUCCESS;

    mca_pml_smipc_describe(&buffer, call->address, call->count, call->type);
    if (!is_synchronous && !buffer.on_device && smipc_try_send(&destination, &buffer)) {
        *request = NULL;
    } else if (call->mode == MCA_PML_BASE_SEND_BUFFERED) {
        *request = NULL;
        result = send_buffered(call, &destination, &buffer);
    } else {
        *request = *request != NULL ? *request : create(call, false);
        activate(*request);
        smipc_buffer_assign(&(*request)->core.buffer, &buffer);
        smipc_send(&(*request)->core, &destination, is_synchronous);
    }
    return result;
}

int mca_pml_smipc_post_send(const mca_pml_smipc_call_t *call, ompi_request_t **request)
{
    request_t *created = NULL;
    const int result = start_send(call, &created);

    *request = created != NULL ? &created->super : &ompi_request_empty;
    return result;
}

ompi_request_t *mca_pml_smipc_create_persistent(const mca_pml_smipc_call_t *call)
{
    request_t *request = create(call, true);

    request->super.req_status = ompi_status_empty;
    return &request->super;
}

static int restart(request_t *request)
{
    request_t *active = request;

    if (!request->call.is_send) {
        start_receive(request, NULL);
        return OMPI_SUCCESS;
    }

    const int result = start_send(&request->call, &active);

    if (active == NULL) {
        activate(request);
        finish(request, ompi_errcode_get_mpi_code(result));
    }
    return result;
}

int mca_pml_smipc_start_persistent(size_t count, ompi_request_t **requests)
{
    int result = OMPI_SUCCESS;

    for (size_t i = 0; i < count && result == OMPI_SUCCESS; i++) {
        if (requests[i] == NULL || requests[i]->req_start != mca_pml_smipc_start_persistent) {
            continue;
        }
        result =
            REQUEST_COMPLETE(requests[i]) ? restart((request_t *)requests[i]) : MPI_ERR_REQUEST;
    }
    return result;
}
