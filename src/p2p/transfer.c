#include "config.h"

#include "p2p/transfer.h"

#include "gpu/gpu.h"
#include "p2p/timing.h"
#include "shm/segment.h"
#include "util/free_list.h"

#include <stdio.h>

static smipc_free_list_t spares = {.object_size = sizeof(smipc_transfer_t)};
static UCS_LIST_HEAD(lingering); /* finished sends that a CTS may still name */
static UCS_LIST_HEAD(retired);   /* finished sends whose slot the receiver may still look at */

static void destroy(smipc_transfer_t *transfer)
{
    smipc_pool_put(transfer->slot_chunk);
    smipc_pool_put(transfer->eager_chunk);
    smipc_free_list_put(&spares, transfer);
}

/* Two for every new send, so the list cannot outgrow the sends that were ever in flight at once. */
static void reap_retired(void)
{
    for (int i = 0; i < 2 && smipc_list_has_items(&retired); i++) {
        smipc_transfer_t *transfer = ucs_list_extract_head(&retired, smipc_transfer_t, link);

        if (atomic_load_explicit(&transfer->slot->released, memory_order_acquire) != 0) {
            destroy(transfer); /* NOLINT(clang-analyzer-unix.Malloc): it is off the list */
        } else {
            ucs_list_add_tail(&retired, &transfer->link);
        }
    }
    /* The next send will look at these, and the receiver wrote them last. */
    const ucs_list_link_t *link = retired.next;

    for (int i = 0; i < 2 && link != &retired; i++, link = link->next) {
        smipc_prefetch_for_write(ucs_container_of(link, smipc_transfer_t, link)->slot);
    }
}

static smipc_chunk_t *open_slot(void)
{
    smipc_chunk_t *chunk = smipc_segment_get_chunk(sizeof(smipc_slot_t));

    memset(smipc_segment_at(chunk->address), 0, sizeof(smipc_slot_t));
    return chunk;
}

smipc_transfer_t *smipc_transfer_create(smipc_request_t *request, smipc_peer_t *peer, unsigned end,
                                        size_t length)
{
    smipc_transfer_t *transfer = smipc_free_list_get(&spares);

    memset(transfer, 0, offsetof(smipc_transfer_t, theirs.region));
    ucs_list_head_init(&transfer->link);
    transfer->peer = peer;
    transfer->request = request;
    transfer->end = end;
    transfer->references = 1;
    transfer->length = length;
    if (request != NULL) {
        smipc_request_hold(request);
        if (smipc_settings.stats) {
            smipc_timing_begin(request, end == SMIPC_SENDER);
        }
    }
    if (end == SMIPC_SENDER && smipc_peer_is_intra_node(peer)) {
        reap_retired();
        transfer->slot_chunk = peer->next_slot != NULL ? peer->next_slot : open_slot();
        transfer->slot = smipc_segment_at(transfer->slot_chunk->address);
        peer->next_slot = open_slot();
    }
    if (smipc_settings.nvtx) {
        char text[64];

        snprintf(text, sizeof(text), "smipc: %zu bytes %s rank %u", length,
                 end == SMIPC_SENDER ? "to" : "from", (unsigned)peer->endpoint.name);
        transfer->nvtx_range = smipc_gpu_start_range(text);
    }
    return transfer;
}

static void abort_protocol(smipc_transfer_t *transfer)
{
    if (transfer->protocol != NULL && transfer->protocol->abort != NULL) {
        transfer->protocol->abort(transfer);
    }
}

void smipc_transfer_adopt(smipc_transfer_t *transfer, const smipc_protocol_t *protocol)
{
    if (transfer->protocol == protocol) {
        return;
    }
    SMIPC_ASSERT(transfer->stage < SMIPC_TRANSFER_COPYING);
    abort_protocol(transfer);
    transfer->protocol = protocol;
    if (protocol == NULL) {
        return;
    }
    memset(transfer->state.zeroed, 0, sizeof(transfer->state.zeroed));
    if (transfer->offset == 0) {
        transfer->path = protocol->path;
    }
    if (smipc_settings.verbose >= SMIPC_VERBOSE_CHOICES) {
        fprintf(stderr, "smipc: rank %u: protocol %s\n", (unsigned)smipc_runtime.self,
                protocol->name);
    }
}

void smipc_transfer_finish(smipc_transfer_t *transfer, smipc_status_t status)
{
    SMIPC_ASSERT(transfer->stage != SMIPC_TRANSFER_FINISHED);
    smipc_list_remove(&transfer->link);
    abort_protocol(transfer);
    transfer->stage = SMIPC_TRANSFER_FINISHED;
    if (transfer->rndv_data != NULL) {
        transfer->peer->endpoint.lane->drop(transfer->rndv_data);
    }
    if (smipc_settings.nvtx) {
        smipc_gpu_end_range(transfer->nvtx_range);
    }
    if (transfer->request != NULL) {
        const smipc_path_t path = transfer->length == 0 ? SMIPC_PATH_EAGER : transfer->path;

        smipc_peer_count(transfer->peer, transfer->end == SMIPC_SENDER, path, transfer->length);
        if (smipc_settings.stats) {
            smipc_timing_set_path(transfer->request, smipc_peer_path(transfer->peer, path));
        }
        smipc_request_release(transfer->request, status);
    }
    if (transfer->end == SMIPC_SENDER && !transfer->has_cts) {
        ucs_list_add_tail(&lingering, &transfer->link);
    }
    smipc_transfer_unreference(transfer);
}

void smipc_transfer_release_slot(smipc_transfer_t *transfer)
{
    SMIPC_ASSERT(atomic_load(&transfer->slot->released) == 0);
    transfer->has_released_slot = true;
    atomic_store_explicit(&transfer->slot->released, 1, memory_order_release);
}

void smipc_transfer_unreference(smipc_transfer_t *transfer)
{
    SMIPC_ASSERT(transfer->references > 0);
    if (--transfer->references != 0) {
        return;
    }
    SMIPC_ASSERT(transfer->stage == SMIPC_TRANSFER_FINISHED);
    SMIPC_ASSERT(transfer->slot == NULL || transfer->has_released_slot ||
                 smipc_slot_state(transfer->slot) > SMIPC_SLOT_CLAIMED);
    ucs_list_del(&transfer->link);
    if (transfer->slot_chunk != NULL) {
        ucs_list_add_tail(&retired, &transfer->link);
        return;
    }
    if (transfer->slot != NULL && !transfer->has_released_slot) {
        smipc_transfer_release_slot(transfer);
    }
    destroy(transfer);
}

void smipc_transfers_discard(ucs_list_link_t *list)
{
    smipc_transfer_t *transfer = NULL;
    smipc_transfer_t *next = NULL;

    ucs_list_for_each_safe(transfer, next, list, link)
    {
        destroy(transfer);
    }
    ucs_list_head_init(list);
}

void smipc_transfers_stop(void)
{
    smipc_transfers_discard(&lingering);
    smipc_transfers_discard(&retired);
    smipc_free_list_clear(&spares);
}
