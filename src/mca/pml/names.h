/* The engine's names for Open MPI's processes.
 *
 * A process that has closed its last session and opened another has restarted: it has lost all its
 * connections, which processes of other jobs still hold. So its job has a new name each time, and
 * they take it for a new peer. */
#ifndef SMIPC_MCA_PML_NAMES_H
#define SMIPC_MCA_PML_NAMES_H

#include "mca/compat.h"
#include "util/runtime.h"

/* Returns how often this process has restarted. */
unsigned mca_pml_smipc_names_start(void);
void mca_pml_smipc_names_stop(void);

/* Under the engine's lock, unless the process is in this job. */
smipc_name_t mca_pml_smipc_name_of(opal_process_name_t process);

/* Before this process has a communicator with another job. Returns an OPAL status. */
int mca_pml_smipc_names_publish(void);
/* Before a communicator's first use. Returns an OPAL status. */
int mca_pml_smipc_names_learn(ompi_communicator_t *comm);

#endif
