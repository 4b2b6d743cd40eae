#include "config.h"

#include "gpu/cuda/ipc/export_descriptor.h"

#include "gpu/cuda/driver/hooks.h"
#include "gpu/cuda/driver/unmaps.h"
#include "gpu/cuda/ipc/shareable.h"
#include "gpu/cuda/memory/classify.h"
#include "gpu/gpu.h"
#include "shm/segment.h"
#include "util/tuning.h"

static size_t kept_count;

static smipc_answer_t make_parcel(smipc_gpu_context_t *context, smipc_allocation_t *allocation,
                                  smipc_fd_parcel_t *parcel)
{
    if (!smipc_gpu_push_context(context)) {
        return SMIPC_ANSWER_NEVER;
    }

    const smipc_answer_t answer = smipc_shareable_export(allocation, parcel);

    smipc_gpu_pop_context();
    if (answer == SMIPC_ANSWER_NEVER) {
        allocation->sharing = SMIPC_SHARED_NOT;
    }
    return answer;
}

/* If unmaps go unheard, the only safe time to make the descriptor is now. */
bool smipc_descriptor_prepare(smipc_descriptor_t *descriptor, smipc_gpu_context_t *context,
                              smipc_allocation_t *allocation)
{
    descriptor->unmaps_before = smipc_unmaps_announced;
    if (smipc_hooks_hear(SMIPC_HOOK_FREES) || descriptor->kept >= 0) {
        return true;
    }

    smipc_fd_parcel_t parcel = {.descriptor = -1};

    if (kept_count >= smipc_tuning.descriptors_kept ||
        make_parcel(context, allocation, &parcel) != SMIPC_ANSWER_SENT) {
        return false;
    }
    descriptor->kept = parcel.descriptor;
    kept_count++;
    return true;
}

/* An unmap may have ended since the caller last asked the driver. */
static smipc_answer_t make_parcel_between_unmaps(const smipc_descriptor_t *descriptor,
                                                 smipc_gpu_context_t *context,
                                                 smipc_allocation_t *allocation,
                                                 smipc_fd_parcel_t *parcel)
{
    uint64_t id = 0;

    if (!smipc_unmaps_hold(allocation->base, allocation->size, descriptor->unmaps_before)) {
        return SMIPC_ANSWER_LATER;
    }

    const smipc_answer_t answer =
        smipc_memory_identify(allocation->base, &id) && id == descriptor->buffer_id
            ? make_parcel(context, allocation, parcel)
            : SMIPC_ANSWER_NEVER;

    smipc_unmaps_release();
    return answer;
}

smipc_answer_t smipc_descriptor_send(const smipc_descriptor_t *descriptor,
                                     smipc_gpu_context_t *context, smipc_allocation_t *allocation,
                                     int local_rank)
{
    smipc_fd_parcel_t parcel = {{(uint64_t)smipc_segment.self, allocation->id, {0}},
                                descriptor->kept};

    if (descriptor->kept >= 0) {
        return smipc_shareable_send(&parcel, local_rank);
    }
    if (!smipc_context_is_alive(context)) {
        return SMIPC_ANSWER_NEVER;
    }

    smipc_answer_t answer =
        allocation->sharing == SMIPC_SHARED_BY_VMM
            ? make_parcel_between_unmaps(descriptor, context, allocation, &parcel)
            : make_parcel(context, allocation, &parcel);

    if (answer == SMIPC_ANSWER_SENT) {
        answer = smipc_shareable_send(&parcel, local_rank);
    }
    smipc_fd_close(&parcel.descriptor);
    return answer;
}

void smipc_descriptor_forget(smipc_descriptor_t *descriptor)
{
    kept_count -= descriptor->kept >= 0 ? 1 : 0;
    smipc_fd_close(&descriptor->kept);
}
