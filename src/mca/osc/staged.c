/* Operations of the component beneath, with host memory standing in for GPU buffers. */
#include "config.h"

#include "mca/osc/repair.h"

/* An operation that has not been completed. It lies in its staging's memory. */
typedef struct pending {
    ucs_list_link_t link;
    struct smipc_staging *staging;
    uint64_t serial;
    int target;
} pending_t;

static void keep(smipc_osc_window_t *window, pending_t *pending)
{
    smipc_osc_lock(&window->lock);
    pending->serial = ++window->last_staging;
    ucs_list_add_tail(&window->stagings, &pending->link);
    window->staging_count++;
    smipc_osc_unlock(&window->lock);
}

/* Adjacent elements where the type has one kind of them. They take less memory than its layout. */
static struct smipc_mpi_buffer stand_in(struct smipc_staging *staging,
                                        struct smipc_mpi_buffer buffer)
{
    ompi_datatype_t *element = ompi_datatype_get_single_predefined_type_from_args(buffer.type);

    if (element != NULL && smipc_mpi_buffer_size(buffer) / element->super.size <= INT_MAX) {
        buffer.count = smipc_mpi_buffer_size(buffer) / element->super.size;
        buffer.type = element;
    }
    return smipc_staging_mirror(staging, buffer);
}

/* A flush must deliver a result even if nobody has waited for its request, and the request must do
 * so without a flush. So an operation with a request is finished here. */
int smipc_osc_stage(smipc_osc_window_t *window, const smipc_osc_call_t *call, unsigned roles)
{
    struct smipc_staging *staging = smipc_staging_create(window->comm);
    smipc_osc_call_t staged = *call;
    ompi_request_t *request = MPI_REQUEST_NULL;

    if (staging == NULL) {
        return MPI_ERR_NO_MEM;
    }
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        if ((roles >> role & 1) == 0) {
            continue;
        }
        staged.buffers[role] = stand_in(staging, call->buffers[role]);
        if (role == SMIPC_RMA_RESULT) {
            smipc_staging_add_copy(staging, SMIPC_AFTER, call->buffers[role], staged.buffers[role]);
        }
        /* A result with room to spare must get the rest back as it was. */
        if (role != SMIPC_RMA_RESULT ||
            smipc_mpi_buffer_size(call->buffers[role]) > call->count * call->type->super.size) {
            smipc_staging_add_copy(staging, SMIPC_BEFORE, staged.buffers[role],
                                   call->buffers[role]);
        }
    }

    pending_t *pending = smipc_staging_allocate(staging, sizeof(*pending));
    int error = smipc_staging_copy(staging, SMIPC_BEFORE);

    staged.request = call->request != NULL ? &request : NULL;
    if (error == MPI_SUCCESS) {
        error = smipc_osc_call_beneath(window, &staged);
    }
    if (error == MPI_SUCCESS && call->request == NULL) {
        *pending = (pending_t){.staging = staging, .target = call->target};
        keep(window, pending);
        return MPI_SUCCESS;
    }
    if (error == MPI_SUCCESS) {
        error = smipc_wait(&request, MPI_STATUS_IGNORE);
        *call->request = &ompi_request_empty;
    }
    return smipc_staging_conclude(staging, error);
}

uint64_t smipc_osc_last_staging(smipc_osc_window_t *window)
{
    if (window->staging_count == 0) {
        return 0;
    }
    smipc_osc_lock(&window->lock);

    const uint64_t last = window->last_staging;

    smipc_osc_unlock(&window->lock);
    return last;
}

/* The lock is kept during the copies, since another thread's flush may be counting on them. */
int smipc_osc_end_stagings(smipc_osc_window_t *window, int rank, uint64_t last)
{
    UCS_LIST_HEAD(ended);
    pending_t *pending = NULL;
    pending_t *next = NULL;
    int first_error = MPI_SUCCESS;

    if (last == 0) {
        return MPI_SUCCESS;
    }
    smipc_osc_lock(&window->lock);
    ucs_list_for_each_safe(pending, next, &window->stagings, link)
    {
        if (pending->serial <= last && (rank == SMIPC_ALL_RANKS || rank == pending->target)) {
            smipc_list_move_to_tail(&ended, &pending->link);
            smipc_staging_post(pending->staging, SMIPC_AFTER);
        }
    }
    ucs_list_for_each(pending, &ended, link)
    {
        const int error = smipc_staging_finish(pending->staging, SMIPC_AFTER);

        first_error = smipc_osc_first_error(first_error, error);
        window->staging_count--;
    }
    smipc_osc_unlock(&window->lock);
    ucs_list_for_each_safe(pending, next, &ended, link)
    {
        smipc_staging_destroy(pending->staging);
    }
    return first_error;
}
