#include "config.h"

#include "p2p/transfer.h"

#include "gpu/gpu.h"
#include "p2p/timing.h"
#include "shm/segment.h"
#include "util/free_list.h"

#include <stdio.h>

enum {
    SPARE_SLOTS = 256
};

static smipc_chunk_t *spare_slots[SPARE_SLOTS]; /* all open */
static size_t spare_slot_count;
static smipc_free_list_t spares = {.object_size = sizeof(smipc_transfer_t)};
static UCS_LIST_HEAD(lingering); /* finished sends that a CTS may still name */
static UCS_LIST_HEAD(retired);   /* finished sends whose slot the receiver may still look at */

static SMIPC_NOINLINE void destroy(smipc_transfer_t *transfer)
{
    smipc_pool_put(transfer->slot_chunk);
    smipc_pool_put(transfer->eager_chunk);
    smipc_free_list_put(&spares, transfer);
}

/* For a send whose slot has been released. Opening it now spares the next send a cache miss. */
static inline void recycle(smipc_transfer_t *transfer)
{
    if (transfer->eager_chunk != NULL || spare_slot_count == SPARE_SLOTS) {
        destroy(transfer);
        return;
    }
    memset(transfer->slot, 0, sizeof(smipc_slot_t));
    spare_slots[spare_slot_count++] = transfer->slot_chunk;
    smipc_free_list_put(&spares, transfer);
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): what is freed is off the list */
/* Two for every new send, so the list cannot outgrow the sends that were ever in flight at once. */
static SMIPC_NOINLINE void reap_retired(void)
{
    for (int i = 0; i < 2 && smipc_list_has_items(&retired); i++) {
        smipc_transfer_t *transfer = ucs_list_extract_head(&retired, smipc_transfer_t, link);

        if (smipc_slot_is_released(transfer->slot)) {
            recycle(transfer);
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
/* NOLINTEND(clang-analyzer-unix.Malloc) */

static SMIPC_NOINLINE smipc_chunk_t *open_new_slot(void)
{
    smipc_chunk_t *chunk = smipc_segment_get_chunk(sizeof(smipc_slot_t));

    memset(smipc_segment_at(chunk->address), 0, sizeof(smipc_slot_t));
    return chunk;
}

static inline smipc_chunk_t *open_slot(void)
{
    return spare_slot_count != 0 ? spare_slots[--spare_slot_count] : open_new_slot();
}

static SMIPC_NOINLINE void start_range(smipc_transfer_t *transfer)
{
    char text[64];

    snprintf(text, sizeof(text), "smipc: %zu bytes %s rank %u", transfer->length,
             transfer->end == SMIPC_SENDER ? "to" : "from",
             (unsigned)transfer->peer->endpoint.name);
    transfer->nvtx_range = smipc_gpu_start_range(text);
}

smipc_transfer_t *smipc_transfer_create(smipc_request_t *request, smipc_peer_t *peer, unsigned end,
                                        size_t length)
{
    static const smipc_transfer_t blank = {.references = 1};
    smipc_transfer_t *transfer = smipc_free_list_get(&spares);

    memcpy(transfer, &blank, offsetof(smipc_transfer_t, theirs.region));
    ucs_list_head_init(&transfer->link);
    transfer->peer = peer;
    transfer->request = request;
    transfer->end = end;
    transfer->length = length;
    if (request != NULL) {
        smipc_request_hold(request);
        if (smipc_settings.stats) {
            smipc_timing_begin(request, end == SMIPC_SENDER);
        }
    }
    if (end == SMIPC_SENDER && smipc_peer_is_intra_node(peer)) {
        if (smipc_list_has_items(&retired)) {
            reap_retired();
        }
        transfer->slot_chunk = peer->next_slot != NULL ? peer->next_slot : open_slot();
        transfer->slot = smipc_segment_at(transfer->slot_chunk->address);
        peer->next_slot = open_slot();
    }
    if (smipc_settings.nvtx) {
        start_range(transfer);
    }
    return transfer;
}

void smipc_transfer_trace(const smipc_transfer_t *transfer)
{
    fprintf(stderr, "smipc: rank %u: protocol %s\n", (unsigned)smipc_runtime.self,
            transfer->protocol->name);
}

void smipc_transfer_finish(smipc_transfer_t *transfer, smipc_status_t status)
{
    SMIPC_ASSERT(transfer->stage != SMIPC_TRANSFER_FINISHED);
    smipc_list_remove(&transfer->link);
    smipc_transfer_abort_protocol(transfer);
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
    transfer->has_released_slot = true;
    smipc_slot_release(transfer->slot);
}

void smipc_transfer_retire(smipc_transfer_t *transfer)
{
    SMIPC_ASSERT(transfer->stage == SMIPC_TRANSFER_FINISHED);
    SMIPC_ASSERT(transfer->slot == NULL || transfer->has_released_slot ||
                 smipc_slot_state(transfer->slot) > SMIPC_SLOT_CLAIMED);
    ucs_list_del(&transfer->link);
    if (transfer->slot_chunk == NULL) {
        if (transfer->slot != NULL && !transfer->has_released_slot) {
            smipc_transfer_release_slot(transfer);
        }
        destroy(transfer);
    } else if (smipc_slot_is_released(transfer->slot)) {
        recycle(transfer);
    } else {
        ucs_list_add_tail(&retired, &transfer->link);
    }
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
    while (spare_slot_count != 0) {
        smipc_pool_put(spare_slots[--spare_slot_count]);
    }
    smipc_free_list_clear(&spares);
}
