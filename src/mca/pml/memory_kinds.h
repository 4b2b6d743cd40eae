/* Tells programs which kinds of memory MPI accepts: in ompi_info, and by MPI 4.1's info key
 * mpi_memory_alloc_kinds, which Open MPI 4.1 and 5.0 do not have themselves. */
#ifndef SMIPC_MCA_PML_MEMORY_KINDS_H
#define SMIPC_MCA_PML_MEMORY_KINDS_H

#include "mca/compat.h"

/* Adds the line that programs look for to ompi_info's report. */
void mca_pml_smipc_memory_kinds_register(const mca_base_component_t *component);
/* Once the engine has started. */
void mca_pml_smipc_memory_kinds_start(void);
/* Makes MPI_Comm_get_info report the key. Returns an OMPI code. */
int mca_pml_smipc_memory_kinds_report(ompi_communicator_t *comm);

#endif
