#include "config.h"

#include "p2p/comm.h"

static smipc_map_t by_context;

smipc_comm_t *smipc_comm_last_used;

smipc_comm_t *smipc_comm_look_up(uint32_t context)
{
    smipc_comm_t *comm = smipc_map_find(&by_context, context);

    if (comm == NULL) {
        comm = smipc_allocate_zeroed(sizeof(*comm));
        comm->context = context;
        smipc_matcher_init(&comm->matcher);
        *smipc_map_insert(&by_context, context) = comm;
    }
    smipc_comm_last_used = comm;
    return comm;
}

void smipc_comm_attach(smipc_comm_t *comm, void *communicator, int size)
{
    if (comm->communicator != NULL) {
        smipc_fatal("context-reused", (unsigned)comm->context);
    }
    comm->communicator = communicator;
    comm->size = size;
    comm->peers = smipc_allocate_zeroed((size_t)size * sizeof(*comm->peers));
    comm->addressees = smipc_is_alias(comm->context)
                           ? smipc_allocate_zeroed((size_t)size * sizeof(*comm->addressees))
                           : comm->peers;
}

static void destroy(void *value)
{
    smipc_comm_t *comm = value;

    SMIPC_ASSERT(!smipc_list_has_items(&comm->matcher.arrivals));
    smipc_comm_last_used = NULL;
    smipc_matcher_destroy(&comm->matcher);
    if (smipc_is_alias(comm->context)) {
        smipc_alias_release(comm->context);
        free(comm->addressees);
    }
    free(comm->peers);
    free(comm);
}

void smipc_comm_destroy(smipc_comm_t *comm)
{
    destroy(smipc_map_take(&by_context, comm->context));
}

smipc_comm_t *smipc_comm_next(size_t *cursor)
{
    return smipc_map_next(&by_context, cursor);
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

smipc_peer_t *smipc_comm_look_up_peer(smipc_comm_t *comm, int rank)
{
    comm->peers[rank] = smipc_peer_named(smipc_runtime.name_of_rank(comm->communicator, rank));
    return comm->peers[rank];
}

smipc_peer_t *smipc_comm_look_up_addressee(smipc_comm_t *comm, int rank)
{
    comm->addressees[rank] = smipc_comm_peer(comm, rank);
    if (smipc_is_alias(comm->context)) {
        smipc_alias_announce(comm->addressees[rank], comm->context);
    }
    return comm->addressees[rank];
}

uint64_t smipc_comm_digest(const smipc_comm_t *comm)
{
    if (!smipc_is_alias(comm->context)) {
        return comm->context;
    }

    const smipc_long_id_t id = smipc_alias_id(comm->context);

    /* Open MPI uses 32 bits of each half, so no two differ in the id and not in this. */
    return (id.high << 32 | id.high >> 32) ^ id.low;
}

void smipc_comms_stop(void)
{
    smipc_map_clear(&by_context, destroy);
    smipc_aliases_stop();
}
