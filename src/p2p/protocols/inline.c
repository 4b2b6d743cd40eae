/* From host to host within a node, in fragments that are packed straight into the ring. */
#include "config.h"

#include "p2p/fragment.h"
#include "p2p/reassembly.h"

static bool applies(const smipc_transfer_t *transfer)
{
    return smipc_peer_is_intra_node(transfer->peer) &&
           ((transfer->flags | transfer->theirs.flags) & SMIPC_ON_DEVICE) == 0;
}

static ssize_t step(smipc_transfer_t *transfer)
{
    smipc_endpoint_t *endpoint = &transfer->peer->endpoint;
    const smipc_fragment_header_t fragment =
        smipc_next_fragment(transfer, smipc_data_type, endpoint->fragment_limit);

    if (!smipc_endpoint_try_send(endpoint, &fragment.header, &transfer->request->buffer,
                                 fragment.position, fragment.length)) {
        return SMIPC_STEP_WAITING;
    }
    transfer->offset += fragment.length;
    return (ssize_t)fragment.length;
}

const smipc_protocol_t smipc_protocol_inline = {
    .name = "inline",
    .kind = SMIPC_PROTOCOL_PIPELINED,
    .path = SMIPC_PATH_PIPELINE,
    .applies = applies,
    .step = step,
};
