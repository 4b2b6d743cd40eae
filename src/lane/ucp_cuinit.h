/* From 1.17 on, UCX's CUDA module calls cuInit as it is loaded. The driver then reads
 * CUDA_VISIBLE_DEVICES for good, which a program may mean to set after MPI_Init. */
#ifndef SMIPC_LANE_UCP_CUINIT_H
#define SMIPC_LANE_UCP_CUINIT_H

#include <stdbool.h>
#include <ucs/type/status.h>

/* Is the driver loaded, and still waiting for its first cuInit? */
bool smipc_ucp_cuda_is_dormant(void);

/* Loads UCX's transports, and says whether that has kept a cuInit of theirs from the driver. UCP
 * contexts then have no CUDA support until someone else has called it. */
ucs_status_t smipc_ucp_load_transports_without_cuinit(bool *has_withheld);

#endif
