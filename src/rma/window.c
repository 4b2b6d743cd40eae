#include "config.h"

#include "rma/window.h"

#include "shm/segment.h"
#include "util/background.h"

#define VOTE_SERIES UINT32_MAX /* which no collective has */

static smipc_map_t by_context;

smipc_window_t *smipc_rma_window_create(smipc_comm_t *comm, int rank, bool is_dynamic,
                                        smipc_rma_combiner_t combine, smipc_rma_member_info_t *own)
{
    smipc_window_t *window = smipc_allocate(sizeof(*window));

    *window = (smipc_window_t){
        .comm = comm,
        .rank = rank,
        .is_dynamic = is_dynamic,
        .combine = combine,
        .control = smipc_segment_get_chunk(sizeof(smipc_rma_control_t)),
        .members = smipc_allocate_zeroed((size_t)comm->size * sizeof(*window->members)),
        .worker = SMIPC_RMA_NO_RANK,
        .vote = smipc_vote_open(comm, rank, VOTE_SERIES),
    };
    for (int each = 0; each < comm->size; each++) {
        smipc_rma_member_t *member = &window->members[each];

        member->window = window;
        member->rank = each;
        member->peer = smipc_comm_peer(comm, each);
        ucs_list_head_init(&member->waiting_link);
        ucs_list_head_init(&member->started);
        ucs_list_head_init(&member->queued);
        ucs_list_head_init(&member->busy_link);
        ucs_list_head_init(&member->atomics);
    }
    own->control = window->control->address;
    own->context = comm->context;
    smipc_rma_self(window)->control =
        memset(smipc_segment_at(own->control), 0, sizeof(smipc_rma_control_t));
    *smipc_map_insert(&by_context, comm->context) = window;
    return window;
}

void smipc_rma_window_introduce(smipc_window_t *window, const smipc_rma_member_info_t *infos)
{
    window->neighbours =
        smipc_allocate_zeroed((size_t)smipc_segment.local_size * sizeof(*window->neighbours));
    for (int rank = 0; rank < window->comm->size; rank++) {
        smipc_rma_member_t *member = &window->members[rank];

        member->info = infos[rank];
        if (member->peer->endpoint.local_rank != SMIPC_NOT_LOCAL) {
            member->control = smipc_segment_at(member->info.control);
            window->neighbours[window->neighbour_count++].member = member;
        }
    }
}

void smipc_rma_window_hold(smipc_window_t *window)
{
    if (!window->is_held) {
        window->is_held = true;
        smipc_background_hold();
    }
}

void smipc_rma_window_destroy(smipc_window_t *window)
{
    SMIPC_ASSERT(window->operations == 0 && window->unsent == 0);
    if (window->is_held) {
        smipc_background_release();
    }
    smipc_map_take(&by_context, window->comm->context);
    smipc_vote_close(window->vote);
    smipc_pool_put(window->control);
    smipc_pool_put(window->table);
    free(window->regions);
    free(window->neighbours);
    free(window->members);
    free(window);
}

void smipc_rma_windows_stop(void)
{
    smipc_map_clear(&by_context, NULL);
}

static void sent(void *window, smipc_status_t status)
{
    (void)status;
    ((smipc_window_t *)window)->unsent--;
}

void smipc_rma_send(smipc_rma_member_t *to, const smipc_header_t *header)
{
    to->window->unsent++;
    smipc_endpoint_send(&to->peer->endpoint, header,
                        &(smipc_payload_t){.done = sent, .user_data = to->window});
}

void smipc_rma_notify(smipc_rma_member_t *to, uint8_t type, uint8_t flags, uint32_t value)
{
    const smipc_window_t *window = to->window;
    const smipc_rma_notice_t notice = {
        {type, flags, sizeof(notice)}, (uint32_t)to->info.context, window->rank, value};

    smipc_rma_send(to, &notice.header);
}

smipc_rma_member_t *smipc_rma_sender_of(const smipc_arrival_t *arrival)
{
    const smipc_rma_notice_t *notice = (const smipc_rma_notice_t *)arrival->header;
    const smipc_window_t *window = smipc_map_find(&by_context, notice->context);

    SMIPC_ASSERT(window != NULL);
    return &window->members[notice->source];
}
