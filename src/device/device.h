/* Starts, drives and stops the device layer. Its functions need the engine's lock unless they say
 * not, and leave the thread's current context as they found it. The headers that upper layers
 * include need no CUDA Toolkit; absent.c stands in for their functions in a build without one. */
#ifndef SMIPC_DEVICE_DEVICE_H
#define SMIPC_DEVICE_DEVICE_H

#include "util/base.h"

/* Loads the driver, if there is one, without initializing it. `revoke` is for smipc_exports_start.
 */
void smipc_gpu_start(void (*revoke)(int local_rank, uint64_t allocation));
void smipc_gpu_stop(void);

/* Launches what was submitted and completes what has finished. Returns the number of events. */
int smipc_gpu_progress(uint64_t now);

/* Frees the device memory that smipc no longer needs, and revokes every export that is gone. */
void smipc_gpu_reclaim(void);

/* The text of the last CUDA error. */
const char *smipc_gpu_last_error(void);

#endif
