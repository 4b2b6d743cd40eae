/* Open MPI's MPI_Comm_create_group copies the parent's attributes and topology, as if it were a
 * duplicate. It also sends with the program's tag, so its messages and the program's get mixed up.
 * No component is asked in time to prevent either, so the function is replaced. */
#ifndef SMIPC_MCA_PATCHES_CREATE_GROUP_H
#define SMIPC_MCA_PATCHES_CREATE_GROUP_H

/* `module` is a handle by which dlsym finds Open MPI's functions. */
void smipc_patch_create_group(void *module);

#endif
