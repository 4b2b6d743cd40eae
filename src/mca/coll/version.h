/* What differs between Open MPI 4.1 and 5.0 for the collectives and the preloaded calls. */
#ifndef SMIPC_MCA_COLL_VERSION_H
#define SMIPC_MCA_COLL_VERSION_H

#include <mpi.h>

#if OMPI_MAJOR_VERSION >= 5
#define SMIPC_COLL_BASE_VERSION MCA_COLL_BASE_VERSION_2_4_0
#define SMIPC_HAVE_ISENDRECV 1
#define SMIPC_INVOKE_WITHOUT_HANDLE(error, call) OMPI_ERRHANDLER_NOHANDLE_INVOKE(error, call)
#else
#define SMIPC_COLL_BASE_VERSION MCA_COLL_BASE_VERSION_2_0_0
#define SMIPC_HAVE_ISENDRECV 0
#define SMIPC_INVOKE_WITHOUT_HANDLE(error, call) OMPI_ERRHANDLER_INVOKE(MPI_COMM_WORLD, error, call)
#endif

#endif
