/* smipc's additions to Open MPI, for C, C++ and CUDA. Compile with Open MPI's wrapper and the
 * flags of `pkg-config --cflags --libs smipc`, or with mpicc_abi and those of smipc-abi. */
#ifndef SMIPC_H
#define SMIPC_H

#include "smipc_abi.h"

#include <mpi.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#elif !defined(SMIPC_STANDARD_ABI)
#error "smipc.h needs the mpi.h of Open MPI. Compile with Open MPI's mpicc or mpicxx."
#endif

#include "smipc_partitioned.h"
#include "smipc_stream.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The handles behind the two names below. Each is the same from MPI_Init to MPI_Finalize. Outside
 * that time, or under another PML, they print the reason and return MPI_DATATYPE_NULL. */
MPI_Datatype smipc_float16_type(void);
MPI_Datatype smipc_bfloat16_type(void);

/* Returns the name of the rank's counter with this index, from 0, and sets its value. NULL behind
 * the last, or where the two above fail. See docs/counters.md. */
const char *smipc_read_counter(int index, unsigned long long *value);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* IEEE binary16 and bfloat16, as predefined datatypes. MPI_SUM, MPI_PROD, MPI_MIN and MPI_MAX work
 * in float and round once. Open MPI 5 may have the first itself. */
#ifndef MPIX_C_FLOAT16
#define MPIX_C_FLOAT16 (smipc_float16_type())
#endif
#define MPIX_BFLOAT16 (smipc_bfloat16_type())

#endif
