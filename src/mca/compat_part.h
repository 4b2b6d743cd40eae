/* What differs between Open MPI's series in partitioned requests. See compat.h. */
#ifndef SMIPC_MCA_COMPAT_PART_H
#define SMIPC_MCA_COMPAT_PART_H

#include <mpi.h>

#define SMIPC_MPI_HAS_PARTITIONS (OMPI_MAJOR_VERSION >= 5)

/* The type of request that MPI_Start and MPI_Pready accept. */
#if SMIPC_MPI_HAS_PARTITIONS
#define SMIPC_REQUEST_PARTITIONED OMPI_REQUEST_PART
#else
#define SMIPC_REQUEST_PARTITIONED OMPI_REQUEST_PML
#endif

#endif
