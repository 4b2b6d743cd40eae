/* The allocations that were offered to other processes. A peer's mapping keeps freed memory
 * allocated, so the cache asks the driver what still exists, first where it has heard of a free. */
#ifndef SMIPC_DEVICE_EXPORT_H
#define SMIPC_DEVICE_EXPORT_H

#include "device/buffer.h"
#include "device/region.h"

enum {
    SMIPC_EVERY_LOCAL_RANK = -1
};

/* Describes a bound buffer to a local rank. Returns how often its allocation has been used, this
 * time included, or 0 if it cannot be shared. */
size_t smipc_gpu_export(const smipc_buffer_t *buffer, int local_rank, smipc_region_t *region);
/* Sends the local rank the descriptors of an allocation that it was offered. */
smipc_answer_t smipc_gpu_share(int local_rank, uint64_t allocation);

/* Is there anything for the next to do? Needs no lock. */
bool smipc_gpu_may_have_freed(void);
/* Revokes what the program is heard to have freed. True if peers may hold so much of that memory
 * that the program's next allocation could fail for it. */
bool smipc_gpu_review_frees(uint64_t now);

void smipc_exports_start(const smipc_gpu_callbacks_t *callbacks);
/* Each revokes what it finds to be freed. The first checks where a free was heard, and the second
 * some exports in turn. The third checks a few of those that may be about to go, the larger ones
 * more often, and goes on for as long as that finds any. */
void smipc_exports_take_frees(void);
void smipc_exports_sweep_some(void);
void smipc_exports_sweep_largest(uint64_t now);
void smipc_exports_stop(void);

#endif
