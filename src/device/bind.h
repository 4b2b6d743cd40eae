/* Readies a device buffer for copies: finds its context, and orders smipc's copies after the
 * program's plain ones. */
#ifndef SMIPC_DEVICE_BIND_H
#define SMIPC_DEVICE_BIND_H

#include "device/buffer.h"

/* Sets the buffer's context, or else its status. */
void smipc_gpu_bind(smipc_buffer_t *buffer);

#endif
