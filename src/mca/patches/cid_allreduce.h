#ifndef SMIPC_MCA_PATCHES_CID_ALLREDUCE_H
#define SMIPC_MCA_PATCHES_CID_ALLREDUCE_H

#include "mca/patches/cid.h"

/* Finds the greatest or the least of the inputs of all the parent's ranks, in both
 * groups if it has two. */
ompi_request_t *smipc_cid_allreduce(const struct smipc_cid_context *context, int input, int *result,
                                    bool is_max);

#endif
