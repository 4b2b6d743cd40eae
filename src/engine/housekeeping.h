/* Gives back the GPU memory that the program has freed, and does what needs an idle context. Both
 * happen in collectives, and within the program's own driver calls. Safe from any thread. */
#ifndef SMIPC_ENGINE_HOUSEKEEPING_H
#define SMIPC_ENGINE_HOUSEKEEPING_H

#include <stdbool.h>

struct smipc_comm;

void smipc_housekeeping_start(void);
void smipc_housekeeping_stop(void);

/* Has the ranks of `comm` unmap what this process is found to have freed, and waits until they
 * have. They must all be on their way into MPI, as at the start of a barrier. */
void smipc_release_freed_memory(struct smipc_comm *comm);

/* The same for the start of another collective, if smipc_gpu_may_have_freed. It waits only if the
 * memory may be needed. Unless `holds_up_peers` they may have left the call, so the wait is
 * limited. */
void smipc_release_needed_memory(struct smipc_comm *comm, bool holds_up_peers);

#endif
