#ifndef SMIPC_GPU_CUDA_EXEC_COPY_ENGINES_DMA_H
#define SMIPC_GPU_CUDA_EXEC_COPY_ENGINES_DMA_H

#include "gpu/cuda/driver/driver.h"

/* Queues a copy to or from pinned memory that needs no compute units. False after an error has been
 * reported. */
bool smipc_dma_copy(CUstream stream, bool upload, CUdeviceptr host, CUdeviceptr device,
                    size_t length);

#endif
