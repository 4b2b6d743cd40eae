/* UCX takes its shared-memory transports to reach any process of the same kernel and IPC namespace.
 * But they wake a peer through an abstract socket, so a message into another network namespace
 * would wait for ever. Such a peer, like one on another node, gets only the network's address. */
#include "config.h"

#include "lane/ucx_address.h"

#include "util/build.h"

#include <string.h>
#include <sys/stat.h>

typedef struct address {
    smipc_build_t build; /* first in every release */
    uint64_t network_namespace;
    uint32_t network_size;
    uint32_t whole_size; /* 0 if left out */
    char parts[];        /* in that order */
} address_t;

/* 0 where the kernel has no namespaces. */
static uint64_t own_network_namespace(void)
{
    struct stat status;

    return stat("/proc/self/ns/net", &status) == 0 ? status.st_ino : 0;
}

void *smipc_ucx_address_create(const smipc_ucp_worker_info_t *worker, bool serves_own_node,
                               size_t *size)
{
    const size_t whole_size = serves_own_node ? worker->whole.size : 0;

    *size = sizeof(address_t) + worker->network.size + whole_size;

    address_t *address = smipc_allocate_zeroed(*size);

    address->build = smipc_build;
    address->network_namespace = own_network_namespace();
    address->network_size = (uint32_t)worker->network.size;
    address->whole_size = (uint32_t)whole_size;
    memcpy(address->parts, worker->network.bytes, address->network_size);
    memcpy(address->parts + address->network_size, worker->whole.bytes, whole_size);
    return address;
}

/* Namespaces of two kernels can have the same number, but those UCX tells apart by itself. */
const void *smipc_ucx_address_choose(const void *published, smipc_name_t name)
{
    const address_t *address = published;

    smipc_check_build(&address->build, name);
    return address->whole_size != 0 && address->network_namespace == own_network_namespace()
               ? address->parts + address->network_size
               : address->parts;
}
