/* What differs between Open MPI's series in errors, packing and MPI-IO. See compat.h. */
#ifndef SMIPC_MCA_COMPAT_MPI_H
#define SMIPC_MCA_COMPAT_MPI_H

#include <mpi.h>

#if OMPI_MAJOR_VERSION >= 5
#define SMIPC_INVOKE_WITHOUT_HANDLE(error, call) OMPI_ERRHANDLER_NOHANDLE_INVOKE(error, call)
#else
#define SMIPC_INVOKE_WITHOUT_HANDLE(error, call) OMPI_ERRHANDLER_INVOKE(MPI_COMM_WORLD, error, call)
#endif

/* The libraries that have only the MPI functions: for Open MPI's own ABI, and for the standard. */
#if OMPI_MAJOR_VERSION >= 6
#define SMIPC_OWN_BINDINGS SMIPC_LIBMPI_SONAME
#define SMIPC_STANDARD_BINDINGS "libmpi_abi.so.1"
#else
#define SMIPC_OWN_BINDINGS NULL
#define SMIPC_STANDARD_BINDINGS NULL
#endif

/* Whether MPI_Pack and MPI_Unpack copy contiguous data without the convertor. */
#define SMIPC_PACK_HAS_SHORTCUT (OMPI_MAJOR_VERSION >= 6)
/* Whether MPI_Unpack returns MPI_SUCCESS although its convertor has failed. */
#define SMIPC_UNPACK_DROPS_ERRORS (OMPI_MAJOR_VERSION == 5)
/* Whether the convertor copies MPI_REAL16 by assigning a long double. */
#define SMIPC_CONVERTOR_ASSIGNS_NUMBERS (OMPI_MAJOR_VERSION == 5)

/* The member of a file's unions that holds its io component and module, and a module's counts. */
#if OMPI_MAJOR_VERSION >= 6
#define SMIPC_IO_VERSION v3_0_0
typedef size_t smipc_io_count_t;
#else
#define SMIPC_IO_VERSION v2_0_0
typedef int smipc_io_count_t;
#endif

#endif
