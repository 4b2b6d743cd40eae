/* The calls of smipc_partitioned.h. */
#include "config.h"

#include "api/smipc_partitioned.h"

#include "api/partitioned_enqueue.h"
#include "api/plugin.h"
#include "mca/compat_part.h"
#include "mca/part/request.h"

#include "ompi/communicator/communicator.h"

_Static_assert((int)SMIPC_DEVICE_SUCCESS == MPI_SUCCESS &&
                   (int)SMIPC_DEVICE_ERR_ARG == MPI_ERR_ARG &&
                   (int)SMIPC_DEVICE_ERR_REQUEST == MPI_ERR_REQUEST &&
                   (int)SMIPC_DEVICE_ERR_OTHER == MPI_ERR_OTHER,
               "kernels return these");

_Static_assert(sizeof(MPIX_Prequest) == 12 * sizeof(uint64_t), "the Python module knows its size");

/* Finds the request, and sets the call's communicator to its own. NULL after raising `error`. */
static smipc_part_t *find(smipc_api_call_t *call, MPI_Request request, int *error)
{
    const bool has_plugin = smipc_api_has_plugin(call->name);
    smipc_part_t *part = has_plugin ? SMIPC_LOCKED(smipc_part_find(request)) : NULL;

    if (part != NULL) {
        call->comm = request->req_mpi_object.comm;
    } else if (has_plugin) {
        *error = smipc_api_refuse(call, MPI_ERR_REQUEST,
                                  "it takes only partitioned requests of smipc's that have not "
                                  "been freed");
    } else {
        *error = smipc_api_raise(call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    return part;
}

int MPIX_Prequest_create(MPI_Request request, MPI_Info info, MPIX_Prequest *prequest)
{
    smipc_api_call_t call = {.name = __func__};
    int error = MPI_SUCCESS;

    (void)info;
    if (prequest != NULL && smipc_request_is_for_nobody(request)) {
        *prequest = (MPIX_Prequest){.request = (uintptr_t)request,
                                    .partitions = SMIPC_DEVICE_PARTITIONS,
                                    .is_send = SMIPC_EITHER_END};
        return MPI_SUCCESS;
    }

    smipc_part_t *part = find(&call, request, &error);

    if (part == NULL || prequest == NULL) {
        return part == NULL ? error : smipc_api_raise(&call, MPI_ERR_ARG);
    }
    error = smipc_api_admit_kernels(&call, part, prequest);
    return error != MPI_SUCCESS ? error : smipc_api_load_round_kernels(&call);
}

static int failure_of(smipc_part_t *part)
{
    return smipc_partitioned_error_code(SMIPC_LOCKED(smipc_part_failure(part)));
}

static MPI_Request request_of(const MPIX_Prequest *prequest)
{
    return prequest != NULL ? (MPI_Request)(uintptr_t)prequest->request : NULL;
}

int MPIX_Prequest_get_error(MPIX_Prequest prequest, int *error)
{
    smipc_api_call_t call = {.name = __func__};
    int result = MPI_SUCCESS;

    if (error != NULL && prequest.is_send == SMIPC_EITHER_END) {
        *error = MPI_SUCCESS;
        return MPI_SUCCESS;
    }

    smipc_part_t *part = find(&call, request_of(&prequest), &result);

    if (part == NULL || error == NULL) {
        return part == NULL ? result : smipc_api_raise(&call, MPI_ERR_ARG);
    }
    *error = failure_of(part);
    part->is_failure_known |= *error != MPI_SUCCESS;
    return MPI_SUCCESS;
}

/* What kernels use belongs to the request, since a stream may go on using it. */
int MPIX_Prequest_free(MPIX_Prequest *prequest)
{
    smipc_api_call_t call = {.name = __func__};
    int error = MPI_SUCCESS;

    if (prequest == NULL || prequest->request == 0) {
        return smipc_api_raise(&call, MPI_ERR_REQUEST);
    }

    /* MPI_Wait has freed the request if it has reported a failure. */
    smipc_part_t *part = smipc_api_has_plugin(call.name)
                             ? SMIPC_LOCKED(smipc_part_find(request_of(prequest)))
                             : NULL;

    if (part != NULL && !part->is_failure_known) {
        call.comm = request_of(prequest)->req_mpi_object.comm;
        error = failure_of(part);
    }
    *prequest = (MPIX_Prequest){0};
    return smipc_api_raise(&call, error);
}

#if !SMIPC_MPI_HAS_PARTITIONS

static int init(const char *name, const smipc_partitioned_call_t *given, MPI_Request *request)
{
    const smipc_api_call_t call = {.name = name, .comm = given->comm};

    if (!smipc_api_has_plugin(name)) {
        return smipc_api_raise(&call, MPI_ERR_UNSUPPORTED_OPERATION);
    }
    return smipc_api_raise(&call, ompi_comm_invalid(given->comm)
                                      ? MPI_ERR_COMM
                                      : smipc_partitioned_init(given, request));
}

int MPI_Psend_init(const void *buf, int partitions, MPI_Count count, MPI_Datatype datatype,
                   int dest, int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    (void)info;
    return init(
        __func__,
        &(smipc_partitioned_call_t){buf, partitions, count, datatype, dest, tag, comm, true},
        request);
}

int MPI_Precv_init(void *buf, int partitions, MPI_Count count, MPI_Datatype datatype, int source,
                   int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    (void)info;
    return init(
        __func__,
        &(smipc_partitioned_call_t){buf, partitions, count, datatype, source, tag, comm, false},
        request);
}

/* To the handler of the request's communicator. */
static int raise_for(const char *name, MPI_Request request, int error)
{
    smipc_api_call_t call = {.name = name};

    return error != MPI_SUCCESS && find(&call, request, &error) != NULL
               ? smipc_api_raise(&call, error)
               : error;
}

static int make_ready(const char *name, int low, int high, MPI_Request request)
{
    return raise_for(name, request,
                     smipc_api_has_plugin(name) ? smipc_partitioned_ready(request, low, high)
                                                : MPI_ERR_UNSUPPORTED_OPERATION);
}

int MPI_Pready(int partition, MPI_Request request)
{
    return make_ready(__func__, partition, partition, request);
}

int MPI_Pready_range(int partition_low, int partition_high, MPI_Request request)
{
    return make_ready(__func__, partition_low, partition_high, request);
}

int MPI_Pready_list(int length, const int array_of_partitions[], MPI_Request request)
{
    int error = MPI_SUCCESS;

    if (length < 0 || (length > 0 && array_of_partitions == NULL)) {
        return raise_for(__func__, request, MPI_ERR_ARG);
    }
    for (int i = 0; i < length && error == MPI_SUCCESS; i++) {
        error = make_ready(__func__, array_of_partitions[i], array_of_partitions[i], request);
    }
    return error;
}

int MPI_Parrived(MPI_Request request, int partition, int *flag)
{
    return raise_for(__func__, request,
                     smipc_api_has_plugin(__func__)
                         ? smipc_partitioned_arrived(request, partition, flag)
                         : MPI_ERR_UNSUPPORTED_OPERATION);
}

#endif
