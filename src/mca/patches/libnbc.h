/* Keeps a communicator alive for a request of coll/libnbc. */
#ifndef SMIPC_MCA_PATCHES_LIBNBC_H
#define SMIPC_MCA_PATCHES_LIBNBC_H

struct ompi_request_t;

/* For a request that the program has not been given yet. Leaves other components' alone. */
void smipc_libnbc_retain_comm(struct ompi_request_t *request);

#endif
