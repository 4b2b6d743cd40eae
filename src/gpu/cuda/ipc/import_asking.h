/* Asks peers for the descriptors of VMM and pool memory, and maps what they send. Descriptors in
 * flight count against a limit that all of a user's processes share, so only a few are asked for at
 * once. Nothing here repeats a question: a transfer that still wants the memory asks again. */
#ifndef SMIPC_GPU_CUDA_IPC_IMPORT_ASKING_H
#define SMIPC_GPU_CUDA_IPC_IMPORT_ASKING_H

#include "gpu/cuda/ipc/import_cache.h"

void smipc_imports_start(const smipc_gpu_callbacks_t *callbacks);
void smipc_imports_stop(void);

/* Would the next function send its question now? */
bool smipc_imports_may_ask(int local_rank);
/* If it may ask, it enters a copy of `import` as awaited. */
void smipc_imports_ask(smipc_gpu_context_t *context, const smipc_import_t *import);
/* For a transfer that lacks a descriptor. False, with a warning, while that rank's keep failing. */
bool smipc_imports_should_wait(int local_rank);

/* For an import that a transfer needs together with others that are still to come. */
uint64_t smipc_imports_wanted_until(void);

#endif
