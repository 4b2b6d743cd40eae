#ifndef SMIPC_DEVICE_COPY_ENGINES_DMA_H
#define SMIPC_DEVICE_COPY_ENGINES_DMA_H

#include "device/driver.h"

/* Queues a copy to or from pinned memory that needs no compute units. False after an error has been
 * reported. */
bool smipc_dma_copy(CUstream stream, bool upload, CUdeviceptr host, CUdeviceptr device,
                    size_t length);

#endif
