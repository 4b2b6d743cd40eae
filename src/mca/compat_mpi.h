/* What differs between Open MPI's series in the calls of mpi.h. The preloaded library includes
 * this, so it needs no internal header. See compat.h. */
#ifndef SMIPC_MCA_COMPAT_MPI_H
#define SMIPC_MCA_COMPAT_MPI_H

#include <mpi.h>

#if OMPI_MAJOR_VERSION >= 5
#define SMIPC_WITH_ISENDRECV(...) __VA_ARGS__
#define SMIPC_INVOKE_WITHOUT_HANDLE(error, call) OMPI_ERRHANDLER_NOHANDLE_INVOKE(error, call)
#else
#define SMIPC_WITH_ISENDRECV(...)
#define SMIPC_INVOKE_WITHOUT_HANDLE(error, call) OMPI_ERRHANDLER_INVOKE(MPI_COMM_WORLD, error, call)
#endif

#if OMPI_MAJOR_VERSION >= 6
/* MPI 4's calls that end in _c, and the form of a call that takes any count. */
#define SMIPC_WITH_LARGE_COUNTS(...) __VA_ARGS__
#define SMIPC_WIDEST(function) function##_c
/* MPI 4.1's buffers of a communicator or a session, for buffered sends. */
#define SMIPC_WITH_OWNED_BUFFERS(...) __VA_ARGS__
#else
#define SMIPC_WITH_LARGE_COUNTS(...)
#define SMIPC_WIDEST(function) function
#define SMIPC_WITH_OWNED_BUFFERS(...)
#endif

#endif
