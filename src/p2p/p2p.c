#include "config.h"

#include "p2p/p2p.h"

#include "p2p/credit.h"
#include "p2p/fragment.h"
#include "p2p/pieces.h"
#include "p2p/pipeline.h"
#include "p2p/protocols/staged.h"
#include "p2p/protocols/table.h"
#include "p2p/reassembly.h"
#include "p2p/receive.h"
#include "p2p/rendezvous.h"
#include "p2p/sharing.h"
#include "p2p/stall.h"
#include "p2p/timing.h"
#include "p2p/vote.h"

static smipc_endpoint_t *endpoint_of(smipc_name_t name)
{
    return &smipc_peer_named(name)->endpoint;
}

static void lost(smipc_endpoint_t *endpoint, const char *error)
{
    size_t cursor = 0;

    for (const smipc_comm_t *comm; (comm = smipc_comm_next(&cursor)) != NULL;) {
        if (smipc_comm_includes(comm, endpoint->name)) {
            smipc_fatal("peer-lost", (unsigned)endpoint->name, error);
        }
    }
}

const smipc_lane_callbacks_t smipc_p2p_lane_callbacks = {endpoint_of, smipc_am_dispatch, lost};

void smipc_p2p_start(void)
{
    smipc_receive_start();
    smipc_pieces_start();
    smipc_rendezvous_start();
    smipc_reassembly_start();
    smipc_fragments_start();
    smipc_credit_start();
    smipc_stall_start();
    smipc_sharing_start();
    smipc_votes_start();
    smipc_protocols_start();
}

int smipc_p2p_progress(void)
{
    int events = smipc_sharing_progress();

    events += smipc_rendezvous_progress();
    smipc_stall_progress();
    events += smipc_staged_progress();
    return events + smipc_pipeline_progress();
}

void smipc_p2p_drain(void)
{
    size_t cursor = 0;

    for (smipc_comm_t *comm; (comm = smipc_comm_next(&cursor)) != NULL;) {
        smipc_discard_unexpected(comm);
    }
}

void smipc_p2p_stop(void)
{
    smipc_comms_stop();
    smipc_protocols_stop();
    smipc_rendezvous_stop();
    smipc_pipeline_stop();
    smipc_fragments_stop();
    smipc_transfers_stop();
    smipc_timings_discard();
    smipc_stall_stop();
    smipc_votes_stop();
    smipc_peers_stop();
    ucs_list_head_init(&smipc_completed_requests);
}
