/* Checked calls into the CUDA driver. */
#ifndef SMIPC_GPU_CUDA_DRIVER_DRIVER_H
#define SMIPC_GPU_CUDA_DRIVER_DRIVER_H

#include "gpu/cuda/driver/libcuda.h"
#include "util/base.h"

extern bool smipc_cuda_is_loaded;

/* Nsight Compute runs each kernel several times, and puts memory back in between. */
bool smipc_cuda_replays_kernels(void);
/* Under CUDA_LAUNCH_BLOCKING, a launch returns only when its kernel has ended. */
bool smipc_cuda_launches_block(void);

/* Loads the driver once, if there is one, without initializing it. */
void smipc_cuda_load(void);

/* Reports a failure that the program will get an MPI error for. */
bool smipc_cuda_check(CUresult result, const char *call);
#define SMIPC_CUDA(name, ...) smipc_cuda_check(smipc_cuda.name(__VA_ARGS__), #name)

/* For calls that have a fallback, or that only tidy up: a failure is traced, not reported. */
bool smipc_cuda_try(CUresult result, const char *call);
#define SMIPC_CUDA_TRY(name, ...) smipc_cuda_try(smipc_cuda.name(__VA_ARGS__), #name)

/* For a statement that waits for all kernels of the context. If those are waiting for a message in
 * turn, the user at least learns why nothing moves. */
#define SMIPC_CUDA_BLOCKING(statement)                                                             \
    do {                                                                                           \
        smipc_cuda_arm_warning();                                                                  \
        statement;                                                                                 \
        smipc_cuda_disarm_warning();                                                               \
    } while (0)
void smipc_cuda_arm_warning(void);
void smipc_cuda_disarm_warning(void);

/* The text of the last failure that was reported. */
const char *smipc_cuda_last_error(void);

#endif
