/* NVIDIA's management library, which comes with the driver and also sees the GPUs that
 * CUDA_VISIBLE_DEVICES hides. Starting it takes milliseconds. Needs the engine's lock. */
#ifndef SMIPC_GPU_CUDA_DRIVER_NVML_H
#define SMIPC_GPU_CUDA_DRIVER_NVML_H

#include "gpu/cuda/driver/libcuda.h"

#include <stdbool.h>

enum {
    SMIPC_NVML_GPUS = 64
};

typedef struct smipc_nvml_gpus {
    unsigned count;
    CUuuid uuid[SMIPC_NVML_GPUS];
} smipc_nvml_gpus_t;

/* Starts the library, the first time. Without it there are none. */
const smipc_nvml_gpus_t *smipc_nvml_gpus(void);
/* After that. False unless it knows both GPUs, and says that no NVLink joins them. */
bool smipc_nvml_lacks_nvlink(const CUuuid *one, const CUuuid *other);

#endif
