/* Operations of the component beneath, with host memory standing in for GPU buffers. */
#include "config.h"

#include "mca/osc/osc.h"

/* An operation that has not been completed. It lies in its staging's memory. */
typedef struct pending {
    ucs_list_link_t link;
    struct smipc_staging *staging;
    uint64_t serial;
    int target;
} pending_t;

#define BUFFER(role)                                                                               \
    call->buffers[role].address, (int)call->buffers[role].count, call->buffers[role].type
#define OPERAND BUFFER(SMIPC_RMA_OPERAND)
#define RESULT BUFFER(SMIPC_RMA_RESULT)
#define TARGET call->target, call->displacement, (int)call->count, call->type
#define WITH_OR_WITHOUT_REQUEST(name, ...)                                                         \
    (call->request != NULL ? beneath->osc_r##name(__VA_ARGS__, window->win, call->request)         \
                           : beneath->osc_##name(__VA_ARGS__, window->win))

static int pass_on(const smipc_osc_window_t *window, const smipc_osc_call_t *call)
{
    const ompi_osc_base_module_t *beneath = &window->functions;
    const void *operand = call->buffers[SMIPC_RMA_OPERAND].address;
    void *result = call->buffers[SMIPC_RMA_RESULT].address;

    switch (call->verb) {
    case SMIPC_OSC_PUT:
        return WITH_OR_WITHOUT_REQUEST(put, OPERAND, TARGET);
    case SMIPC_OSC_GET:
        return WITH_OR_WITHOUT_REQUEST(get, RESULT, TARGET);
    case SMIPC_OSC_ACCUMULATE:
        return WITH_OR_WITHOUT_REQUEST(accumulate, OPERAND, TARGET, call->op);
    case SMIPC_OSC_GET_ACCUMULATE:
        return WITH_OR_WITHOUT_REQUEST(get_accumulate, OPERAND, RESULT, TARGET, call->op);
    case SMIPC_OSC_FETCH_AND_OP:
        return beneath->osc_fetch_and_op(operand, result, call->type, call->target,
                                         call->displacement, call->op, window->win);
    case SMIPC_OSC_COMPARE_AND_SWAP:
        break;
    }
    return beneath->osc_compare_and_swap(operand, call->buffers[SMIPC_RMA_COMPARAND].address,
                                         result, call->type, call->target, call->displacement,
                                         window->win);
}

static void keep(smipc_osc_window_t *window, pending_t *pending)
{
    pthread_mutex_lock(&window->lock);
    pending->serial = ++window->last_staging;
    ucs_list_add_tail(&window->stagings, &pending->link);
    window->staging_count++;
    pthread_mutex_unlock(&window->lock);
}

/* Adjacent elements where the type has one kind of them. They take less memory than its layout, and
 * osc/rdma does not accumulate right from every derived type. */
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
static int stage(smipc_osc_window_t *window, const smipc_osc_call_t *call, unsigned roles)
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
        error = pass_on(window, &staged);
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

/* Not every component checks this. */
static bool is_in_range(const smipc_osc_offer_t *offer, const smipc_osc_call_t *call)
{
    int64_t lowest = 0;
    int64_t highest = 0;
    int64_t offset = 0;

    return call->count == 0 || call->type->super.size == 0 ||
           (smipc_osc_span(call, &lowest, &highest) &&
            !__builtin_mul_overflow(call->displacement, (int64_t)offer->unit, &offset) &&
            !__builtin_add_overflow(lowest, offset, &lowest) &&
            !__builtin_add_overflow(highest, offset, &highest) && lowest >= 0 &&
            (uint64_t)highest <= offer->size);
}

int smipc_osc_call_beneath(smipc_osc_window_t *window, const smipc_osc_call_t *call)
{
    unsigned roles = 0;

    if (window->offers != NULL && !is_in_range(&window->offers[call->target], call)) {
        return MPI_ERR_RMA_RANGE;
    }
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        roles |= (unsigned)smipc_mpi_buffer_is_on_device(call->buffers[role]) << role;
    }
    return roles != 0 ? stage(window, call, roles) : pass_on(window, call);
}

uint64_t smipc_osc_last_staging(smipc_osc_window_t *window)
{
    if (window->staging_count == 0) {
        return 0;
    }
    pthread_mutex_lock(&window->lock);

    const uint64_t last = window->last_staging;

    pthread_mutex_unlock(&window->lock);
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
    pthread_mutex_lock(&window->lock);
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

        first_error = first_error == MPI_SUCCESS ? error : first_error;
        window->staging_count--;
    }
    pthread_mutex_unlock(&window->lock);
    ucs_list_for_each_safe(pending, next, &ended, link)
    {
        smipc_staging_destroy(pending->staging);
    }
    return first_error;
}
