/* Tells whether this process runs under MPS. smipc-info and the tests compile this module too. */
#ifndef SMIPC_GPU_CUDA_DRIVER_MPS_H
#define SMIPC_GPU_CUDA_DRIVER_MPS_H

#include "gpu/cuda/driver/libcuda.h"

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Asks the driver, since a daemon may run and yet not serve this process. A driver before CUDA 12.3
 * does not say, and then the next function decides. */
CUresult smipc_mps_query(CUdevice device, bool *has_mps);

/* Is a daemon of this user's or of root's listening where the driver looks for one? */
bool smipc_mps_has_daemon(void);

#pragma GCC visibility pop

#endif
