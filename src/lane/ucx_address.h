/* What a process publishes so that others can connect to its UCX worker. */
#ifndef SMIPC_LANE_UCX_ADDRESS_H
#define SMIPC_LANE_UCX_ADDRESS_H

#include "lane/ucp_module.h"
#include "util/runtime.h"

/* UCX's transports within a node are left out unless `serves_own_node`. The caller frees it. */
void *smipc_ucx_address_create(const smipc_ucp_worker_info_t *worker, bool serves_own_node,
                               size_t *size);
/* The part of the named process's address by which UCP can reach it from here. */
const void *smipc_ucx_address_choose(const void *published, smipc_name_t name);

#endif
