#ifndef SMIPC_MCA_PATCHES_OPERATORS_H
#define SMIPC_MCA_PATCHES_OPERATORS_H

/* Corrects Open MPI's predefined operators. For pml/smipc, each time that Open MPI has set
 * them up. */
void smipc_patch_operators(void);

#endif
