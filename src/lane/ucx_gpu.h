/* Which UCP worker moves device memory.
 *
 * A worker that is made before CUDA has started has no CUDA transports. So the first rendezvous of
 * device memory makes a second worker, and offers its address to the peer, which answers in kind.
 * Their later device data goes between those two workers. Until then, device memory is staged. */
#ifndef SMIPC_LANE_UCX_GPU_H
#define SMIPC_LANE_UCX_GPU_H

#include "lane/ucx_connection.h"

/* The connections that have something for smipc_ucx_gpu_progress to do. */
extern ucs_list_link_t smipc_ucx_gpu_pending;

/* In MPI_Init, whether or not the lane is used. */
void smipc_ucx_gpu_register(void);
void smipc_ucx_gpu_start(const smipc_ucp_worker_info_t *first);
void smipc_ucx_gpu_stop(void);

/* Has UCX CUDA transports, or may it get some? */
bool smipc_ucx_gpu_is_possible(void);
/* Can UCX send a contiguous device buffer to the peer now, or with `rndv_data` fetch into it? */
bool smipc_ucx_gpu_can_move(smipc_ucx_connection_t *connection, const void *rndv_data,
                            const smipc_buffer_t *buffer);
/* Should UCX itself read the data of an eager send from the device, for being the only one? */
bool smipc_ucx_gpu_takes_lone(smipc_ucx_connection_t *connection, const smipc_payload_t *payload);
void smipc_ucx_gpu_progress(void);

#endif
