#include "config.h"

#include "api/stream_comm.h"

#include "api/plugin.h"
#include "api/stream_connect.h"
#include "mca/patches/abort.h"
#include "mca/services.h"

#include "ompi/communicator/communicator.h"
#include "ompi/errhandler/errhandler.h"

#include <stdatomic.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* for the next two */
static UCS_LIST_HEAD(states);
static _Atomic int keyval = MPI_KEYVAL_INVALID;
static bool is_finalizing;
/* The communicator whose duplicate is to get other streams, and so must not inherit any. */
static _Thread_local MPI_Comm being_retied;

static void lock(void)
{
    smipc_require(pthread_mutex_lock(&mutex) == 0, "pthread_mutex_lock");
}

static void unlock(void)
{
    smipc_require(pthread_mutex_unlock(&mutex) == 0, "pthread_mutex_unlock");
}

static bool has_failed(const smipc_api_comm_t *state)
{
    return state->core != NULL &&
           smipc_watch_failure(state->stream->core->watch) != SMIPC_FAILURE_NONE;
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
    if (state->core != NULL) {
        smipc_watchdog_set_handler(&state->core->watched,
                                   (smipc_error_handler_t){is_fatal, (const void *)handler});
    }
}

int smipc_api_find_state(smipc_api_call_t *call)
{
    smipc_api_comm_t *state = NULL;
    int is_set = 0;

    if (!smipc_api_has_plugin(call->name)) {
        return smipc_api_raise(call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    if (call->comm == NULL || call->comm == MPI_COMM_NULL) {
        return smipc_api_raise(call, MPI_ERR_COMM);
    }

    const bool is_found =
        keyval != MPI_KEYVAL_INVALID &&
        PMPI_Comm_get_attr(call->comm, keyval, (void *)&state, &is_set) == MPI_SUCCESS && is_set;

    call->state = is_found ? state : NULL;
    return MPI_SUCCESS;
}

int smipc_api_find_cuda_stream(smipc_api_call_t *call)
{
    const int error = smipc_api_find_state(call);

    if (error != MPI_SUCCESS) {
        return error;
    }
    if (call->state == NULL || call->state->core == NULL) {
        (void)smipc_api_refuse(call, MPI_ERR_COMM,
                               "the communicator has no CUDA stream. Make one that has with "
                               "MPIX_Stream_comm_create");
        return MPI_ERR_COMM;
    }
    /* Open MPI does not tell an attribute which communicator it has been copied to. */
    if (call->state->comm == MPI_COMM_NULL) {
        call->state->comm = call->comm;
        show_handler(call->state, &call->comm->error_handler);
    }
    return MPI_SUCCESS;
}

/* Ranks without streams send their messages there, for as long as any request is left. */
static void show_comm(smipc_api_comm_t *state, MPI_Comm comm)
{
    if (state->core->has_ordinary_ranks) {
        OBJ_RETAIN(comm);
        state->retained = comm;
    }
    SMIPC_LOCKED(state->core->program_comm = (smipc_comm_t *)comm->c_pml_comm);
}

int smipc_api_begin(smipc_api_call_t *call)
{
    const int error = call->state == NULL ? smipc_api_find_cuda_stream(call) : MPI_SUCCESS;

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
    if (call->state->core->program_comm == NULL && !call->state->is_freed) {
        show_comm(call->state, call->comm);
    }
    return MPI_SUCCESS;
}

int MPIX_Stream_comm_get_error(MPI_Comm comm, int *error)
{
    smipc_api_call_t call = {.name = __func__, .comm = comm};
    const int result =
        error != NULL ? smipc_api_find_cuda_stream(&call) : smipc_api_raise(&call, MPI_ERR_ARG);

    if (result != MPI_SUCCESS || error == NULL) {
        return result;
    }
    SMIPC_LOCKED(smipc_stream_tidy(call.state->stream->core));
    *error = has_failed(call.state)        ? MPI_ERR_OTHER
             : take_truncation(call.state) ? MPI_ERR_TRUNCATE
                                           : MPI_SUCCESS;
    if (*error == MPI_ERR_OTHER) {
        report_failure(call.state);
    }
    return MPI_SUCCESS;
}

int MPIX_Comm_get_stream(MPI_Comm comm, int idx, MPIX_Stream *stream)
{
    smipc_api_call_t call = {.name = __func__, .comm = comm};
    const int error = smipc_api_find_state(&call);

    if (error != MPI_SUCCESS || stream == NULL) {
        return error != MPI_SUCCESS ? error : smipc_api_raise(&call, MPI_ERR_ARG);
    }
    *stream = call.state != NULL && idx >= 0 && idx < call.state->set.count
                  ? call.state->set.streams[idx]
                  : MPIX_STREAM_NULL;
    return MPI_SUCCESS;
}

static void drain(const smipc_api_comm_t *state)
{
    if (state->core != NULL) {
        smipc_stream_comm_drain(state->core);
    }
}

/* A message that is stuck keeps all of it in use. */
static void release_parts(smipc_api_comm_t *state)
{
    if (state->core != NULL) {
        const bool is_quiet = smipc_stream_comm_close(state->core);

        state->core = NULL;
        if (!is_quiet) {
            return;
        }
        smipc_held_types_release(&state->types);
        if (state->retained != NULL) {
            OBJ_RELEASE(state->retained);
        }
        smipc_require(PMPI_Comm_free(&state->inner) == MPI_SUCCESS, "MPI_Comm_free");
    }
    smipc_stream_set_close(&state->set);
}

/* After the communicator has been drained. */
static void close_state(smipc_api_comm_t *state, const char *name)
{
    const smipc_api_call_t call = {.name = name, .comm = state->comm, .state = state};

    lock();
    ucs_list_del(&state->link);
    unlock();
    if (state->core != NULL) {
        report_truncation(&call, true);
    }
    if (has_failed(state)) {
        smipc_api_raise_status(&call, SMIPC_PEER_FAILED);
    }
    release_parts(state);
    state->is_open = false;
}

static void free_if_unused(smipc_api_comm_t *state)
{
    if (!state->is_open && state->is_freed && state->persistent_requests == 0) {
        free(state);
    }
}

static bool is_held_open(const smipc_api_comm_t *state)
{
    return state->requests != 0 || state->persistent_requests != 0;
}

void smipc_api_comm_add_persistent(smipc_api_comm_t *state)
{
    state->persistent_requests++;
}

void smipc_api_comm_drop_persistent(smipc_api_comm_t *state)
{
    state->persistent_requests--;
    if (state->is_open && state->is_freed && !is_held_open(state)) {
        drain(state);
        close_state(state, "MPI_Request_free");
    }
    free_if_unused(state);
}

/* Requests outlive their communicator. Their wait cannot block to close it, so MPI_Finalize does.
 * A failure that no call has reported yet is returned, which leaves the communicator as it is. */
static int on_comm_free(MPI_Comm comm, int key, void *value, void *unused)
{
    smipc_api_comm_t *state = value;

    (void)key;
    (void)unused;
    if (state->requests == 0) {
        drain(state);
    }
    if (!is_finalizing && has_failed(state) && report_failure(state)) {
        return MPI_ERR_OTHER;
    }
    if (state->core != NULL && state->retained == NULL) {
        SMIPC_LOCKED(state->core->program_comm = NULL);
    }
    state->last_handler = comm->error_handler;
    show_handler(state, &state->last_handler);
    if (state->is_open && !is_held_open(state)) {
        state->comm = comm;
        close_state(state, "MPI_Comm_free");
    }
    state->comm = MPI_COMM_NULL;
    state->is_freed = true;
    free_if_unused(state);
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
            drain(state);
            close_state(state, "MPI_Finalize");
            free_if_unused(state);
        }
    }
    is_finalizing = false;
    keyval = MPI_KEYVAL_INVALID;
    error = error != MPI_SUCCESS ? error : PMPI_Comm_free_keyval(&own);
    return error != MPI_SUCCESS ? error : PMPI_Comm_free_keyval(&key);
}

/* What a new communicator is tied to. */
typedef struct ties {
    int count;
    const MPIX_Stream *streams;
    bool is_multiplexed;
    bool has_cuda_ranks;
} ties_t;

/* Makes the state for a duplicate of the call's communicator. */
static int open_state(const smipc_api_call_t *call, ties_t ties, smipc_api_comm_t **opened)
{
    smipc_api_comm_t *state = smipc_allocate(sizeof(*state));

    *state = (smipc_api_comm_t){.comm = MPI_COMM_NULL,
                                .last_handler = MPI_ERRORS_RETURN,
                                .has_cuda_ranks = ties.has_cuda_ranks,
                                .is_open = true,
                                .stream = ties.is_multiplexed ? MPIX_STREAM_NULL : ties.streams[0]};

    int error = smipc_stream_set_open(&state->set, call->comm, ties.count, ties.streams,
                                      ties.is_multiplexed);

    if (error == MPI_SUCCESS && ties.has_cuda_ranks) {
        error = smipc_api_connect(call, state->stream, &state->inner, &state->core);
    }
    if (error != MPI_SUCCESS) {
        release_parts(state);
        free(state);
        return error;
    }
    show_handler(state, &state->last_handler);
    lock();
    ucs_list_add_tail(&states, &state->link);
    unlock();
    *opened = state;
    return MPI_SUCCESS;
}

/* A duplicate's messages must not match the original's, so it needs ports and channels of its own.
 * This is the only point at which all its ranks are sure to take part, even in MPI_Comm_idup. */
static int on_comm_dup(MPI_Comm comm, int key, void *unused, void *value, void *copy,
                       int *is_copied)
{
    const smipc_api_call_t call = {.name = "MPI_Comm_dup", .comm = comm};
    const smipc_api_comm_t *old = value;
    const ties_t ties = {old->set.count, old->set.streams, old->set.counts != NULL,
                         old->has_cuda_ranks};

    (void)key;
    (void)unused;
    *is_copied = 0;
    if (comm == being_retied || !old->is_open) {
        return MPI_SUCCESS;
    }

    const int error = open_state(&call, ties, copy);

    *is_copied = error == MPI_SUCCESS;
    return error;
}

static void create_keyvals(void)
{
    int own = MPI_KEYVAL_INVALID;
    int last = MPI_KEYVAL_INVALID;

    lock();
    if (keyval == MPI_KEYVAL_INVALID) {
        smipc_require(
            PMPI_Comm_create_keyval(on_comm_dup, on_comm_free, &own, NULL) == MPI_SUCCESS &&
                PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &last, NULL) ==
                    MPI_SUCCESS &&
                PMPI_Comm_set_attr(MPI_COMM_SELF, last, NULL) == MPI_SUCCESS,
            "MPI_Comm_create_keyval");
        keyval = own;
        smipc_patch_abort();
    }
    unlock();
}

static int check_creation(const smipc_api_call_t *call, const MPI_Comm *newcomm)
{
    if (!smipc_api_has_plugin(call->name)) {
        return smipc_api_raise(call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    if (call->comm == NULL || call->comm == MPI_COMM_NULL || newcomm == NULL) {
        return smipc_api_raise(call, newcomm == NULL ? MPI_ERR_ARG : MPI_ERR_COMM);
    }
    if (OMPI_COMM_IS_INTER(call->comm)) {
        return smipc_api_refuse(call, MPI_ERR_COMM,
                                "it takes no intercommunicator. Use MPI_Intercomm_merge first");
    }
    return MPI_SUCCESS;
}

static int create(const smipc_api_call_t *call, ties_t ties, MPI_Comm *newcomm)
{
    smipc_api_comm_t *state = NULL;

    *newcomm = MPI_COMM_NULL;
    create_keyvals();

    int error = open_state(call, ties, &state);

    if (error != MPI_SUCCESS) {
        return error;
    }
    being_retied = call->comm;
    error = PMPI_Comm_dup(call->comm, newcomm);
    being_retied = NULL;
    if (error != MPI_SUCCESS) {
        close_state(state, call->name);
        free(state);
        return error;
    }
    state->comm = *newcomm;
    show_handler(state, &state->comm->error_handler);
    smipc_require(PMPI_Comm_set_attr(state->comm, keyval, state) == MPI_SUCCESS,
                  "MPI_Comm_set_attr");
    return MPI_SUCCESS;
}

int MPIX_Stream_comm_create(MPI_Comm comm, MPIX_Stream stream, MPI_Comm *newcomm)
{
    const smipc_api_call_t call = {.name = __func__, .comm = comm};
    int has_cuda = stream != MPIX_STREAM_NULL && stream->core != NULL;
    int error = check_creation(&call, newcomm);

    if (error == MPI_SUCCESS) {
        error = PMPI_Allreduce(MPI_IN_PLACE, &has_cuda, 1, MPI_INT, MPI_LOR, comm);
    }
    return error != MPI_SUCCESS
               ? error
               : create(&call, (ties_t){1, &stream, false, has_cuda != 0}, newcomm);
}

int MPIX_Stream_comm_create_multiplex(MPI_Comm comm, int count, MPIX_Stream array_of_streams[],
                                      MPI_Comm *newcomm)
{
    const smipc_api_call_t call = {.name = __func__, .comm = comm};
    MPIX_Stream none = MPIX_STREAM_NULL;
    const int error = check_creation(&call, newcomm);

    if (error != MPI_SUCCESS) {
        return error;
    }
    if (count < 0 || (count > 0 && array_of_streams == NULL)) {
        return smipc_api_raise(&call, count < 0 ? MPI_ERR_COUNT : MPI_ERR_ARG);
    }
    /* As in MPICH, a rank without streams still has the index 0. */
    return create(&call,
                  count != 0 ? (ties_t){count, array_of_streams, true, false}
                             : (ties_t){1, &none, true, false},
                  newcomm);
}
