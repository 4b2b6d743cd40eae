/* Readies a device buffer for copies: finds its context, and orders smipc's copies after the
 * program's plain ones. */
#ifndef SMIPC_DEVICE_BIND_H
#define SMIPC_DEVICE_BIND_H

#include "device/buffer.h"

/* Sets the buffer's context, or else its status. */
void smipc_gpu_bind(smipc_buffer_t *buffer);
/* Makes a bound buffer a host buffer if it is managed memory that the CPU has touched last. Either
 * processor can reach such memory, but moving its pages takes hundreds of microseconds. */
void smipc_gpu_leave_to_cpu(smipc_buffer_t *buffer);

#endif
