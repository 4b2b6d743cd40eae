#ifndef SMIPC_MCA_PATCHES_NETWORK_ATOMICS_H
#define SMIPC_MCA_PATCHES_NETWORK_ATOMICS_H

/* Makes osc/rdma carry out every accumulate on the windows that it gets from now on as it does
 * large ones: under the target's lock it reads the data, applies the operator and writes
 * it back. */
void smipc_osc_disable_network_atomics(void);

#endif
