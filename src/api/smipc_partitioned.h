/* Partitioned messages: the calls of MPI 4 where Open MPI lacks them, and the host's side of the
 * calls in smipc_device.h. See docs/partitioned.md. */
#ifndef SMIPC_PARTITIONED_H
#define SMIPC_PARTITIONED_H

#include "smipc_abi.h"
#include "smipc_prequest.h"

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
int MPI_Psend_init(const void *buf, int partitions, MPI_Count count, MPI_Datatype datatype,
                   int dest, int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request);
int MPI_Precv_init(void *buf, int partitions, MPI_Count count, MPI_Datatype datatype, int source,
                   int tag, MPI_Comm comm, MPI_Info info, MPI_Request *request);
int MPI_Pready(int partition, MPI_Request request);
int MPI_Pready_range(int partition_low, int partition_high, MPI_Request request);
int MPI_Pready_list(int length, const int array_of_partitions[], MPI_Request request);
int MPI_Parrived(MPI_Request request, int partition, int *flag);
#endif

/* Makes the handle that kernels take, by value. It waits until the other end has made its request
 * and is in an MPI call, so make all requests first. `info` is ignored. */
int MPIX_Prequest_create(MPI_Request request, MPI_Info info, MPIX_Prequest *prequest);
/* Before MPI_Request_free, and after the last kernel. It raises a failure that no call has yet. */
int MPIX_Prequest_free(MPIX_Prequest *prequest);
/* Sets `error` to the code of the request's failure, or to MPI_SUCCESS. It waits for nothing. */
int MPIX_Prequest_get_error(MPIX_Prequest prequest, int *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
