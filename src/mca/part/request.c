#include "config.h"

#include "mca/part/request.h"

#include "mca/coll/polled.h"
#include "mca/compat_part.h"
#include "mca/services.h"
#include "part/rounds.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "opal/runtime/opal_progress.h"

typedef struct request {
    struct smipc_polled polled;
    struct smipc_polled closing; /* from the program's free until its messages have ended */
    smipc_partitioned_call_t call;
    smipc_part_t *core;
} request_t;

int smipc_partitioned_error_code(smipc_part_failure_t failure)
{
    switch (failure) {
    case SMIPC_PART_FINE:
        return MPI_SUCCESS;
    case SMIPC_PART_WRONG_CALL:
        return MPI_ERR_REQUEST;
    case SMIPC_PART_WRONG_PARTITION:
        return MPI_ERR_ARG;
    case SMIPC_PART_WRONG_SIZE:
        return MPI_ERR_TRUNCATE;
    case SMIPC_PART_BAD_BUFFER:
        return MPI_ERR_BUFFER;
    case SMIPC_PART_GPU_FAILED:
        return smipc_services.error_code(SMIPC_GPU_FAILED);
    case SMIPC_PART_PEER_FAILED:
        break;
    }
    return smipc_services.error_code(SMIPC_PEER_FAILED);
}

/* The buffer for a missing neighbour may lie anywhere. */
static smipc_buffer_t describe(const smipc_partitioned_call_t *call)
{
    smipc_buffer_t buffer = {0};

    if (call->rank != MPI_PROC_NULL) {
        smipc_services.describe(&buffer, call->address, (size_t)(call->partitions * call->count),
                                call->type);
    }
    return buffer;
}

static void start(struct smipc_polled *polled)
{
    const request_t *request = (const request_t *)polled;
    const smipc_buffer_t buffer = describe(&request->call);

    SMIPC_LOCKED(smipc_round_start(request->core, &buffer));
}

static bool advance(struct smipc_polled *polled, ompi_status_public_t *status)
{
    const request_t *request = (const request_t *)polled;
    const smipc_partitioned_call_t *call = &request->call;

    if (!SMIPC_LOCKED(smipc_round_try_to_end(request->core))) {
        return false;
    }
    status->MPI_SOURCE = call->is_send ? ompi_comm_rank(call->comm) : call->rank;
    status->MPI_TAG = call->rank != MPI_PROC_NULL ? call->tag : MPI_ANY_TAG;
    status->MPI_ERROR = smipc_partitioned_error_code(SMIPC_LOCKED(request->core->failure));
    status->_ucount = status->MPI_ERROR == MPI_SUCCESS ? request->core->plan.buffer.length : 0;
    return true;
}

static request_t *request_of_closing(struct smipc_polled *closing)
{
    return ucs_container_of(closing, request_t, closing);
}

static bool advance_closing(struct smipc_polled *closing, ompi_status_public_t *status)
{
    (void)status;
    return SMIPC_LOCKED(smipc_part_release(request_of_closing(closing)->core));
}

static void destroy(struct smipc_polled *closing)
{
    request_t *request = request_of_closing(closing);

    OMPI_DATATYPE_RELEASE(request->call.type);
    OBJ_RELEASE(request->call.comm);
    free(request);
}

static void begin_closing(struct smipc_polled *polled)
{
    static const struct smipc_polled_kind kind = {.advance = advance_closing, .destroy = destroy};
    request_t *request = (request_t *)polled;

    smipc_partitions_close(request->core);

    ompi_request_t *closing = smipc_polled_init(&request->closing, &kind, false, OMPI_REQUEST_GEN,
                                                (ompi_mpi_object_t){.comm = request->call.comm});

    ompi_request_free(&closing);
}

static int check(const smipc_partitioned_call_t *call)
{
    int64_t bytes = 0;

    if (call->type == NULL || call->type == MPI_DATATYPE_NULL ||
        !ompi_datatype_is_committed(call->type)) {
        return MPI_ERR_TYPE;
    }
    if (call->partitions < 1) {
        return MPI_ERR_ARG;
    }
    if (call->count < 0 || __builtin_mul_overflow(call->partitions, call->count, &bytes) ||
        __builtin_mul_overflow(bytes, call->type->super.size, &bytes)) {
        return MPI_ERR_COUNT;
    }
    if (call->rank != MPI_PROC_NULL && ompi_comm_peer_invalid(call->comm, call->rank)) {
        return MPI_ERR_RANK;
    }
    if (call->tag < 0) {
        return MPI_ERR_TAG;
    }
    return call->rank != MPI_PROC_NULL &&
                   (call->address == MPI_IN_PLACE ||
                    (call->address == NULL && bytes != 0 && call->type->super.true_lb == 0))
               ? MPI_ERR_BUFFER
               : MPI_SUCCESS;
}

int smipc_partitioned_init(const smipc_partitioned_call_t *call, MPI_Request *handle)
{
    static const struct smipc_polled_kind kind = {start, advance, begin_closing};
    const int error = handle != NULL ? check(call) : MPI_ERR_REQUEST;

    if (error != MPI_SUCCESS) {
        return error;
    }

    request_t *request = smipc_allocate(sizeof(*request));

    request->call = *call;
    OBJ_RETAIN(call->comm);
    OMPI_DATATYPE_RETAIN(call->type);
    *handle = smipc_polled_init(&request->polled, &kind, true, SMIPC_REQUEST_PARTITIONED,
                                (ompi_mpi_object_t){.comm = call->comm});

    const smipc_part_plan_t plan = {
        .owner = *handle,
        .comm = call->rank != MPI_PROC_NULL ? (smipc_comm_t *)call->comm->c_pml_comm : NULL,
        .rank = call->rank,
        .own_rank = ompi_comm_rank(call->comm),
        .tag = call->tag,
        .is_send = call->is_send,
        .partitions = (size_t)call->partitions,
        .buffer = describe(call),
    };

    request->core = SMIPC_LOCKED(smipc_part_create(&plan));
    return MPI_SUCCESS;
}

/* A round that has failed may be over before all its partitions are ready. */
static int make_ready(smipc_part_t *part, int64_t low, int64_t high)
{
    if (part == NULL || !part->plan.is_send) {
        return MPI_ERR_REQUEST;
    }
    if (low < 0 || high < low || (size_t)high >= part->plan.partitions) {
        return MPI_ERR_ARG;
    }
    if (part->failure != SMIPC_PART_FINE) {
        return MPI_SUCCESS;
    }
    return part->is_active &&
                   smipc_round_make_ready(part, (smipc_part_range_t){(size_t)low, (size_t)high + 1})
               ? MPI_SUCCESS
               : MPI_ERR_REQUEST;
}

int smipc_partitioned_ready(MPI_Request handle, int64_t low, int64_t high)
{
    return SMIPC_LOCKED(make_ready(smipc_part_find(handle), low, high));
}

static int look(smipc_part_t *part, int64_t partition, int *flag)
{
    if (part == NULL || part->plan.is_send) {
        return MPI_ERR_REQUEST;
    }
    if (flag == NULL || partition < 0 || (size_t)partition >= part->plan.partitions) {
        return MPI_ERR_ARG;
    }
    *flag = smipc_round_has_arrived(part, (size_t)partition);
    return part->failure == SMIPC_PART_FINE ? MPI_SUCCESS : MPI_ERR_OTHER;
}

int smipc_partitioned_arrived(MPI_Request handle, int64_t partition, int *flag)
{
    if (handle == MPI_REQUEST_NULL && flag != NULL) {
        *flag = 1;
        return MPI_SUCCESS;
    }

    const int error = SMIPC_LOCKED(look(smipc_part_find(handle), partition, flag));

    if (error != MPI_SUCCESS || *flag) {
        return error;
    }
    opal_progress();
    return SMIPC_LOCKED(look(smipc_part_find(handle), partition, flag));
}
