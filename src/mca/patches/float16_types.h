#ifndef SMIPC_MCA_PATCHES_FLOAT16_TYPES_H
#define SMIPC_MCA_PATCHES_FLOAT16_TYPES_H

/* For pml/smipc, once Open MPI has set up its datatypes and operators. */
void smipc_patch_float16_types(void);

#endif
