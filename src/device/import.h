/* Opens and closes other processes' allocations. */
#ifndef SMIPC_DEVICE_IMPORT_H
#define SMIPC_DEVICE_IMPORT_H

#include "device/buffer.h"
#include "device/region.h"

/* The other end of a copy, reachable from one of this process's contexts. */
typedef struct smipc_mapping {
    smipc_view_t view;
    smipc_gpu_context_t *context;
    struct smipc_import *data;
    struct smipc_import *table;
    bool on_other_gpu;
    bool failure_is_transient; /* if mapping failed: only a stale mapping was in the way */
} smipc_mapping_t;

bool smipc_gpu_is_mapped(const smipc_gpu_context_t *context, int local_rank,
                         const smipc_region_t *region);
/* False if the region cannot be opened. A lasting cause gets a warning. */
bool smipc_gpu_map(smipc_gpu_context_t *context, int local_rank, const smipc_region_t *region,
                   smipc_mapping_t *mapping);
/* For a bound buffer of this process. False if it belongs to another context. */
bool smipc_gpu_map_own(smipc_gpu_context_t *context, const smipc_buffer_t *buffer,
                       smipc_mapping_t *mapping);
void smipc_gpu_unmap(smipc_mapping_t *mapping);
void smipc_gpu_revoke(int local_rank, uint64_t allocation);
/* Closes what was revoked or evicted. False if some must wait for the program's kernels. */
bool smipc_gpu_close_unused(void);

extern bool smipc_imports_need_closing;
/* Closes every mapping, or merely forgets them unless `close`. */
void smipc_imports_drop(smipc_gpu_context_t *context, bool close);

#endif
