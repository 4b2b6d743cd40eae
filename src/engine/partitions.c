#include "config.h"

#include "engine/partitions.h"

#include "engine/progress.h"
#include "engine/progress_thread.h"
#include "gpu/stream.h"
#include "part/link.h"
#include "util/tuning.h"

static void await_other_end(smipc_part_t *part)
{
    uint64_t warn_at = smipc_now() + smipc_tuning.part_match_warning;

    smipc_wait_begin();
    while (!SMIPC_LOCKED(smipc_link_prepare(part))) {
        smipc_mpi_callbacks.progress();
        if (smipc_now() > warn_at) {
            warn_at = UINT64_MAX;
            smipc_warn("part-unmatched", (unsigned)smipc_runtime.self, part->plan.rank, part->tag);
        }
    }
    smipc_wait_end(0);
}

const char *smipc_partitions_admit_kernels(smipc_part_t *part, MPIX_Prequest *prequest)
{
    if (!SMIPC_LOCKED(smipc_link_prepare(part))) {
        await_other_end(part);
    }
    smipc_lock();

    const bool has_failed = smipc_part_failure(part) != SMIPC_PART_FINE;
    const char *objection = has_failed ? NULL : smipc_link_objection(part);
    const bool is_admitted = !has_failed && objection == NULL;

    *prequest = is_admitted ? smipc_link_prequest(part) : (MPIX_Prequest){0};
    smipc_unlock();
    if (prequest->state != 0) {
        smipc_progress_thread_start();
    }
    return objection;
}

void smipc_partitions_close(smipc_part_t *part)
{
    if (SMIPC_LOCKED(part->staging != NULL)) {
        smipc_user_stream_drain(&(smipc_user_stream_t){.context = smipc_part_context(part)});
    }
    SMIPC_LOCKED(smipc_part_close(part));
}
