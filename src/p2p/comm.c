#include "config.h"

#include "p2p/comm.h"

#include "p2p/receive.h"

static smipc_map_t by_context;
static smipc_comm_t *last_used;

smipc_comm_t *smipc_comm_numbered(uint32_t context)
{
    if (last_used != NULL && last_used->context == context) {
        return last_used;
    }

    smipc_comm_t *comm = smipc_map_find(&by_context, context);

    if (comm == NULL) {
        comm = smipc_allocate_zeroed(sizeof(*comm));
        comm->context = context;
        smipc_matcher_init(&comm->matcher);
        *smipc_map_insert(&by_context, context) = comm;
    }
    last_used = comm;
    return comm;
}

smipc_comm_t *smipc_comm_open(uint32_t context, void *communicator, int size)
{
    smipc_lock();

    smipc_comm_t *comm = smipc_comm_numbered(context);

    if (comm->communicator != NULL) {
        smipc_fatal("context-collision");
    }
    comm->communicator = communicator;
    comm->size = size;
    comm->peers = smipc_allocate_zeroed((size_t)size * sizeof(*comm->peers));
    smipc_unlock();
    return comm;
}

static void destroy(void *value)
{
    smipc_comm_t *comm = value;

    smipc_discard_unexpected(comm);
    last_used = NULL;
    smipc_matcher_destroy(&comm->matcher);
    free(comm->peers);
    free(comm);
}

void smipc_comm_close(smipc_comm_t *comm)
{
    smipc_lock();
    smipc_map_take(&by_context, comm->context);
    destroy(comm);
    smipc_unlock();
}

bool smipc_comm_includes(const smipc_comm_t *comm, smipc_name_t name)
{
    for (int rank = 0; rank < comm->size; rank++) {
        if (smipc_runtime.name_of_rank(comm->communicator, rank) == name) {
            return true;
        }
    }
    return false;
}

bool smipc_any_comm_includes(smipc_name_t name)
{
    size_t cursor = 0;

    for (const smipc_comm_t *comm; (comm = smipc_map_next(&by_context, &cursor)) != NULL;) {
        if (smipc_comm_includes(comm, name)) {
            return true;
        }
    }
    return false;
}

void smipc_comms_drain(void)
{
    size_t cursor = 0;

    for (smipc_comm_t *comm; (comm = smipc_map_next(&by_context, &cursor)) != NULL;) {
        smipc_discard_unexpected(comm);
    }
}

void smipc_comms_stop(void)
{
    smipc_map_clear(&by_context, destroy);
}
