#include "config.h"

#include "api/stream_call.h"

#include "mca/compat_mpi.h"
#include "mca/services.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/errhandler/errhandler.h"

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
