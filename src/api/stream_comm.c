#include "config.h"

#include "api/stream_comm.h"

#include "api/plugin.h"
#include "mca/compat_mpi.h"
#include "mca/patches/abort.h"
#include "mca/services.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/errhandler/errhandler.h"

#include <stdatomic.h>
#include <stdio.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* for these, and streams' references */
static UCS_LIST_HEAD(states);
static _Atomic int keyval = MPI_KEYVAL_INVALID;
static bool is_finalizing;

static void lock(void)
{
    smipc_require(pthread_mutex_lock(&mutex) == 0, "pthread_mutex_lock");
}

static void unlock(void)
{
    smipc_require(pthread_mutex_unlock(&mutex) == 0, "pthread_mutex_unlock");
}

int smipc_api_raise(const smipc_api_call_t *call, int error)
{
    int has_begun = 0;
    int has_ended = 0;

    if (error == MPI_SUCCESS || PMPI_Initialized(&has_begun) != MPI_SUCCESS || !has_begun ||
        PMPI_Finalized(&has_ended) != MPI_SUCCESS || has_ended) {
        return error;
    }
    if (call->comm == NULL || call->comm == MPI_COMM_NULL) {
        (void)SMIPC_INVOKE_WITHOUT_HANDLE(error, call->name);
    } else {
        (void)OMPI_ERRHANDLER_INVOKE(call->comm, error, call->name);
    }
    return error;
}

static bool has_failed(const smipc_api_comm_t *state)
{
    return smipc_watch_failure(state->stream->core->watch) != SMIPC_FAILURE_NONE;
}

/* For a call that goes on to tell the program. Returns whether it is the first. */
static bool report_failure(const smipc_api_comm_t *state)
{
    smipc_stream_announce_failure(state->stream->core);
    return !atomic_exchange(&state->stream->has_reported_failure, true);
}

int smipc_api_raise_status(const smipc_api_call_t *call, smipc_status_t status)
{
    if (status != SMIPC_OK && call->state != NULL && has_failed(call->state)) {
        report_failure(call->state);
    }
    return smipc_api_raise(call, status == SMIPC_PEER_FAILED ? MPI_ERR_OTHER
                                                             : smipc_services.error_code(status));
}

int smipc_api_refuse(const smipc_api_call_t *call, int error, const char *reason)
{
    smipc_warn("stream-refused", call->name, reason);
    return smipc_api_raise(call, error);
}

int smipc_api_check_root(const smipc_api_call_t *call, int root)
{
    return smipc_api_raise(call,
                           ompi_comm_peer_invalid(call->comm, root) ? MPI_ERR_ROOT : MPI_SUCCESS);
}

int smipc_api_check_elements(const smipc_api_call_t *call, int count, MPI_Datatype type)
{
    if (count < 0) {
        return smipc_api_raise(call, MPI_ERR_COUNT);
    }
    if (type == NULL || type == MPI_DATATYPE_NULL || !ompi_datatype_is_committed(type)) {
        return smipc_api_raise(call, MPI_ERR_TYPE);
    }
    return MPI_SUCCESS;
}

int smipc_api_describe_all(const smipc_api_call_t *call, const void *address, size_t count,
                           MPI_Datatype type, smipc_buffer_t *buffer)
{
    if (address == MPI_IN_PLACE ||
        (address == NULL && count != 0 && type->super.size != 0 && type->super.true_lb == 0)) {
        return smipc_api_raise(call, MPI_ERR_BUFFER);
    }
    smipc_services.describe(buffer, address, count, type);
    return MPI_SUCCESS;
}

int smipc_api_describe(const smipc_api_call_t *call, const void *address, int count, int blocks,
                       MPI_Datatype type, smipc_buffer_t *buffer)
{
    const int error = smipc_api_check_elements(call, count, type);

    return error != MPI_SUCCESS ? error
                                : smipc_api_describe_all(
                                      call, address, (size_t)count * (size_t)blocks, type, buffer);
}

void smipc_api_hold_type(const smipc_api_call_t *call, MPI_Datatype type)
{
    smipc_held_types_add(&call->state->types, call->state->stream->core, type, call->is_captured);
}

static bool take_truncation(const smipc_api_comm_t *state)
{
    uint64_t *flag = smipc_ports_truncated(state->core);

    return __atomic_load_n(flag, __ATOMIC_RELAXED) != 0 &&
           __atomic_exchange_n(flag, 0, __ATOMIC_RELAXED) != 0;
}

/* No call could return it without seeming to have failed itself. So with MPI_ERRORS_RETURN it
 * waits to be asked for, and any other handler gets it at the first chance. */
static void report_truncation(const smipc_api_call_t *call, bool is_last_chance)
{
    if ((is_last_chance || call->comm->error_handler != MPI_ERRORS_RETURN) &&
        take_truncation(call->state)) {
        smipc_warn("stream-truncated", call->state->core->rank);
        smipc_api_raise(call, MPI_ERR_TRUNCATE);
    }
}

static int find_state(smipc_api_call_t *call)
{
    int is_set = 0;

    if (!smipc_api_has_plugin(call->name)) {
        return smipc_api_raise(call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    if (call->comm == NULL || call->comm == MPI_COMM_NULL) {
        return smipc_api_raise(call, MPI_ERR_COMM);
    }
    if (keyval == MPI_KEYVAL_INVALID ||
        PMPI_Comm_get_attr(call->comm, keyval, (void *)&call->state, &is_set) != MPI_SUCCESS ||
        !is_set) {
        return smipc_api_refuse(call, MPI_ERR_COMM,
                                "the communicator has no CUDA stream. Make one that has with "
                                "MPIX_Stream_comm_create");
    }
    return MPI_SUCCESS;
}

int smipc_api_begin(smipc_api_call_t *call)
{
    const int error = call->state == NULL ? find_state(call) : MPI_SUCCESS;

    if (error != MPI_SUCCESS) {
        return error;
    }

    MPIX_Stream stream = call->state->stream;

    report_truncation(call, false);
    if (has_failed(call->state)) {
        return smipc_api_raise_status(call, SMIPC_PEER_FAILED);
    }
    if (!smipc_user_stream_is_capturing(&stream->core->gpu, &call->is_captured)) {
        return smipc_api_raise_status(call, SMIPC_GPU_FAILED);
    }
    if (stream->requests != 0 && stream->were_captured != call->is_captured) {
        return smipc_api_refuse(call, MPI_ERR_REQUEST,
                                "a request spans the start or the end of a graph capture. Enqueue "
                                "its wait on the same side");
    }
    stream->were_captured = call->is_captured;
    return MPI_SUCCESS;
}

int MPIX_Stream_comm_get_error(MPI_Comm comm, int *error)
{
    smipc_api_call_t call = {.name = __func__, .comm = comm};
    const int result = error != NULL ? find_state(&call) : smipc_api_raise(&call, MPI_ERR_ARG);

    if (result != MPI_SUCCESS || error == NULL) {
        return result;
    }
    *error = has_failed(call.state)        ? MPI_ERR_OTHER
             : take_truncation(call.state) ? MPI_ERR_TRUNCATE
                                           : MPI_SUCCESS;
    if (*error == MPI_ERR_OTHER) {
        report_failure(call.state);
    }
    return MPI_SUCCESS;
}

int MPIX_Info_set_hex(MPI_Info info, const char *key, const void *value, int value_size)
{
    const smipc_api_call_t call = {.name = __func__};
    char text[MPI_MAX_INFO_VAL] = "";

    if (value == NULL || value_size <= 0 || (size_t)value_size > (sizeof(text) - 1) / 2) {
        return smipc_api_raise(&call, MPI_ERR_INFO_VALUE);
    }
    for (size_t i = 0; i < (size_t)value_size; i++) {
        snprintf(&text[2 * i], sizeof("ff"), "%02x", ((const unsigned char *)value)[i]);
    }
    return PMPI_Info_set(info, key, text);
}

/* Empty if the key is not set. */
static void read_info(MPI_Info info, const char *key, char text[MPI_MAX_INFO_VAL + 1])
{
    int is_set = 0;

    if (info == MPI_INFO_NULL ||
        PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, text, &is_set) != MPI_SUCCESS || !is_set) {
        text[0] = '\0';
    }
}

static bool decode_handle(const char *text, void **handle)
{
    unsigned char bytes[sizeof(*handle)];

    if (strlen(text) != 2 * sizeof(bytes) ||
        strspn(text, "0123456789abcdefABCDEF") != 2 * sizeof(bytes)) {
        return false;
    }
    for (size_t i = 0; i < sizeof(bytes); i++) {
        bytes[i] = (unsigned char)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    }
    memcpy((void *)handle, bytes, sizeof(bytes));
    return true;
}

static int open_cuda_stream(const smipc_api_call_t *call, MPI_Info info, smipc_stream_t **core)
{
    char text[MPI_MAX_INFO_VAL + 1];
    void *handle = NULL;

    read_info(info, "type", text);
    if (text[0] == '\0') {
        return MPI_SUCCESS;
    }
    if (strcmp(text, "cudaStream_t") != 0) {
        return smipc_api_refuse(call, MPI_ERR_INFO_VALUE, "the only \"type\" is \"cudaStream_t\"");
    }
    read_info(info, "value", text);
    if (!decode_handle(text, &handle)) {
        return smipc_api_refuse(call, MPI_ERR_INFO_VALUE,
                                "\"value\" must be a cudaStream_t, set by MPIX_Info_set_hex");
    }
    if (!smipc_supports_cuda()) {
        return smipc_api_refuse(call, MPI_ERR_UNSUPPORTED_OPERATION,
                                "smipc was built without CUDA, or finds no driver");
    }
    *core = smipc_stream_wrap(handle);
    return *core != NULL ? MPI_SUCCESS : smipc_api_raise_status(call, SMIPC_GPU_FAILED);
}

int MPIX_Stream_create(MPI_Info info, MPIX_Stream *stream)
{
    const smipc_api_call_t call = {.name = __func__};
    smipc_stream_t *core = NULL;

    if (!smipc_api_has_plugin(call.name)) {
        return smipc_api_raise(&call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    if (stream == NULL) {
        return smipc_api_raise(&call, MPI_ERR_ARG);
    }

    const int error = open_cuda_stream(&call, info, &core);

    if (error == MPI_SUCCESS) {
        *stream = smipc_allocate(sizeof(**stream));
        **stream = (struct smipc_mpix_stream){.core = core, .references = 1};
    }
    return error;
}

static void release_stream(MPIX_Stream stream)
{
    lock();

    const bool is_last = --stream->references == 0;

    unlock();
    if (is_last && stream->core != NULL) {
        SMIPC_LOCKED(smipc_stream_release(stream->core));
    }
    if (is_last) {
        free(stream);
    }
}

int MPIX_Stream_free(MPIX_Stream *stream)
{
    const smipc_api_call_t call = {.name = __func__};

    if (!smipc_api_has_plugin(call.name)) {
        return smipc_api_raise(&call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    if (stream == NULL || *stream == MPIX_STREAM_NULL) {
        return smipc_api_raise(&call, MPI_ERR_ARG);
    }
    release_stream(*stream);
    *stream = MPIX_STREAM_NULL;
    return MPI_SUCCESS;
}

static bool is_fatal(const void *handler_address)
{
    MPI_Errhandler handler = *(const volatile MPI_Errhandler *)handler_address;

#ifdef MPI_ERRORS_ABORT
    if (handler == MPI_ERRORS_ABORT) {
        return true;
    }
#endif
    return handler == MPI_ERRORS_ARE_FATAL;
}

/* The program may change its handler at any time, so the watchdog is given its address. */
static void show_handler(const smipc_api_comm_t *state, const MPI_Errhandler *handler)
{
    smipc_watchdog_set_handler(&state->core->watched,
                               (smipc_error_handler_t){is_fatal, (const void *)handler});
}

/* After the communicator has been drained. */
static void close_state(smipc_api_comm_t *state, const char *name)
{
    const smipc_api_call_t call = {.name = name, .comm = state->comm, .state = state};

    lock();
    ucs_list_del(&state->link);
    unlock();
    report_truncation(&call, true);
    if (has_failed(state)) {
        smipc_api_raise_status(&call, SMIPC_PEER_FAILED);
    }
    if (smipc_stream_comm_close(state->core)) {
        smipc_held_types_release(&state->types);
        smipc_require(PMPI_Comm_free(&state->inner) == MPI_SUCCESS, "MPI_Comm_free");
        release_stream(state->stream);
        free(state);
    }
}

/* Requests outlive their communicator. Their wait cannot block to close it, so MPI_Finalize does.
 * A failure that no call has reported yet is returned, which leaves the communicator as it is. */
static int on_comm_free(MPI_Comm comm, int key, void *value, void *unused)
{
    smipc_api_comm_t *state = value;

    (void)key;
    (void)unused;
    if (state->requests == 0) {
        smipc_stream_comm_drain(state->core);
    }
    if (!is_finalizing && has_failed(state) && report_failure(state)) {
        return MPI_ERR_OTHER;
    }
    state->last_handler = comm->error_handler;
    show_handler(state, &state->last_handler);
    if (state->requests == 0) {
        close_state(state, "MPI_Comm_free");
    } else {
        state->comm = MPI_COMM_NULL;
    }
    return MPI_SUCCESS;
}

/* MPI_Finalize starts with this, while everything still works. */
static int on_finalize(MPI_Comm self, int key, void *value, void *unused)
{
    int error = MPI_SUCCESS;
    int own = keyval;

    (void)self;
    (void)value;
    (void)unused;
    is_finalizing = true;
    while (error == MPI_SUCCESS && smipc_list_has_items(&states)) {
        smipc_api_comm_t *state = ucs_list_head(&states, smipc_api_comm_t, link);

        if (state->comm != MPI_COMM_NULL) {
            error = PMPI_Comm_delete_attr(state->comm, own);
        } else {
            smipc_stream_comm_drain(state->core);
            close_state(state, "MPI_Finalize");
        }
    }
    is_finalizing = false;
    keyval = MPI_KEYVAL_INVALID;
    error = error != MPI_SUCCESS ? error : PMPI_Comm_free_keyval(&own);
    return error != MPI_SUCCESS ? error : PMPI_Comm_free_keyval(&key);
}

static void attach(const smipc_api_comm_t *wanted)
{
    smipc_api_comm_t *state = memcpy(smipc_allocate(sizeof(*state)), wanted, sizeof(*state));
    int own = MPI_KEYVAL_INVALID;
    int last = MPI_KEYVAL_INVALID;

    lock();
    if (keyval == MPI_KEYVAL_INVALID) {
        smipc_require(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_comm_free, &own, NULL) ==
                              MPI_SUCCESS &&
                          PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &last,
                                                  NULL) == MPI_SUCCESS &&
                          PMPI_Comm_set_attr(MPI_COMM_SELF, last, NULL) == MPI_SUCCESS,
                      "MPI_Comm_create_keyval");
        keyval = own;
        smipc_patch_abort();
    }
    state->stream->references++;
    ucs_list_add_tail(&states, &state->link);
    unlock();
    show_handler(state, &state->comm->error_handler);
    smipc_require(PMPI_Comm_set_attr(state->comm, keyval, state) == MPI_SUCCESS,
                  "MPI_Comm_set_attr");
}

/* What each rank tells each other in the second round. */
typedef struct verdict {
    bool reaches;
    bool has_failed;
} verdict_t;

/* Returns whether all ranks have succeeded. Errors on `inner` are fatal. */
static bool connect_ports(smipc_api_comm_t *state, smipc_stream_t *stream)
{
    const size_t size = (size_t)ompi_comm_size(state->inner);
    const int rank = ompi_comm_rank(state->inner);
    smipc_stream_offer_t *offers = smipc_allocate_zeroed(size * sizeof(*offers));
    verdict_t *verdicts = smipc_allocate(size * sizeof(*verdicts));
    bool *reaches = smipc_allocate_zeroed(size * sizeof(*reaches));

    if (stream != NULL) {
        state->core = SMIPC_LOCKED(smipc_ports_offer(
            stream, (smipc_comm_t *)state->inner->c_pml_comm, rank, &offers[rank]));
    }
    PMPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, offers, sizeof(*offers), MPI_BYTE, state->inner);

    bool is_ready = stream == NULL || (state->core != NULL &&
                                       SMIPC_LOCKED(smipc_ports_map(state->core, offers, reaches)));

    for (size_t i = 0; i < size; i++) {
        verdicts[i] = (verdict_t){reaches[i], !is_ready};
    }
    PMPI_Alltoall(MPI_IN_PLACE, 0, MPI_BYTE, verdicts, sizeof(*verdicts), MPI_BYTE, state->inner);
    for (size_t i = 0; i < size; i++) {
        reaches[i] = verdicts[i].reaches;
        is_ready &= !verdicts[i].has_failed;
    }
    if (is_ready && state->core != NULL) {
        SMIPC_LOCKED(smipc_ports_settle(state->core, reaches));
    } else if (state->core != NULL) {
        smipc_stream_comm_close(state->core);
        state->core = NULL;
    }
    free(reaches);
    free(verdicts);
    free(offers);
    return is_ready;
}

int MPIX_Stream_comm_create(MPI_Comm comm, MPIX_Stream stream, MPI_Comm *newcomm)
{
    const smipc_api_call_t call = {.name = __func__, .comm = comm};
    smipc_api_comm_t state = {.stream = stream};

    if (!smipc_api_has_plugin(call.name)) {
        return smipc_api_raise(&call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    if (comm == NULL || comm == MPI_COMM_NULL || newcomm == NULL) {
        return smipc_api_raise(&call, newcomm == NULL ? MPI_ERR_ARG : MPI_ERR_COMM);
    }
    if (OMPI_COMM_IS_INTER(comm)) {
        return smipc_api_refuse(&call, MPI_ERR_COMM,
                                "it takes no intercommunicator. Use MPI_Intercomm_merge first");
    }
    *newcomm = MPI_COMM_NULL;

    /* Unlike a duplicate, a split copies none of the program's attributes. */
    int error = PMPI_Comm_split(comm, 0, 0, &state.inner);

    if (error != MPI_SUCCESS) {
        return error;
    }
    PMPI_Comm_set_errhandler(state.inner, MPI_ERRORS_ARE_FATAL);
    error = connect_ports(&state, stream != MPIX_STREAM_NULL ? stream->core : NULL)
                ? PMPI_Comm_dup(comm, &state.comm)
                : smipc_api_refuse(&call, MPI_ERR_OTHER,
                                   "a rank could not set up its GPU's part, and has said why");
    if (error == MPI_SUCCESS) {
        *newcomm = state.comm;
    }
    if (error == MPI_SUCCESS && state.core != NULL) {
        attach(&state);
        return MPI_SUCCESS;
    }
    if (state.core != NULL) {
        smipc_stream_comm_close(state.core);
    }
    PMPI_Comm_free(&state.inner);
    return error;
}
