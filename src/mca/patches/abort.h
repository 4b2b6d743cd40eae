/* MPI_Abort and fatal errors end in _exit, and Open MPI's handler of crashes in a signal. They run
 * no exit handler, and Open MPI has no callback for them. */
#ifndef SMIPC_MCA_PATCHES_ABORT_H
#define SMIPC_MCA_PATCHES_ABORT_H

/* From now on they stop smipc's polling kernels first. For one thread at a time. */
void smipc_patch_abort(void);

#endif
