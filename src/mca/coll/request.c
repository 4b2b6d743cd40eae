/*
 * Stagings as non-blocking and persistent requests. They are polled from Open MPI's progress loop,
 * because a completion callback cannot safely be added to a request that another thread may be
 * completing.
 */
#include "config.h"

#include "mca/coll/staging.h"

#include <pthread.h>

#include "opal/runtime/opal_progress.h"

static pthread_mutex_t active_lock = PTHREAD_MUTEX_INITIALIZER;
static struct smipc_staging *active;

static void release(struct smipc_staging *staging)
{
    if (MPI_REQUEST_NULL != staging->operation) {
        ompi_request_free(&staging->operation);
    }
    OMPI_REQUEST_FINI(&staging->request.super)
    OBJ_DESTRUCT(&staging->request);
    smipc_staging_destroy(staging);
}

/* Returns true once the operation and the copies after it are over. */
static bool advance(struct smipc_staging *staging)
{
    ompi_status_public_t *status = &staging->request.super.req_status;
    if (SMIPC_STAGING_OPERATING == staging->state) {
        if (!REQUEST_COMPLETE(staging->operation)) {
            return false;
        }
        smipc_staging_note(staging, smipc_wait(&staging->operation, status));
        smipc_staging_post(staging, SMIPC_AFTER);
        staging->state = SMIPC_STAGING_COPYING;
    }
    if (!smipc_staging_has_copied(staging, SMIPC_AFTER)) {
        return false;
    }
    status->MPI_ERROR = smipc_staging_finish(staging, SMIPC_AFTER);
    staging->state = SMIPC_STAGING_IDLE;
    return true;
}

static int progress(void)
{
    /* This also turns away calls from the progress loop that the PML may run beneath us. */
    if (0 != pthread_mutex_trylock(&active_lock)) {
        return 0;
    }
    int completed = 0;
    for (struct smipc_staging **link = &active; NULL != *link;) {
        struct smipc_staging *staging = *link;
        if (!advance(staging)) {
            link = &staging->next_active;
            continue;
        }
        *link = staging->next_active;
        ompi_request_complete(&staging->request.super, true);
        if (staging->abandoned) {
            release(staging);
        }
        completed++;
    }
    if (NULL == active) {
        opal_progress_unregister(progress);
    }
    pthread_mutex_unlock(&active_lock);
    return completed;
}

static void activate(struct smipc_staging *staging, enum smipc_staging_state state)
{
    staging->request.super.req_state = OMPI_REQUEST_ACTIVE;
    staging->request.super.req_complete = REQUEST_PENDING;
    staging->request.super.req_status = ompi_status_empty;

    pthread_mutex_lock(&active_lock);
    if (NULL == active) {
        opal_progress_register(progress);
    }
    staging->state = state;
    staging->next_active = active;
    active = staging;
    pthread_mutex_unlock(&active_lock);
}

/* MPI_Startall drops what this returns, so a failure is reported when the request completes. */
static int start(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++) {
        struct smipc_staging *staging = (struct smipc_staging *)requests[i];
        const int error = smipc_staging_copy(staging, SMIPC_BEFORE);
        if (OMPI_REQUEST_NOOP != staging->operation->req_type) {
            if (MPI_SUCCESS != error) {
                smipc_staging_abandon_job();
            }
            staging->error = staging->operation->req_start(1, &staging->operation);
        }
        activate(staging,
                 MPI_SUCCESS == staging->error ? SMIPC_STAGING_OPERATING : SMIPC_STAGING_COPYING);
    }
    return OMPI_SUCCESS;
}

static int free_request(ompi_request_t **request)
{
    struct smipc_staging *staging = (struct smipc_staging *)*request;
    *request = MPI_REQUEST_NULL;

    pthread_mutex_lock(&active_lock);
    const bool idle = SMIPC_STAGING_IDLE == staging->state;
    staging->abandoned = !idle;
    pthread_mutex_unlock(&active_lock);
    if (idle) {
        release(staging);
    }
    return OMPI_SUCCESS;
}

ompi_request_t *smipc_staging_to_request(struct smipc_staging *staging, ompi_request_t *operation,
                                         ompi_request_type_t type, ompi_mpi_object_t owner)
{
    ompi_request_t *request = &staging->request.super;
    OBJ_CONSTRUCT(&staging->request, ompi_coll_base_nbc_request_t);
    OMPI_REQUEST_INIT(request, operation->req_persistent)
    request->req_type = type;
    request->req_mpi_object = owner;
    request->req_status = ompi_status_empty;
    request->req_start = start;
    request->req_free = free_request;
    staging->operation = operation;
    if (!request->req_persistent) {
        activate(staging, SMIPC_STAGING_OPERATING);
    }
    return request;
}
