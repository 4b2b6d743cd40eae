#ifndef SMIPC_DEVICE_PACK_H
#define SMIPC_DEVICE_PACK_H

#include "device/buffer.h"

/* Packs a whole host or bound device buffer into host memory, and waits for that. */
smipc_status_t smipc_buffer_read_all(const smipc_buffer_t *buffer, void *packed);

#endif
