/* The MPIX stream calls, found at run time: MPICH's own, or else smipc's. The program does not link
 * smipc's library, so that it loads nothing of smipc's under another transport. */
#ifndef SMIPC_BENCH_STREAM_CALLS_H
#define SMIPC_BENCH_STREAM_CALLS_H

#include <mpi.h>

#ifndef MPIX_STREAM_NULL
#include "api/smipc_stream.h"
#endif

#define SMIPC_STREAM_CALLS(X)                                                                      \
    X(MPIX_Allreduce_enqueue)                                                                      \
    X(MPIX_Info_set_hex)                                                                           \
    X(MPIX_Irecv_enqueue)                                                                          \
    X(MPIX_Isend_enqueue)                                                                          \
    X(MPIX_Recv_enqueue)                                                                           \
    X(MPIX_Send_enqueue)                                                                           \
    X(MPIX_Stream_comm_create)                                                                     \
    X(MPIX_Stream_create)                                                                          \
    X(MPIX_Stream_free)                                                                            \
    X(MPIX_Waitall_enqueue)

struct smipc_stream_calls {
#define SMIPC_STREAM_POINTER(name) __typeof__(name) *(name);
    SMIPC_STREAM_CALLS(SMIPC_STREAM_POINTER)
};

/* These end the job if one is missing. */
void *smipc_find_call(const char *name);
struct smipc_stream_calls smipc_stream_calls_find(void);

/* MPICH lacks MPIX_Alltoall_enqueue, so only a test that needs it looks for it. */
typedef __typeof__(MPI_Alltoall) smipc_alltoall_fn;
smipc_alltoall_fn *smipc_stream_calls_find_alltoall(void);

#endif
