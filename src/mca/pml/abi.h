/* Open MPI's structures change with its version and its options, and its loader checks neither. */
#ifndef SMIPC_MCA_PML_ABI_H
#define SMIPC_MCA_PML_ABI_H

#include <stdbool.h>

/* Is the running Open MPI the one that smipc's headers described? If not, says how it differs. */
bool mca_pml_smipc_abi_matches(void);

#endif
