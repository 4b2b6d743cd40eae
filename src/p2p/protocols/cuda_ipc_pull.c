#include "config.h"

#include "p2p/protocols/cuda_ipc_pull.h"

#include "gpu/copy.h"
#include "gpu/gpu.h"
#include "p2p/copier.h"
#include "p2p/timing.h"
#include "util/free_list.h"

enum {
    PULLS_PER_RUN = 16
};

typedef struct pull {
    smipc_request_t *request;
    smipc_slot_t *slot;
    bool has_released_slot;
    smipc_gpu_copy_t copy;
} pull_t;

/* Pulls from one allocation. It holds the mapping until the last of them has ended. */
typedef struct run {
    ucs_list_link_t link;
    smipc_peer_t *peer;
    uint64_t allocation;
    uint64_t shift; /* from the sender's addresses to the mapping's */
    size_t first_length;
    size_t started;
    size_t ended;
    smipc_mapping_t mapping;
    pull_t pulls[PULLS_PER_RUN];
} run_t;

static smipc_free_list_t spares = {.object_size = sizeof(run_t)};
static UCS_LIST_HEAD(runs);
static run_t *open_run; /* the one that the next pull may join, or NULL */

static SMIPC_NOINLINE void end_run(run_t *run)
{
    if (open_run == run) {
        open_run = NULL;
    }
    smipc_gpu_unmap(&run->mapping);
    ucs_list_del(&run->link);
    smipc_free_list_put(&spares, run);
}

static void copied(smipc_gpu_copy_t *copy)
{
    const pull_t *pull = ucs_container_of(copy, pull_t, copy);
    run_t *run = copy->user_data;

    if (copy->status != SMIPC_OK) {
        smipc_slot_advance(pull->slot, SMIPC_SLOT_FAILED, SMIPC_PATH_IPC);
        if (!pull->has_released_slot) {
            smipc_slot_release(pull->slot);
        }
    }
    smipc_peer_count(run->peer, false, SMIPC_PATH_IPC, copy->length);
    smipc_request_release(pull->request, copy->status);
    if (++run->ended == run->started) {
        end_run(run);
    }
}

/* Claims the slot too, unless it returns NULL. A first mapping can be slow or fail, so that is left
 * to a transfer. */
static SMIPC_NOINLINE run_t *begin_run(const smipc_request_t *request, smipc_peer_t *peer,
                                       smipc_slot_t *slot, const smipc_rndv_descriptor_t *theirs)
{
    smipc_gpu_context_t *context = request->buffer.memory.context;
    const int other = peer->endpoint.local_rank;
    smipc_region_t region;

    if ((theirs->flags & SMIPC_HAS_REGION) == 0 || theirs->region.shape.roots != 0 ||
        !smipc_settings.ipc_cache) {
        return NULL;
    }
    memcpy(&region, &theirs->region, smipc_region_size(&theirs->region));
    if (!smipc_is_preferred_copier(&request->buffer, &region, request->received, other, false) ||
        !smipc_gpu_is_mapped(context, other, &region) ||
        !smipc_slot_leave_open(slot, SMIPC_SLOT_CLAIMED, SMIPC_PATH_IPC)) {
        return NULL;
    }

    run_t *run = smipc_free_list_get(&spares);

    if (smipc_gpu_map(context, other, &region, &run->mapping) != SMIPC_MAPPED) {
        smipc_slot_advance(slot, SMIPC_SLOT_OPEN, SMIPC_PATH_IPC);
        smipc_free_list_put(&spares, run);
        return NULL;
    }
    run->peer = peer;
    run->allocation = region.data.id;
    run->shift = run->mapping.view.origin - region.origin;
    run->first_length = request->received;
    run->started = run->ended = 0;
    ucs_list_add_tail(&runs, &run->link);
    smipc_gpu_note_copy(context, other, false);
    open_run = (theirs->flags & SMIPC_MAPPED_WHOLE) != 0 ? run : NULL;
    return run;
}

/* Whatever made this end the one to copy the run's first message also holds for a contiguous
 * message of that length or less. */
static bool can_join(const run_t *run, const smipc_request_t *request, const smipc_peer_t *peer,
                     const smipc_rndv_descriptor_t *theirs)
{
    return run != NULL && run->started < PULLS_PER_RUN && run->peer == peer &&
           (theirs->flags & SMIPC_MAPPED_WHOLE) != 0 && run->allocation == theirs->region.data.id &&
           run->mapping.context == request->buffer.memory.context &&
           request->buffer.layout == NULL && request->received <= run->first_length;
}

bool smipc_cuda_ipc_pull(smipc_request_t *request, smipc_peer_t *peer, smipc_slot_t *slot,
                         const smipc_rndv_descriptor_t *theirs)
{
    run_t *run = open_run;

    if (can_join(run, request, peer, theirs)) {
        if (!smipc_slot_leave_open(slot, SMIPC_SLOT_CLAIMED, SMIPC_PATH_IPC)) {
            return false;
        }
        run->mapping.view.origin = theirs->region.origin + run->shift;
        smipc_counters.import_hits++;
    } else if ((run = begin_run(request, peer, slot, theirs)) == NULL) {
        return false;
    }

    pull_t *pull = &run->pulls[run->started++];

    smipc_request_hold(request);
    if (smipc_settings.stats) {
        smipc_timing_begin(request, false);
        smipc_timing_set_path(request, SMIPC_PATH_IPC);
    }
    smipc_counters.ipc_pulls++;
    pull->request = request;
    pull->slot = slot;
    pull->copy.length = request->received;
    pull->copy.done = copied;
    pull->copy.user_data = run;
    smipc_gpu_copy_mapped(&pull->copy, &request->buffer, 0, &run->mapping, false);
    pull->has_released_slot = pull->copy.status == SMIPC_OK;
    if (pull->has_released_slot) {
        slot->accepted = pull->copy.length;
        slot->flag = pull->copy.flag;
        slot->sequence = pull->copy.sequence;
        smipc_slot_release(slot);
        smipc_slot_advance(slot, SMIPC_SLOT_LAUNCHED, SMIPC_PATH_IPC);
    }
    return true;
}

void smipc_cuda_ipc_drop_pulls(void)
{
    run_t *run = NULL;
    run_t *next = NULL;

    ucs_list_for_each_safe(run, next, &runs, link)
    {
        free(run);
    }
    ucs_list_head_init(&runs);
    smipc_free_list_clear(&spares);
    open_run = NULL;
}
