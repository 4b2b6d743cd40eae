/*
 * smipc_calls.so mends the calls that Open MPI carries out without asking the PML or a coll or osc
 * component, mostly so that they serve GPU memory. It leaves the MPI functions as they are, and
 * takes over what they call in turn. So it does not matter how a program found a function, and
 * profilers see no difference.
 */
#ifndef SMIPC_MCA_CALLS_CALLS_H
#define SMIPC_MCA_CALLS_CALLS_H

/* The module's one entry, which pml/smipc calls each time it starts. `module` is the module's own
 * handle. Ends the job if it fails. */
__attribute__((visibility("default"))) void smipc_calls_start(void *module);

#endif
