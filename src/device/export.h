/* The allocations that were offered to other processes. CUDA gives no notice of a free, and a
 * peer's mapping keeps freed memory allocated, so the cache asks the driver what still exists. */
#ifndef SMIPC_DEVICE_EXPORT_H
#define SMIPC_DEVICE_EXPORT_H

#include "device/buffer.h"
#include "device/region.h"

enum {
    SMIPC_EVERY_LOCAL_RANK = -1
};

/* Describes a bound buffer to a local rank. Returns how often its allocation has been used, this
 * time included, or 0 if it has no handle. */
size_t smipc_gpu_export(const smipc_buffer_t *buffer, int local_rank, smipc_region_t *region);

/* `revoke` must tell a local rank that an allocation which was offered to it has been freed. */
void smipc_exports_start(void (*revoke)(int local_rank, uint64_t allocation));
void smipc_exports_sweep_some(void);
void smipc_exports_sweep_all(void);
void smipc_exports_stop(void);

#endif
