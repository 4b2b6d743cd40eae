/* The choice of path for a described call. */
#include "config.h"

#include "mca/coll/coll.h"

static struct smipc_staging *create_staging(const struct smipc_coll_call *call)
{
    struct smipc_staging *staging = smipc_staging_create(call->module->comm);
    if (NULL == staging) {
        smipc_staging_abandon_job();
    }
    return staging;
}

/* MPI_Reduce_local has nobody waiting, and can return its error. */
static bool may_proceed(const struct smipc_coll_call *call, int error)
{
    if (MPI_SUCCESS != error && SMIPC_COLL_REDUCE_LOCAL != call->kind) {
        smipc_staging_abandon_job();
    }
    return MPI_SUCCESS == error;
}

static int run_blocking(struct smipc_coll_call *call)
{
    const bool is_on_device = smipc_coll_needs_rewrite(call);
    int error = MPI_SUCCESS;
    if (smipc_coll_try_direct(call, is_on_device, &error)) {
        return error;
    }
    if (smipc_coll_is_exchange(call)) {
        return smipc_coll_exchange(call);
    }
    if (!is_on_device) {
        return smipc_coll_run_beneath(call, NULL);
    }

    struct smipc_staging *staging = create_staging(call);
    const bool communicates = smipc_coll_rewrite(call, staging);
    error = smipc_staging_copy(staging, SMIPC_BEFORE);
    if (communicates && may_proceed(call, error)) {
        error = smipc_coll_run_beneath(call, NULL);
    }
    return smipc_staging_conclude(staging, error);
}

int smipc_coll_run_blocking(struct smipc_coll_call *call)
{
    smipc_wait_begin();
    return smipc_wait_end(run_blocking(call));
}

static int start_operation(struct smipc_coll_call *call, struct smipc_staging *staging,
                           ompi_request_t **operation)
{
    const bool communicates = smipc_coll_rewrite(call, staging);
    const bool persistent = SMIPC_COLL_PERSISTENT == call->form;
    const int error = persistent ? staging->error : smipc_staging_copy(staging, SMIPC_BEFORE);
    if (communicates && may_proceed(call, error)) {
        return smipc_coll_run_beneath(call, operation);
    }
    if (MPI_SUCCESS != error) {
        return error;
    }
    *operation = &ompi_request_empty;
    return persistent ? ompi_request_persistent_noop_create(operation) : MPI_SUCCESS;
}

int smipc_coll_run_request(struct smipc_coll_call *call, ompi_request_t **request)
{
    if (!smipc_coll_needs_rewrite(call)) {
        return smipc_coll_run_beneath(call, request);
    }

    ompi_communicator_t *comm = call->module->comm;
    struct smipc_staging *staging = create_staging(call);
    ompi_request_t *operation = NULL;
    const int error = start_operation(call, staging, &operation);
    if (MPI_SUCCESS != error) {
        return smipc_staging_conclude(staging, error);
    }
    *request = smipc_staging_to_request(staging, operation, OMPI_REQUEST_COLL,
                                        (ompi_mpi_object_t){.comm = comm});
    return MPI_SUCCESS;
}
