/* Loads the embedded kernels into a context, once that is idle. After a failure that can pass, it
 * tries again now and then. */
#ifndef SMIPC_GPU_CUDA_EXEC_KERNEL_MODULE_H
#define SMIPC_GPU_CUDA_EXEC_KERNEL_MODULE_H

#include "gpu/cuda/driver/driver.h"
#include "gpu/stream.h"

/* Loads any module into the current context, which waits for its kernels. After a failure `call`
 * names the driver's function. */
CUresult smipc_image_load(const smipc_gpu_image_t *image, CUmodule *module, CUfunction *kernels,
                          const char **call);

void smipc_kernels_init(smipc_gpu_context_t *context);
/* The context will never have them. */
bool smipc_kernels_are_ruled_out(const smipc_gpu_context_t *context);

/* Takes the chance, so that a later copy that needs a kernel does not have to wait. */
void smipc_kernels_load_if_idle(smipc_gpu_context_t *context);
/* For a copy that would otherwise take `detour` nanoseconds. A program that always has a kernel
 * running would never load the module, so now and then this waits as long as such copies took. */
bool smipc_kernels_load_to_save(smipc_gpu_context_t *context, uint64_t detour);

/* Would a kernel start without waiting for the program's? Waits for those to end, up to `timeout`
 * nanoseconds and kernel_wait_max. */
bool smipc_gpu_can_launch(smipc_gpu_context_t *context, uint64_t timeout);

#endif
