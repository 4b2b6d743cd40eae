/* Between two device buffers that cannot be mapped, in fragments through the sender's bounce
 * buffer, which can. */
#include "config.h"

#include "gpu/scratch.h"
#include "p2p/delivery.h"
#include "p2p/protocols/staged.h"
#include "p2p/reassembly.h"
#include "util/tuning.h"

static uint8_t bounced_type;

/* A sender that has a handle pipelines only because the receiver cannot open handles. */
static bool applies(const smipc_transfer_t *transfer)
{
    return (transfer->flags & transfer->theirs.flags & SMIPC_ON_DEVICE) != 0 &&
           ((transfer->flags & SMIPC_HAS_REGION) == 0 ||
            transfer->request->buffer.memory.sharing != SMIPC_SHARED_BY_HANDLE) &&
           !transfer->peer->refuses_bounce && smipc_peer_allows_ipc(transfer->peer);
}

/* The request stays held, since bounced data may be refused, and dies with the context. */
static void filled(smipc_gpu_copy_t *copy)
{
    smipc_fragment_t *fragment = copy->user_data;

    if (copy->status == SMIPC_OK) {
        smipc_peer_send(fragment->peer, &fragment->header.header, NULL);
    } else {
        smipc_fragment_send_last(fragment, copy->status);
    }
}

static void refused(const smipc_fragment_t *fragment, bool is_transient)
{
    fragment->peer->refuses_bounce |= !is_transient;
    smipc_counters.fallback_bounce++;
    smipc_staged_resend(fragment);
}

static ssize_t step(smipc_transfer_t *transfer)
{
    smipc_peer_t *peer = transfer->peer;
    const smipc_buffer_t *source = &transfer->request->buffer;
    smipc_fragment_header_t header =
        smipc_next_fragment(transfer, bounced_type, smipc_tuning.bounce_fragment_max);
    smipc_scratch_t target;

    if (!smipc_scratch_take(&target, source->memory.context, header.length, SMIPC_SCRATCH_DEVICE) ||
        smipc_gpu_export(&target.buffer, peer->endpoint.local_rank, &header.region) == 0) {
        smipc_scratch_put(&target);
        return peer->bounced_bytes != 0 ? SMIPC_STEP_WAITING : SMIPC_STEP_DECLINED;
    }
    header.header.size =
        (uint16_t)(offsetof(smipc_fragment_header_t, region) + smipc_region_size(&header.region));

    smipc_fragment_t *fragment =
        smipc_fragment_create(peer, transfer->request, &header, target.chunk, &peer->bounced_bytes);

    fragment->refused = refused;
    fragment->copy.done = filled;
    smipc_gpu_copy_mapped(&fragment->copy, source, header.position, &target.mapping, true);
    transfer->offset += header.length;
    return SMIPC_STEP_TAKEN;
}

static bool deliver(smipc_request_t *request, const smipc_fragment_header_t *fragment,
                    const smipc_arrival_t *arrival)
{
    smipc_peer_t *sender = smipc_peer_of(arrival);
    smipc_mapping_t mapping;
    const smipc_map_result_t result = smipc_gpu_map(
        request->buffer.memory.context, sender->endpoint.local_rank, &fragment->region, &mapping);

    if (result != SMIPC_MAPPED) {
        smipc_fragment_release(sender, fragment->cookie,
                               SMIPC_FAILED | (result == SMIPC_MAP_BLOCKED ? SMIPC_TRANSIENT : 0));
        return false;
    }

    smipc_delivery_t *delivery =
        smipc_delivery_begin(request, fragment->position, fragment->length);

    delivery->sender = sender;
    delivery->cookie = fragment->cookie;
    delivery->mapping = mapping;
    smipc_gpu_copy_mapped(&delivery->copy, &request->buffer, fragment->position, &mapping, false);
    return true;
}

static void on_bounced(const smipc_arrival_t *arrival)
{
    smipc_reassemble(arrival, SMIPC_PATH_BOUNCE, deliver);
}

static void start(void)
{
    bounced_type = smipc_am_register(on_bounced);
}

const smipc_protocol_t smipc_protocol_bounce = {
    .name = "bounce",
    .kind = SMIPC_PROTOCOL_PIPELINED,
    .path = SMIPC_PATH_BOUNCE,
    .applies = applies,
    .step = step,
    .fallbacks = &smipc_counters.fallback_bounce,
    .start = start,
};
