/* What the coll component and the preload library ask of the engine. Safe from any thread. */
#ifndef SMIPC_ENGINE_SMIPC_H
#define SMIPC_ENGINE_SMIPC_H

#include <stdbool.h>

struct smipc_comm;

/* pml/smipc was selected and has not been finalized. */
bool smipc_is_active(void);

/* The build has CUDA support and the driver is installed. */
bool smipc_supports_cuda(void);

/* Is the byte at this address out of the CPU's reach? Managed memory is not. One driver query. */
bool smipc_is_device_memory(const void *address);

/* Has the local ranks of `comm` unmap whatever this process has freed, and waits until they have.
 * They must all be on their way into MPI, as at the start of a barrier. */
void smipc_release_freed_memory(struct smipc_comm *comm);

#endif
