/*
 * osc/rdma hands a few elements to the BTL's atomic operations, one by one. Those compare all
 * integers as signed, and the ones that Open MPI emulates ignore the logical operators and, in
 * 5.0.7, get MPI_BXOR wrong. In 4.1.4 that path also adds complex numbers as integers, returns
 * garbage in a derived datatype, and leaks a buffer whenever the BTL lacks the operator.
 */
#include "config.h"

#include "mca/patches/network_atomics.h"

#include "mca/common/variables.h"

void smipc_osc_disable_network_atomics(void)
{
    unsigned long *most_elements = smipc_find_variable("osc_rdma_network_max_amo");

    /* Through its storage: Open MPI refuses to set a value that a site's override file has. */
    if (most_elements != NULL) {
        __atomic_store_n(most_elements, 0, __ATOMIC_RELAXED);
    }
}
