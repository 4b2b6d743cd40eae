/* MPI_Sendrecv_replace on GPU memory: sends a packed host copy and receives in place. */
#include "config.h"

#include "preload/handler.h"

struct outgoing {
    struct smipc_staging *staging; /* NULL after an error, which has been raised */
    struct smipc_mpi_buffer copy;
};

static bool needs_staging(const void *buffer, MPI_Count count, MPI_Datatype type, MPI_Comm comm)
{
    return !ompi_comm_invalid(comm) && smipc_user_data_is_on_device(buffer, count, type);
}

static struct outgoing copy_outgoing(struct smipc_mpi_buffer data, MPI_Comm comm)
{
    struct outgoing out = {smipc_staging_create(comm), data};
    if (NULL == out.staging) {
        smipc_staging_abandon_job();
    }
    out.copy.address = smipc_staging_allocate(out.staging, smipc_mpi_buffer_size(data));
    out.copy.type = smipc_staging_packed_type(out.staging, data.type, 0);
    smipc_staging_add_copy(out.staging, SMIPC_BEFORE, out.copy, data);
    if (MPI_SUCCESS != smipc_staging_copy(out.staging, SMIPC_BEFORE)) {
        smipc_staging_abandon_job();
    }
    return out;
}

#define DEFINE_HANDLER(name, parameters, arguments, exchange, conclusion)                          \
    SMIPC_HANDLER(name, parameters)                                                                \
    {                                                                                              \
        if (!needs_staging(buffer, count, type, comm)) {                                           \
            return real arguments;                                                                 \
        }                                                                                          \
        const struct outgoing out = copy_outgoing(smipc_user_buffer(buffer, count, type), comm);   \
        const int error =                                                                          \
            SMIPC_WIDEST(exchange)(out.copy.address, count, out.copy.type, destination, send_tag,  \
                                   buffer, count, type, source, receive_tag, comm, result);        \
        return conclusion;                                                                         \
    }

#define DEFINE_BLOCKING(name, parameters, arguments)                                               \
    DEFINE_HANDLER(name, parameters, arguments, PMPI_Sendrecv,                                     \
                   smipc_staging_conclude(out.staging, error))
#define DEFINE_NONBLOCKING(name, parameters, arguments)                                            \
    DEFINE_HANDLER(name, parameters, arguments, PMPI_Isendrecv,                                    \
                   conclude_on_completion(out.staging, error, comm, result))

/* Unused where Open MPI has no MPI_Isendrecv_replace. */
__attribute__((unused)) static int conclude_on_completion(struct smipc_staging *staging, int error,
                                                          MPI_Comm comm, MPI_Request *request)
{
    if (MPI_SUCCESS != error) {
        return smipc_staging_conclude(staging, error);
    }
    *request = smipc_staging_to_request(staging, *request, OMPI_REQUEST_PML,
                                        (ompi_mpi_object_t){.comm = comm});
    return MPI_SUCCESS;
}

SMIPC_IN_EACH_WIDTH(SMIPC_BLOCKING_REPLACE_CALLS, DEFINE_BLOCKING)
SMIPC_IN_EACH_WIDTH(SMIPC_NONBLOCKING_REPLACE_CALLS, DEFINE_NONBLOCKING)
