/* The PML's entry points. */
#include "config.h"

#include "mca/pml/pml_smipc.h"

#include "mca/patches/coll_preference.h"
#include "mca/patches/constructions.h"
#include "mca/pml/memory_kinds.h"
#include "mca/pml/names.h"

#include "ompi/message/message.h"
#include "opal/runtime/opal_progress.h"

typedef mca_pml_smipc_call_t call_t;

static int enable(bool is_enabled)
{
    (void)is_enabled;
    return OMPI_SUCCESS;
}

static int add_comm(ompi_communicator_t *comm)
{
    smipc_construction_end(comm);

    int result = mca_pml_smipc_names_learn(comm);

    if (result != OPAL_SUCCESS) {
        smipc_warn("launcher-failed", "look up another job", opal_strerror(result));
    } else {
        result = mca_pml_smipc_memory_kinds_report(comm);
    }
    if (result == OMPI_SUCCESS) {
        result = smipc_coll_preference_push(comm);
    }
    if (result != OMPI_SUCCESS) {
        return result;
    }

    const int size = ompi_group_size(comm->c_remote_group);
    smipc_long_id_t id;

    comm->c_pml_comm =
        (struct mca_pml_comm_t *)(smipc_has_long_id(comm, &id)
                                      ? smipc_comm_open_long(id, comm, size)
                                      : smipc_comm_open(smipc_context_of(comm), comm, size));
    return OMPI_SUCCESS;
}

static int del_comm(ompi_communicator_t *comm)
{
    if (comm->c_pml_comm != NULL) {
        smipc_comm_close(mca_pml_smipc_comm(comm));
        comm->c_pml_comm = NULL;
    }
    return OMPI_SUCCESS;
}

static int wait_and_free(ompi_request_t *request, ompi_status_public_t *status)
{
    const int error = ompi_request_wait(&request, status);

    if (request != MPI_REQUEST_NULL) {
        ompi_request_free(&request); /* Open MPI leaves a failed one to the caller */
    }
    return error;
}

static int isend_init(const void *address, size_t count, ompi_datatype_t *type, int rank, int tag,
                      mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                      ompi_request_t **request)
{
    *request = mca_pml_smipc_create_persistent(
        &(call_t){address, count, type, rank, tag, comm, mode, true});
    return OMPI_SUCCESS;
}

static int isend(const void *address, size_t count, ompi_datatype_t *type, int rank, int tag,
                 mca_pml_base_send_mode_t mode, ompi_communicator_t *comm, ompi_request_t **request)
{
    return mca_pml_smipc_post_send(&(call_t){address, count, type, rank, tag, comm, mode, true},
                                   request);
}

static int blocking_send(const void *address, size_t count, ompi_datatype_t *type, int rank,
                         int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
    ompi_request_t *request = NULL;
    const int result = isend(address, count, type, rank, tag, mode, comm, &request);

    return request == &ompi_request_empty ? result : wait_and_free(request, MPI_STATUS_IGNORE);
}

static int irecv_init(void *address, size_t count, ompi_datatype_t *type, int rank, int tag,
                      ompi_communicator_t *comm, ompi_request_t **request)
{
    *request =
        mca_pml_smipc_create_persistent(&(call_t){address, count, type, rank, tag, .comm = comm});
    return OMPI_SUCCESS;
}

static int irecv(void *address, size_t count, ompi_datatype_t *type, int rank, int tag,
                 ompi_communicator_t *comm, ompi_request_t **request)
{
    *request =
        mca_pml_smipc_post_receive(&(call_t){address, count, type, rank, tag, .comm = comm}, NULL);
    return OMPI_SUCCESS;
}

/* With one thread in MPI, nothing else needs an Open MPI request for it. */
static int receive_in_place(smipc_request_t *core, int rank, int tag, ompi_communicator_t *comm,
                            ompi_status_public_t *status)
{
    core->match.source = rank;
    core->match.tag = tag;
    smipc_receive_and_wait(core, mca_pml_smipc_comm(comm));
    if (status != MPI_STATUS_IGNORE) {
        status->MPI_SOURCE = core->match.source;
        status->MPI_TAG = core->match.tag;
        status->_ucount = core->received;
        status->_cancelled = 0;
    }
    return core->status == SMIPC_OK ? MPI_SUCCESS : mca_pml_smipc_error_code(core->status);
}

static int blocking_recv(void *address, size_t count, ompi_datatype_t *type, int rank, int tag,
                         ompi_communicator_t *comm, ompi_status_public_t *status)
{
    const call_t call = {address, count, type, rank, tag, .comm = comm};
    smipc_request_t core;

    mca_pml_smipc_describe(&core.buffer, address, count, type);
    return core.buffer.on_device || !smipc_caller_is_alone()
               ? wait_and_free(mca_pml_smipc_post_described(&call, &core.buffer), status)
               : receive_in_place(&core, rank, tag, comm, status);
}

static int imrecv(void *address, size_t count, ompi_datatype_t *type, ompi_message_t **message,
                  ompi_request_t **request)
{
    ompi_communicator_t *comm = (*message)->comm;

    *request = mca_pml_smipc_post_receive(&(call_t){address, count, type, .comm = comm},
                                          (*message)->req_ptr);
    ompi_message_return(*message);
    *message = MPI_MESSAGE_NULL;
    OBJ_RELEASE(comm);
    return OMPI_SUCCESS;
}

static int mrecv(void *address, size_t count, ompi_datatype_t *type, ompi_message_t **message,
                 ompi_status_public_t *status)
{
    ompi_request_t *request = NULL;

    imrecv(address, count, type, message, &request);
    return wait_and_free(request, status);
}

/* With `message`, takes what it finds. */
static bool find(int rank, int tag, ompi_communicator_t *comm, ompi_message_t **message,
                 ompi_status_public_t *status)
{
    smipc_probed_t probe = {.source = rank, .tag = tag};

    if (!SMIPC_LOCKED(smipc_p2p_probe(mca_pml_smipc_comm(comm), &probe, message != NULL))) {
        return false;
    }
    if (status != MPI_STATUS_IGNORE) {
        status->MPI_SOURCE = probe.source;
        status->MPI_TAG = probe.tag;
        status->_ucount = probe.length;
        status->_cancelled = 0;
    }
    if (message != NULL) {
        *message = ompi_message_alloc();
        if (*message == NULL) {
            smipc_fatal("out-of-memory", sizeof(**message));
        }
        (*message)->comm = comm;
        (*message)->req_ptr = probe.message;
        (*message)->peer = probe.source;
        (*message)->count = probe.length;
        OBJ_RETAIN(comm);
    }
    return true;
}

static int improbe(int rank, int tag, ompi_communicator_t *comm, int *matched,
                   ompi_message_t **message, ompi_status_public_t *status)
{
    *matched = find(rank, tag, comm, message, status);
    if (*matched == 0) {
        opal_progress();
        *matched = find(rank, tag, comm, message, status);
    }
    if (*matched == 0 && message != NULL) {
        *message = MPI_MESSAGE_NULL;
    }
    return OMPI_SUCCESS;
}

static int mprobe(int rank, int tag, ompi_communicator_t *comm, ompi_message_t **message,
                  ompi_status_public_t *status)
{
    smipc_wait_begin();
    while (!find(rank, tag, comm, message, status)) {
        opal_progress();
    }
    return smipc_wait_end(OMPI_SUCCESS);
}

static int iprobe(int rank, int tag, ompi_communicator_t *comm, int *matched,
                  ompi_status_public_t *status)
{
    return improbe(rank, tag, comm, matched, NULL, status);
}

static int probe(int rank, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
    return mprobe(rank, tag, comm, NULL, status);
}

static int dump(ompi_communicator_t *comm, int verbose)
{
    (void)comm;
    (void)verbose;
    return OMPI_ERR_NOT_SUPPORTED;
}

mca_pml_base_module_t mca_pml_smipc_module = {
    .pml_add_procs = mca_pml_smipc_add_procs,
    .pml_del_procs = mca_pml_smipc_del_procs,
    .pml_enable = enable,
    .pml_progress = smipc_progress,
    .pml_add_comm = add_comm,
    .pml_del_comm = del_comm,
    .pml_irecv_init = irecv_init,
    .pml_irecv = irecv,
    .pml_recv = blocking_recv,
    .pml_isend_init = isend_init,
    .pml_isend = isend,
    .pml_send = blocking_send,
    .pml_iprobe = iprobe,
    .pml_probe = probe,
    .pml_start = mca_pml_smipc_start_persistent,
    .pml_improbe = improbe,
    .pml_mprobe = mprobe,
    .pml_imrecv = imrecv,
    .pml_mrecv = mrecv,
    .pml_dump = dump,
    .pml_max_contextid = 1U << 24,
    .pml_max_tag = INT_MAX,
    .pml_flags = SMIPC_PML_FLAGS,
};
