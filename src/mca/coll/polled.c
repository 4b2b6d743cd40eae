#include "config.h"

#include "mca/coll/polled.h"

#include <pthread.h>

#include "opal/runtime/opal_progress.h"

/* Oldest first. */
struct list {
    struct smipc_polled *first;
    struct smipc_polled **end;
};

/* Polling may start other requests, so those wait in a list of their own. */
static pthread_mutex_t polling_lock = PTHREAD_MUTEX_INITIALIZER;
static struct smipc_polled *polling;
static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list arrivals = {.end = &arrivals.first};
static bool is_registered;

static void release(struct smipc_polled *polled)
{
    OMPI_REQUEST_FINI(&polled->request.super)
    OBJ_DESTRUCT(&polled->request);
    polled->kind->destroy(polled);
}

/* From the completion on, another thread may free the request or start it again. */
static void complete(struct smipc_polled *polled)
{
    opal_atomic_wmb(); /* some releases lack it in ompi_request_complete */
    ompi_request_complete(&polled->request.super, true);

    pthread_mutex_lock(&state_lock);
    const bool is_unused = 0 == --polled->activations && polled->is_abandoned;
    pthread_mutex_unlock(&state_lock);
    if (is_unused) {
        release(polled);
    }
}

static int progress(void);

static void take_arrivals(void)
{
    struct smipc_polled **end = &polling;
    while (NULL != *end) {
        end = &(*end)->next;
    }
    pthread_mutex_lock(&state_lock);
    *end = arrivals.first;
    arrivals = (struct list){.end = &arrivals.first};
    if (NULL == polling && is_registered) {
        is_registered = false;
        opal_progress_unregister(progress);
    }
    pthread_mutex_unlock(&state_lock);
}

static int progress(void)
{
    /* This also turns away calls from the progress loop that the PML may run beneath us. */
    if (0 != pthread_mutex_trylock(&polling_lock)) {
        return 0;
    }
    take_arrivals();

    int completed = 0;
    for (struct smipc_polled **link = &polling; NULL != *link;) {
        struct smipc_polled *polled = *link;
        if (polled->kind->advance(polled, &polled->request.super.req_status)) {
            *link = polled->next;
            complete(polled);
            completed++;
        } else {
            link = &polled->next;
        }
    }
    pthread_mutex_unlock(&polling_lock);
    return completed;
}

static void activate(struct smipc_polled *polled)
{
    ompi_request_t *request = &polled->request.super;
    request->req_state = OMPI_REQUEST_ACTIVE;
    request->req_complete = REQUEST_PENDING;
    request->req_status = ompi_status_empty;
    if (polled->kind->advance(polled, &request->req_status)) {
        ompi_request_complete(request, true);
        return;
    }

    pthread_mutex_lock(&state_lock);
    if (!is_registered) {
        is_registered = true;
        opal_progress_register(progress);
    }
    polled->activations++;
    polled->next = NULL;
    *arrivals.end = polled;
    arrivals.end = &polled->next;
    pthread_mutex_unlock(&state_lock);
}

/* MPI_Startall drops what this returns, so a failure is reported when the request completes. */
static int start(size_t count, ompi_request_t **requests)
{
    for (size_t i = 0; i < count; i++) {
        struct smipc_polled *polled = (struct smipc_polled *)requests[i];
        polled->kind->start(polled);
        activate(polled);
    }
    return OMPI_SUCCESS;
}

static int free_request(ompi_request_t **request)
{
    struct smipc_polled *polled = (struct smipc_polled *)*request;
    *request = MPI_REQUEST_NULL;

    pthread_mutex_lock(&state_lock);
    const bool is_active = 0 != polled->activations;
    polled->is_abandoned = is_active;
    pthread_mutex_unlock(&state_lock);
    if (!is_active) {
        release(polled);
    }
    return OMPI_SUCCESS;
}

ompi_request_t *smipc_polled_init(struct smipc_polled *polled, const struct smipc_polled_kind *kind,
                                  bool is_persistent, ompi_request_type_t type,
                                  ompi_mpi_object_t owner)
{
    ompi_request_t *request = &polled->request.super;
    *polled = (struct smipc_polled){.kind = kind};
    OBJ_CONSTRUCT(&polled->request, ompi_coll_base_nbc_request_t);
    OMPI_REQUEST_INIT(request, is_persistent)
    request->req_type = type;
    request->req_mpi_object = owner;
    request->req_status = ompi_status_empty;
    request->req_start = start;
    request->req_free = free_request;
    if (!is_persistent) {
        activate(polled);
    }
    return request;
}
