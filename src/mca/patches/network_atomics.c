/*
 * osc/rdma hands a few elements to the BTL's atomic operations, one by one. Those compare all
 * integers as signed, and the ones that Open MPI emulates ignore the logical operators and, in
 * 5.0.7, get MPI_BXOR wrong. In 4.1.4 that path also adds complex numbers as integers, returns
 * garbage in a derived datatype, and leaks a buffer whenever the BTL lacks the operator.
 */
#include "config.h"

#include "mca/patches/network_atomics.h"

#include "ompi_config.h"

#include "opal/constants.h"
#include "opal/mca/base/mca_base_var.h"

#include "util/base.h"

void smipc_osc_disable_network_atomics(void)
{
    const int index = mca_base_var_find("ompi", "osc", "rdma", "network_max_amo");
    unsigned long *most_elements = NULL;

    /* Through its storage, since Open MPI refuses to set a value that a site's override file has.
     */
    if (index >= 0) {
        smipc_require(mca_base_var_get_value(index, (void *)&most_elements, NULL, NULL) ==
                          OPAL_SUCCESS,
                      "mca_base_var_get_value");
        __atomic_store_n(most_elements, 0, __ATOMIC_RELAXED);
    }
}
