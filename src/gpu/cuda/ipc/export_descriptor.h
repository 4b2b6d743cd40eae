/* Makes and sends the descriptor of exported VMM or pool memory. The driver crashes if making that
 * of VMM memory meets a cuMemUnmap, and the program may be in one whenever a peer asks.
 *
 * If the driver refuses an allocation, these functions set its `sharing` to SMIPC_SHARED_NOT. */
#ifndef SMIPC_GPU_CUDA_IPC_EXPORT_DESCRIPTOR_H
#define SMIPC_GPU_CUDA_IPC_EXPORT_DESCRIPTOR_H

#include "gpu/ipc.h"

typedef struct smipc_descriptor {
    uint64_t buffer_id;     /* the driver's */
    uint64_t unmaps_before; /* smipc_unmaps_announced when the memory was last given to MPI */
    int kept;               /* open only if no frees are heard; else -1 */
} smipc_descriptor_t;

/* For VMM memory, whenever the program gives it to MPI. False if it cannot be shared now. */
bool smipc_descriptor_prepare(smipc_descriptor_t *descriptor, smipc_gpu_context_t *context,
                              smipc_allocation_t *allocation);
smipc_answer_t smipc_descriptor_send(const smipc_descriptor_t *descriptor,
                                     smipc_gpu_context_t *context, smipc_allocation_t *allocation,
                                     int local_rank);
void smipc_descriptor_forget(smipc_descriptor_t *descriptor);

#endif
