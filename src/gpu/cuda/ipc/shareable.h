/* The driver's three ways to map another process's memory: by a cudaIpc handle, and by descriptors
 * of VMM mappings or of a pool. The first refusal by the driver gets a warning. */
#ifndef SMIPC_GPU_CUDA_IPC_SHAREABLE_H
#define SMIPC_GPU_CUDA_IPC_SHAREABLE_H

#include "gpu/cuda/ipc/import_cache.h"
#include "gpu/ipc.h"
#include "shm/fd_passing.h"

/* An allocation, or one VMM mapping. */
typedef struct smipc_part {
    uint64_t id; /* the driver's */
    uint64_t base;
    uint64_t size;
} smipc_part_t;

/* At the exporter, for cudaMalloc memory. */
bool smipc_shareable_get_handle(smipc_gpu_context_t *context, smipc_allocation_t *allocation);
/* Descriptors keep memory allocated and are scarce, so they are made only on request. A context
 * must be current. */
smipc_answer_t smipc_shareable_send(const smipc_allocation_t *allocation, const smipc_part_t *parts,
                                    size_t count, int local_rank);

/* At the peer, with the context current. Sets `mapped_at`. */
bool smipc_shareable_map(smipc_gpu_context_t *context, smipc_import_t *import,
                         const smipc_fd_bundle_t *bundle);
/* For any kind. Only a cudaIpc handle needs the context, and waits for its kernels. */
void smipc_shareable_unmap(smipc_import_t *import);

/* Returns whether the call has succeeded. */
bool smipc_shareable_check(int result, const char *call);

#endif
