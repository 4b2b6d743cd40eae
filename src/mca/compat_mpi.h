/* What differs between Open MPI's series in raising errors and in MPI-IO. See compat.h. */
#ifndef SMIPC_MCA_COMPAT_MPI_H
#define SMIPC_MCA_COMPAT_MPI_H

#include <mpi.h>

#if OMPI_MAJOR_VERSION >= 5
#define SMIPC_INVOKE_WITHOUT_HANDLE(error, call) OMPI_ERRHANDLER_NOHANDLE_INVOKE(error, call)
#else
#define SMIPC_INVOKE_WITHOUT_HANDLE(error, call) OMPI_ERRHANDLER_INVOKE(MPI_COMM_WORLD, error, call)
#endif

/* The member of a file's unions that holds its io component and module, and a module's counts. */
#if OMPI_MAJOR_VERSION >= 6
#define SMIPC_IO_VERSION v3_0_0
typedef size_t smipc_io_count_t;
#else
#define SMIPC_IO_VERSION v2_0_0
typedef int smipc_io_count_t;
#endif

#endif
