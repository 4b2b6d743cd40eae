/* Starts, drives and stops the device layer. Its functions need the engine's lock unless they say
 * not, and leave the thread's current context as they found it. The headers that upper layers
 * include need no CUDA Toolkit; absent.c stands in for their functions in a build without one. */
#ifndef SMIPC_DEVICE_DEVICE_H
#define SMIPC_DEVICE_DEVICE_H

#include "device/hooks.h"
#include "device/region.h"

/* Loads the driver, if there is one, without initializing it. */
void smipc_gpu_start(const smipc_gpu_callbacks_t *callbacks);
void smipc_gpu_stop(void);

/* Launches what was submitted. Returns the number of events. */
int smipc_gpu_launch(uint64_t now);
/* The same, and completes what has finished. */
int smipc_gpu_progress(uint64_t now);

/* Is every context idle, so that a driver call may wait for all kernels? False without any. */
bool smipc_gpu_may_block(void);

/* Frees the device memory that smipc no longer needs, and looks for exports that are gone. */
void smipc_gpu_reclaim(void);

/* Has `listener` told of the program's driver calls; NULL ends that. Without the lock. */
void smipc_gpu_listen(smipc_hook_listener_t *listener);
/* Does what such a call makes possible or necessary, and returns the listener's result. */
bool smipc_gpu_tidy(smipc_program_event_t event);

/* The text of the last CUDA error. */
const char *smipc_gpu_last_error(void);

#endif
