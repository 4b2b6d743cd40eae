/* MPI_Sendrecv_replace on GPU memory: sends a packed host copy and receives in place. */
#include "config.h"

#include "preload/handler.h"

struct outgoing {
    struct smipc_staging *staging; /* NULL after an error, which has been raised */
    struct smipc_mpi_buffer copy;
};

static bool needs_staging(const void *buffer, int count, MPI_Datatype type, MPI_Comm comm)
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

int smipc_handle_Sendrecv_replace(__typeof__(PMPI_Sendrecv_replace) *real, void *buffer, int count,
                                  MPI_Datatype type, int destination, int send_tag, int source,
                                  int receive_tag, MPI_Comm comm, MPI_Status *result)
{
    if (!needs_staging(buffer, count, type, comm)) {
        return real(buffer, count, type, destination, send_tag, source, receive_tag, comm, result);
    }
    const struct outgoing out = copy_outgoing(smipc_user_buffer(buffer, count, type), comm);
    return smipc_staging_conclude(
        out.staging, PMPI_Sendrecv(out.copy.address, count, out.copy.type, destination, send_tag,
                                   buffer, count, type, source, receive_tag, comm, result));
}

#if SMIPC_HAVE_ISENDRECV
int smipc_handle_Isendrecv_replace(__typeof__(PMPI_Isendrecv_replace) *real, void *buffer,
                                   int count, MPI_Datatype type, int destination, int send_tag,
                                   int source, int receive_tag, MPI_Comm comm, MPI_Request *result)
{
    if (!needs_staging(buffer, count, type, comm)) {
        return real(buffer, count, type, destination, send_tag, source, receive_tag, comm, result);
    }
    const struct outgoing out = copy_outgoing(smipc_user_buffer(buffer, count, type), comm);
    const int error = PMPI_Isendrecv(out.copy.address, count, out.copy.type, destination, send_tag,
                                     buffer, count, type, source, receive_tag, comm, result);
    if (MPI_SUCCESS != error) {
        return smipc_staging_conclude(out.staging, error);
    }
    *result = smipc_staging_to_request(out.staging, *result, OMPI_REQUEST_PML,
                                       (ompi_mpi_object_t){.comm = comm});
    return MPI_SUCCESS;
}
#endif
