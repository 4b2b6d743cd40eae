#include "config.h"

#include "p2p/pipeline.h"

#include "p2p/fragment.h"
#include "p2p/protocols/table.h"
#include "p2p/reassembly.h"
#include "util/tuning.h"

static UCS_LIST_HEAD(busy_peers);

void smipc_pipeline_add(smipc_transfer_t *transfer)
{
    if (transfer->length == 0) {
        smipc_transfer_finish(transfer, SMIPC_OK);
    } else {
        smipc_list_move_to_tail(&transfer->peer->pipeline, &transfer->link);
        smipc_list_add_once(&busy_peers, &transfer->peer->pipeline_link);
    }
}

/* Issues the next fragment by the first protocol that will. The last in the table always does. */
static size_t issue(smipc_transfer_t *transfer)
{
    unsigned long long *fallbacks = NULL;

    for (const smipc_protocol_t *protocol = NULL;; fallbacks = protocol->fallbacks) {
        protocol = smipc_protocol_next(transfer, SMIPC_PROTOCOL_PIPELINED, protocol);
        SMIPC_ASSERT(protocol != NULL);
        smipc_transfer_adopt(transfer, protocol);

        const ssize_t work = protocol->step(transfer);

        if (work > 0 && fallbacks != NULL) {
            ++*fallbacks;
        }
        if (work != SMIPC_STEP_DECLINED) {
            return (size_t)work;
        }
    }
}

/* After a failure the rest of the message is written off in one fragment. */
static size_t abandon(smipc_transfer_t *transfer)
{
    smipc_fragment_header_t rest = smipc_next_fragment(transfer, smipc_data_type, SIZE_MAX);

    rest.header.flags = SMIPC_FAILED;
    smipc_peer_send(transfer->peer, &rest.header, transfer->request);
    transfer->offset += rest.length;
    return rest.length;
}

static int serve(smipc_peer_t *peer)
{
    int events = 0;

    for (size_t issued = 0;
         issued < smipc_tuning.issue_budget && smipc_list_has_items(&peer->pipeline); events++) {
        smipc_transfer_t *transfer = ucs_list_head(&peer->pipeline, smipc_transfer_t, link);
        const size_t work =
            transfer->request->status == SMIPC_OK ? issue(transfer) : abandon(transfer);

        if (work == 0) {
            break;
        }
        issued += work;
        SMIPC_ASSERT(transfer->offset <= transfer->length);
        if (transfer->offset == transfer->length) {
            smipc_transfer_finish(transfer, SMIPC_OK);
        } else {
            smipc_list_move_to_tail(&peer->pipeline, &transfer->link);
        }
    }
    return events;
}

static SMIPC_NOINLINE int serve_all(void)
{
    smipc_peer_t *peer = NULL;
    smipc_peer_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(peer, next, &busy_peers, pipeline_link)
    {
        events += serve(peer);
        if (!smipc_list_has_items(&peer->pipeline)) {
            smipc_list_remove(&peer->pipeline_link);
        }
    }
    return events;
}

int smipc_pipeline_progress(void)
{
    return smipc_list_has_items(&busy_peers) ? serve_all() : 0;
}

void smipc_pipeline_stop(void)
{
    smipc_peer_t *peer = NULL;

    ucs_list_for_each(peer, &busy_peers, pipeline_link)
    {
        smipc_transfers_discard(&peer->pipeline);
    }
    ucs_list_head_init(&busy_peers);
}
