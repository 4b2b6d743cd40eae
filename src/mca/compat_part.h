/* What differs between Open MPI's series in partitioned requests. See compat.h. */
#ifndef SMIPC_MCA_COMPAT_PART_H
#define SMIPC_MCA_COMPAT_PART_H

#include "ompi/request/request.h"

#include <mpi.h>

#define SMIPC_MPI_HAS_PARTITIONS (OMPI_MAJOR_VERSION >= 5)

/* The type of request that MPI_Start and MPI_Pready accept. */
#if SMIPC_MPI_HAS_PARTITIONS
#define SMIPC_REQUEST_PARTITIONED OMPI_REQUEST_PART
#else
#define SMIPC_REQUEST_PARTITIONED OMPI_REQUEST_PML
#endif

/* Open MPI 6 makes the request for MPI_PROC_NULL itself, and keeps none of the arguments. */
static inline bool smipc_request_is_for_nobody(MPI_Request request)
{
    return OMPI_MAJOR_VERSION >= 6 && NULL != request && OMPI_REQUEST_NOOP == request->req_type &&
           request->req_persistent;
}

#endif
