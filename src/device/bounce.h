/* Device memory with a cudaIpc handle, for messages between two buffers that have none. It grows
 * with the data in flight, since every refill costs ranks that share a GPU two context switches. */
#ifndef SMIPC_DEVICE_BOUNCE_H
#define SMIPC_DEVICE_BOUNCE_H

#include "device/buffer.h"
#include "util/pool.h"

/* Device memory that has a handle, described as a bound buffer. NULL if there is none to spare. */
smipc_chunk_t *smipc_gpu_get_bounce(smipc_gpu_context_t *context, size_t length,
                                    smipc_buffer_t *buffer);

void smipc_bounce_init(smipc_gpu_context_t *context);
/* Turns the blocks into garbage. No chunk may be in use. */
void smipc_bounce_release(smipc_gpu_context_t *context);

#endif
