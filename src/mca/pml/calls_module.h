/* Loads smipc_calls.so; see mca/calls/calls.h. It is not a part of this component, which must be
 * able to load into an Open MPI that lacks the module's symbols, in order to refuse it. */
#ifndef SMIPC_MCA_PML_CALLS_MODULE_H
#define SMIPC_MCA_PML_CALLS_MODULE_H

/* Once the engine has started. Ends the job if it fails. */
void mca_pml_smipc_calls_start(void);

#endif
