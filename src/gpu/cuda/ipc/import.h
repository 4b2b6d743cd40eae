/* Opens and closes other processes' allocations. */
#ifndef SMIPC_GPU_CUDA_IPC_IMPORT_H
#define SMIPC_GPU_CUDA_IPC_IMPORT_H

#include "gpu/ipc.h"

extern bool smipc_imports_need_closing;
void smipc_imports_start(const smipc_gpu_callbacks_t *callbacks);
/* Does what smipc_gpu_revoke would for each revocation that has been sent but not yet read. */
void smipc_imports_find_revoked(void);
/* For the program's own cuIpcOpenMemHandle. Closes the stale mappings, or if there are none, all by
 * handle that are not in use. False if it has closed none. */
bool smipc_imports_make_way(void);
/* Closes every mapping; those by cudaIpc handle only with `close`, and else forgets them. */
void smipc_imports_drop(smipc_gpu_context_t *context, bool close);

#endif
