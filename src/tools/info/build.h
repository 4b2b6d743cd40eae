/* What this installation was built with. */
#ifndef SMIPC_INFO_BUILD_H
#define SMIPC_INFO_BUILD_H

#include <mpi.h>
#include <ucp/api/ucp_version.h>

#define SMIPC_QUOTE(text) #text
#define SMIPC_DIGITS(macro) SMIPC_QUOTE(macro)

#define SMIPC_BUILT_OPEN_MPI                                                                       \
    SMIPC_DIGITS(OMPI_MAJOR_VERSION)                                                               \
    "." SMIPC_DIGITS(OMPI_MINOR_VERSION) "." SMIPC_DIGITS(OMPI_RELEASE_VERSION)
#define SMIPC_BUILT_UCX SMIPC_DIGITS(UCP_API_MAJOR) "." SMIPC_DIGITS(UCP_API_MINOR)

#if SMIPC_HAVE_CUDA
#include <cuda.h>
#define SMIPC_BUILT_CUDA CUDA_VERSION
#else
#define SMIPC_BUILT_CUDA 0
#endif

#endif
