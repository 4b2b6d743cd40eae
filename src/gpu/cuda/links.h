/* Finds out what kind of link leads to another GPU. */
#ifndef SMIPC_GPU_CUDA_LINKS_H
#define SMIPC_GPU_CUDA_LINKS_H

#include "gpu/cuda/state.h"

/* Asks the driver the first time. A link that it knows nothing of counts as NVLink. */
smipc_link_t smipc_link_to(smipc_gpu_context_t *context, uint64_t gpu);
/* Enters a link in the summary, once it has been tried. */
void smipc_link_note(smipc_gpu_context_t *context, uint64_t gpu, bool works);

/* False if the GPU is hidden from this process. */
bool smipc_find_device(uint64_t gpu, CUdevice *device);

#endif
