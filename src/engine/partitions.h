/* The calls on partitioned requests that take more than one step under the lock. */
#ifndef SMIPC_ENGINE_PARTITIONS_H
#define SMIPC_ENGINE_PARTITIONS_H

#include "engine/lock.h"
#include "part/part.h"

/* Readies a request for kernels, which waits for the other end the first time. Returns NULL, or why
 * kernels cannot work on it. `prequest` is all zero then, and if the request has failed. */
const char *smipc_partitions_admit_kernels(smipc_part_t *part, MPIX_Prequest *prequest);

/* smipc_part_close, after a wait for the GPU if kernels have been admitted. */
void smipc_partitions_close(smipc_part_t *part);

#endif
