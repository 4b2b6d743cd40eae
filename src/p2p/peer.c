#include "config.h"

#include "p2p/peer.h"

#include "lane/table.h"
#include "shm/segment.h"
#include "shm/single_copy.h"

#include <stdio.h>

smipc_peer_t **smipc_local_peers;

static smipc_map_t by_name;

static smipc_peer_t *create(smipc_name_t name, int local_rank)
{
    smipc_peer_t *peer = smipc_allocate(sizeof(*peer));

    *peer = (smipc_peer_t){.credit = smipc_settings.unexpected_limit};
    ucs_list_head_init(&peer->pipeline);
    ucs_list_head_init(&peer->pipeline_link);
    smipc_lanes_connect(&peer->endpoint, name, local_rank);
    *smipc_map_insert(&by_name, name) = peer;
    return peer;
}

void smipc_peer_add_local(smipc_name_t name, int local_rank)
{
    SMIPC_ASSERT(smipc_map_find(&by_name, name) == NULL);
    if (smipc_local_peers == NULL) {
        smipc_local_peers =
            smipc_allocate_zeroed((size_t)smipc_segment.local_size * sizeof(*smipc_local_peers));
    }
    smipc_local_peers[local_rank] = create(name, local_rank);
}

smipc_peer_t *smipc_peer_named(smipc_name_t name)
{
    smipc_peer_t *peer = smipc_map_find(&by_name, name);

    return peer != NULL ? peer : create(name, SMIPC_NOT_LOCAL);
}

static void destroy(void *peer)
{
    smipc_pool_put(((smipc_peer_t *)peer)->next_slot);
    free(((smipc_peer_t *)peer)->partial_message);
    free(peer);
}

void smipc_peers_stop(void)
{
    smipc_map_clear(&by_name, destroy);
    free(smipc_local_peers);
    smipc_local_peers = NULL;
}

bool smipc_peer_allows_single_copy(smipc_peer_t *peer, bool write)
{
    if (smipc_settings.single_copy && peer->single_copy[write] == SMIPC_UNTRIED) {
        peer->single_copy[write] = smipc_single_copy_works(peer->endpoint.local_rank, write)
                                       ? SMIPC_GRANTED
                                       : SMIPC_DENIED;
    }
    return peer->single_copy[write] == SMIPC_GRANTED;
}

void smipc_peer_send_control(smipc_peer_t *peer, uint8_t type, uint8_t flags, uint64_t value)
{
    const smipc_control_t control = {{type, flags, sizeof(control)}, value};

    smipc_peer_send(peer, &control.header, NULL);
}

void smipc_peer_trace(const smipc_peer_t *peer, bool is_send, smipc_path_t path, size_t length)
{
    fprintf(stderr, "smipc: rank %u: %s %zu bytes %s rank %u%s, path %s\n",
            (unsigned)smipc_runtime.self, is_send ? "sent" : "received", length,
            is_send ? "to" : "from", (unsigned)peer->endpoint.name,
            smipc_is_in_own_job(peer->endpoint.name) ? "" : " of another job",
            smipc_path_names[path]);
}
