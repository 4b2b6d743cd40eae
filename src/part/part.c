#include "config.h"

#include "part/part.h"

#include "part/enqueue.h"
#include "part/link.h"
#include "part/memory.h"
#include "part/runs.h"

typedef struct open_header {
    smipc_part_header_t part;
    uint64_t digest;
    uint64_t pieces;
    uint64_t length;
    int32_t tag;
} open_header_t;

/* This process's requests with one peer. */
typedef struct partner {
    smipc_map_t sends; /* by id, as are the next */
    smipc_map_t receives;
    ucs_list_link_t posted;     /* receives whose send has not been heard of */
    ucs_list_link_t unexpected; /* and the reverse */
} partner_t;

static smipc_map_t partners; /* by peer */
static smipc_map_t by_owner;
static smipc_map_t all_parts; /* by address */

static partner_t *partner_of(const smipc_peer_t *peer)
{
    partner_t *partner = smipc_map_find(&partners, (uintptr_t)peer);

    if (partner == NULL) {
        partner = smipc_allocate_zeroed(sizeof(*partner));
        ucs_list_head_init(&partner->posted);
        ucs_list_head_init(&partner->unexpected);
        *smipc_map_insert(&partners, (uintptr_t)peer) = partner;
    }
    return partner;
}

static smipc_part_t *allocate(smipc_peer_t *peer, uint64_t digest, int32_t tag)
{
    smipc_part_t *part = smipc_allocate(sizeof(*part));

    *part = (smipc_part_t){.peer = peer, .digest = digest, .tag = tag};
    ucs_list_head_init(&part->unmatched_link);
    ucs_list_head_init(&part->busy_link);
    ucs_list_head_init(&part->waiting_runs);
    ucs_list_head_init(&part->running_runs);
    ucs_list_head_init(&part->ended_runs);
    *smipc_map_insert(&all_parts, (uintptr_t)part) = part;
    return part;
}

static void free_part(void *value)
{
    smipc_part_t *part = value;

    smipc_runs_drop(part);
    free(part->finished);
    free(part);
}

static void set_pieces(smipc_part_t *part, size_t pieces, size_t length)
{
    part->pieces = pieces;
    part->piece_size = length / pieces;
    part->finished = smipc_allocate_zeroed(2 * pieces * sizeof(*part->finished));
    part->taken_up = part->finished + pieces;
}

/* A receive that was freed unmatched stays to take its send, or later ones would be paired wrongly.
 * Memory that the other end's kernels may write to stays until that end has been closed too. */
static void destroy_if_unused(smipc_part_t *part)
{
    if (!part->is_released || !part->is_matched ||
        (part->link != NULL && part->link->is_exposed && !part->is_peer_closed)) {
        return;
    }
    if (part->peer != NULL) {
        partner_t *partner = partner_of(part->peer);

        smipc_map_take(part->plan.is_send ? &partner->sends : &partner->receives, part->id);
    }
    smipc_list_remove(&part->busy_link);
    smipc_link_destroy(part);
    free_part(smipc_map_take(&all_parts, (uintptr_t)part));
}

static smipc_part_t *take_first(ucs_list_link_t *list, uint64_t digest, int32_t tag)
{
    smipc_part_t *part = NULL;

    ucs_list_for_each(part, list, unmatched_link)
    {
        if (part->digest == digest && part->tag == tag) {
            smipc_list_remove(&part->unmatched_link);
            return part;
        }
    }
    return NULL;
}

static void match(smipc_part_t *part)
{
    const size_t sent = part->pieces * part->piece_size;

    part->is_matched = true;
    smipc_part_mark_busy(part);
    if (part->is_closed) {
        smipc_part_signal(part, SMIPC_PART_CLOSE, 0);
        destroy_if_unused(part);
    } else if (part->failure != SMIPC_PART_FINE) {
        smipc_part_signal(part, SMIPC_PART_FAIL, 0);
    } else if (sent != part->plan.buffer.length) {
        smipc_warn("part-sizes-differ", (unsigned)smipc_runtime.self, part->plan.rank, part->tag,
                   sent, part->plan.buffer.length);
        smipc_part_fail(part, SMIPC_PART_WRONG_SIZE);
    }
}

static void on_open(smipc_peer_t *peer, const open_header_t *open)
{
    partner_t *partner = partner_of(peer);
    smipc_part_t *posted = take_first(&partner->posted, open->digest, open->tag);
    smipc_part_t *part = posted != NULL ? posted : allocate(peer, open->digest, open->tag);

    part->id = open->part.id;
    set_pieces(part, open->pieces, open->length);
    *smipc_map_insert(&partner->receives, part->id) = part;
    if (posted != NULL) {
        match(part);
    } else {
        ucs_list_add_tail(&partner->unexpected, &part->unmatched_link);
    }
}

static void on_message(const smipc_arrival_t *arrival)
{
    const smipc_part_header_t *message = (const smipc_part_header_t *)arrival->header;
    const partner_t *partner = partner_of(smipc_peer_of(arrival));
    smipc_part_t *part =
        smipc_map_find(message->is_from_sender ? &partner->receives : &partner->sends, message->id);

    if (message->subject == SMIPC_PART_OPEN) {
        on_open(smipc_peer_of(arrival), (const open_header_t *)message);
    } else if (part == NULL) {
        return; /* it has been freed, and has said so */
    } else if (message->subject == SMIPC_PART_RUN) {
        smipc_runs_arrive(part, message);
    } else if (message->subject == SMIPC_PART_FAIL) {
        smipc_part_fail(part, SMIPC_PART_PEER_FAILED);
    } else if (message->subject == SMIPC_PART_CLOSE) {
        part->is_peer_closed = true;
        destroy_if_unused(part);
    } else {
        smipc_link_arrive(part, message);
    }
}

void smipc_parts_start(void)
{
    smipc_part_type = smipc_am_register(on_message);
}

static void open_send(smipc_part_t *part)
{
    static uint64_t last_id;
    open_header_t open = {.digest = part->digest,
                          .pieces = part->pieces,
                          .length = part->plan.buffer.length,
                          .tag = part->tag};

    part->id = ++last_id;
    *smipc_map_insert(&partner_of(part->peer)->sends, part->id) = part;
    smipc_part_tell(part, SMIPC_PART_OPEN, &open.part, sizeof(open));
}

smipc_part_t *smipc_part_create(const smipc_part_plan_t *plan)
{
    smipc_peer_t *peer = plan->comm != NULL ? smipc_comm_peer(plan->comm, plan->rank) : NULL;
    const uint64_t digest = plan->comm != NULL ? smipc_comm_digest(plan->comm) : 0;
    const bool is_receive = peer != NULL && !plan->is_send;
    smipc_part_t *awaited =
        is_receive ? take_first(&partner_of(peer)->unexpected, digest, plan->tag) : NULL;
    smipc_part_t *part = awaited != NULL ? awaited : allocate(peer, digest, plan->tag);

    part->plan = *plan;
    *smipc_map_insert(&by_owner, (uintptr_t)plan->owner) = part;
    if (plan->buffer.on_device) {
        smipc_gpu_bind(&part->plan.buffer);
    }
    if (!is_receive) {
        set_pieces(part, plan->partitions, plan->buffer.length);
        part->is_matched = true;
        if (peer != NULL) {
            open_send(part);
        }
    } else if (awaited != NULL) {
        match(part);
    } else {
        ucs_list_add_tail(&partner_of(peer)->posted, &part->unmatched_link);
    }
    smipc_part_fail_with(part, part->plan.buffer.status);
    return part;
}

smipc_part_t *smipc_part_find(const void *owner)
{
    return smipc_map_find(&by_owner, (uintptr_t)owner);
}

void smipc_part_close(smipc_part_t *part)
{
    smipc_map_take(&by_owner, (uintptr_t)part->plan.owner);
    if (part->peer != NULL && part->is_matched) {
        smipc_part_failure(part);
        smipc_runs_advance(part);
        smipc_part_signal(part, SMIPC_PART_CLOSE, 0);
    }
    part->is_closed = true;
    part->is_active = false;
    smipc_part_mark_busy(part);
}

/* A sender that has yet to hear of the failure may still send, and wait for its receives. */
bool smipc_part_release(smipc_part_t *part)
{
    const bool drains = part->failure != SMIPC_PART_FINE && !part->plan.is_send &&
                        part->peer != NULL && part->is_matched;

    if (smipc_runs_are_running(part) ||
        (drains && (!part->is_peer_closed || smipc_list_has_items(&part->waiting_runs)))) {
        return false;
    }
    part->is_released = true;
    smipc_link_close(part);
    destroy_if_unused(part);
    return true;
}

/* Kernels report through memory, so their requests are always looked at. */
int smipc_parts_serve(void)
{
    smipc_part_t *part = NULL;
    smipc_part_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(part, next, &smipc_busy_parts, busy_link)
    {
        const bool is_usable = part->is_matched && !part->is_released;

        if (is_usable) {
            smipc_part_failure(part);
            events += smipc_runs_advance(part);
            events += smipc_link_is_due(part) ? smipc_link_advance(part) : 0;
        }
        if (!is_usable ||
            (part->staging == NULL && !smipc_runs_are_running(part) && !smipc_link_is_due(part))) {
            smipc_list_remove(&part->busy_link);
        }
    }
    return events;
}

void smipc_parts_leave_gpu(void)
{
    size_t cursor = 0;

    for (smipc_part_t *part; (part = smipc_map_next(&all_parts, &cursor)) != NULL;) {
        smipc_link_destroy(part);
    }
    smipc_part_memory_stop();
    smipc_parts_forget_streams();
}

static void free_partner(void *value)
{
    partner_t *partner = value;

    smipc_map_clear(&partner->sends, NULL);
    smipc_map_clear(&partner->receives, NULL);
    free(partner);
}

void smipc_parts_stop(void)
{
    smipc_map_clear(&all_parts, free_part);
    smipc_map_clear(&by_owner, NULL);
    smipc_map_clear(&partners, free_partner);
    ucs_list_head_init(&smipc_busy_parts);
}
