/* A mirror is a range of this process's addresses that stands for one that a peer has reserved for
 * VMM memory. Each of the peer's mappings has the same place in both. So it is mapped once, and
 * serves every buffer that spans it. A mirror lasts for as long as anything is mapped in it. */
#ifndef SMIPC_GPU_CUDA_IPC_MIRROR_H
#define SMIPC_GPU_CUDA_IPC_MIRROR_H

#include "gpu/cuda/driver/driver.h"
#include "gpu/cuda/ipc/import_cache.h"

/* Sets the import's mirror, and the address to map it at. Returns cuMemAddressReserve's result. */
CUresult smipc_mirror_enter(const smipc_gpu_context_t *context, smipc_import_t *import,
                            uint64_t *address);
void smipc_mirror_leave(smipc_import_t *import);

#endif
