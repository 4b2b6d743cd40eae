/* The allocations that were offered to other processes. A peer's mapping keeps freed memory
 * allocated, so the cache asks the driver what still exists, first where it has heard of a free. */
#ifndef SMIPC_GPU_CUDA_IPC_EXPORT_H
#define SMIPC_GPU_CUDA_IPC_EXPORT_H

#include "gpu/ipc.h"

void smipc_exports_start(const smipc_gpu_callbacks_t *callbacks);
/* Each revokes what it finds to be freed. The first checks where a free was heard, and the second
 * some exports in turn. The third checks a few of those that may be about to go, the larger ones
 * more often, and goes on for as long as that finds any. */
void smipc_exports_take_frees(void);
void smipc_exports_sweep_some(void);
void smipc_exports_sweep_largest(uint64_t now);
void smipc_exports_stop(void);

#endif
