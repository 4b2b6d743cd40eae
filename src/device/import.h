/* Opens and closes other processes' allocations. */
#ifndef SMIPC_DEVICE_IMPORT_H
#define SMIPC_DEVICE_IMPORT_H

#include "device/buffer.h"
#include "device/kernel_args.h"
#include "device/region.h"

/* The other end of a copy, reachable from one of this process's contexts. */
typedef struct smipc_mapping {
    smipc_view_t view;
    smipc_gpu_context_t *context;
    struct smipc_import *data;
    struct smipc_import *table;
    bool on_other_gpu;
    bool is_pinned; /* it is host memory, in the segment */
} smipc_mapping_t;

typedef enum smipc_map_result {
    SMIPC_MAPPED,
    SMIPC_MAP_PENDING, /* the owner has been asked for descriptors; try again after progress */
    SMIPC_MAP_BLOCKED, /* by something that will pass, such as a stale mapping */
    SMIPC_MAP_REFUSED
} smipc_map_result_t;

bool smipc_gpu_is_mapped(const smipc_gpu_context_t *context, int local_rank,
                         const smipc_region_t *region);
/* The owner must keep the region allocated during the call. A lasting failure gets a warning. */
smipc_map_result_t smipc_gpu_map(smipc_gpu_context_t *context, int local_rank,
                                 const smipc_region_t *region, smipc_mapping_t *mapping);
void smipc_gpu_take_answer(int local_rank, uint64_t allocation, smipc_answer_t answer);
/* For a bound buffer of this process. False if it belongs to another context. */
bool smipc_gpu_map_own(smipc_gpu_context_t *context, const smipc_buffer_t *buffer,
                       smipc_mapping_t *mapping);
void smipc_gpu_unmap(smipc_mapping_t *mapping);
void smipc_gpu_revoke(int local_rank, uint64_t allocation);
/* Closes what was revoked or evicted. False if some must wait for the program's kernels. */
bool smipc_gpu_close_unused(void);

extern bool smipc_imports_need_closing;
void smipc_imports_start(const smipc_gpu_callbacks_t *callbacks);
/* Does what smipc_gpu_revoke would for each revocation that has been sent but not yet read. */
void smipc_imports_find_revoked(void);
/* For the program's own cuIpcOpenMemHandle. Closes the stale mappings, or if there are none, all by
 * handle that are not in use. False if it has closed none. */
bool smipc_imports_make_way(void);
/* Closes every mapping; those by cudaIpc handle only with `close`, and else forgets them. */
void smipc_imports_drop(smipc_gpu_context_t *context, bool close);

#endif
