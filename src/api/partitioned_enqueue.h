/* Partitioned requests on the GPU, and in the enqueued starts and waits. Each call raises its
 * error. */
#ifndef SMIPC_API_PARTITIONED_ENQUEUE_H
#define SMIPC_API_PARTITIONED_ENQUEUE_H

#include "api/stream_call.h"
#include "part/request.h"

int smipc_api_admit_kernels(const smipc_api_call_t *call, smipc_part_t *part,
                            MPIX_Prequest *prequest);
/* If the call's communicator has a CUDA stream. To load them later could wait for that stream. */
int smipc_api_load_round_kernels(smipc_api_call_t *call);

/* These two enqueue what concerns the partitioned requests, and give the others to `rest`. */
int smipc_api_start_mixed(const char *name, int count, const MPI_Request *handles,
                          int (*rest)(const char *name, int count, const MPI_Request *handles));
int smipc_api_wait_mixed(const char *name, int count, MPI_Request *handles, MPI_Status *statuses,
                         int (*rest)(const char *name, int count, MPI_Request *handles,
                                     MPI_Status *statuses));

#endif
