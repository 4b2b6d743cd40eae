/* The driver's three ways to map another process's memory: by a cudaIpc handle, and by the
 * descriptor of a VMM mapping or of a pool. The first refusal by the driver gets a warning. */
#ifndef SMIPC_GPU_CUDA_IPC_SHAREABLE_H
#define SMIPC_GPU_CUDA_IPC_SHAREABLE_H

#include "gpu/cuda/ipc/import_cache.h"
#include "gpu/ipc.h"
#include "shm/fd_passing.h"

/* At the exporter, for cudaMalloc memory and for VMM memory. */
bool smipc_shareable_get_handle(smipc_gpu_context_t *context, smipc_allocation_t *allocation);
bool smipc_shareable_get_reservation(smipc_allocation_t *allocation);
/* Sets the parcel's descriptor and note, and then returns SMIPC_ANSWER_SENT. Descriptors keep
 * memory allocated and are scarce, so the caller closes it soon. A context must be current, and no
 * thread may be unmapping the memory. */
smipc_answer_t smipc_shareable_export(const smipc_allocation_t *allocation,
                                      smipc_fd_parcel_t *parcel);
smipc_answer_t smipc_shareable_send(const smipc_fd_parcel_t *parcel, int local_rank);

/* At the peer, with the context current. Sets `mapped_at`, or else returns SMIPC_MAP_REFUSED, or
 * SMIPC_MAP_BLOCKED for want of descriptors. */
smipc_map_result_t smipc_shareable_map(smipc_gpu_context_t *context, smipc_import_t *import,
                                       const smipc_fd_parcel_t *parcel);
/* For any kind. Only a cudaIpc handle needs the context, and waits for its kernels. */
void smipc_shareable_unmap(smipc_import_t *import);

/* Returns whether the call has succeeded. */
bool smipc_shareable_check(int result, const char *call);

#endif
