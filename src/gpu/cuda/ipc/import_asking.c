#include "config.h"

#include "gpu/cuda/ipc/import_asking.h"

#include "gpu/cuda/ipc/import_closing.h"
#include "gpu/cuda/ipc/shareable.h"
#include "gpu/cuda/state.h"
#include "gpu/gpu.h"
#include "util/counters.h"
#include "util/tuning.h"

typedef struct exporter {
    size_t unanswered;
    size_t failures; /* that will pass, since the last descriptor came */
    uint64_t retry_at;
} exporter_t;

static void (*ask)(int local_rank, uint64_t allocation);
static exporter_t *exporters; /* by local rank; NULL at first */

void smipc_imports_start(const smipc_gpu_callbacks_t *callbacks)
{
    ask = callbacks->ask;
}

void smipc_imports_stop(void)
{
    free(exporters);
    exporters = NULL;
}

static exporter_t *exporter_at(int local_rank)
{
    if (exporters == NULL) {
        exporters = smipc_allocate_zeroed((size_t)smipc_segment.local_size * sizeof(*exporters));
    }
    return &exporters[local_rank];
}

uint64_t smipc_imports_wanted_until(void)
{
    return smipc_now() + smipc_tuning.descriptor_wait;
}

bool smipc_imports_may_ask(int local_rank)
{
    const exporter_t *exporter = exporter_at(local_rank);

    return exporter->failures == 0 ? exporter->unanswered < smipc_tuning.descriptor_window
                                   : exporter->unanswered == 0 && smipc_now() >= exporter->retry_at;
}

bool smipc_imports_should_wait(int local_rank)
{
    static bool has_warned;

    if (exporter_at(local_rank)->failures < smipc_tuning.descriptor_tries) {
        return true;
    }
    if (!has_warned) {
        has_warned = true;
        smipc_warn("ulimit-n-is-too-low"); /* all that shows if the help file cannot be opened */
    }
    smipc_counters.fallback_ipc_open++;
    return false;
}

/* Even a transfer that will not wait asks, so that a later one finds the shortage over. */
void smipc_imports_ask(smipc_gpu_context_t *context, const smipc_import_t *import)
{
    if (smipc_imports_may_ask(import->local_rank)) {
        smipc_imports_add(context, import)->is_awaited = true;
        exporter_at(import->local_rank)->unanswered++;
        ask(import->local_rank, import->allocation.id);
    }
}

static smipc_import_t *find_awaited(int local_rank, uint64_t allocation,
                                    smipc_gpu_context_t **context)
{
    for (*context = smipc_gpu_contexts; *context != NULL; *context = (*context)->next) {
        smipc_import_t *import =
            smipc_import_cache_find(&(*context)->imports, local_rank, allocation);

        if (import != NULL && import->is_awaited && smipc_context_is_alive(*context)) {
            return import;
        }
    }
    return NULL;
}

/* One that was not mapped stays, so that the exporter is not asked for every message. */
static void stop_awaiting(smipc_gpu_context_t *context, smipc_import_t *import)
{
    import->is_awaited = false;
    import->wanted_until = smipc_imports_wanted_until();
    smipc_import_cache_release(&context->imports, import);
    smipc_imports_need_closing |= import->is_stale;
}

static void put_off(smipc_gpu_context_t *context, smipc_import_t *import)
{
    exporter_t *exporter = exporter_at(import->local_rank);

    exporter->failures++;
    exporter->retry_at = smipc_now() + smipc_tuning.descriptor_retry;
    smipc_imports_remove(context, import, false);
}

static void map_parcel(const smipc_fd_parcel_t *parcel)
{
    smipc_gpu_context_t *context = NULL;
    smipc_import_t *import =
        find_awaited((int)parcel->label.sender, parcel->label.subject, &context);
    smipc_map_result_t result = SMIPC_MAP_REFUSED;

    if (import == NULL) {
        return;
    }
    /* The transfer that asked may be over, and its memory freed. */
    import->may_be_freed = true;
    if (!smipc_import_is_revoked(import) && smipc_gpu_push_context(context)) {
        if (smipc_imports_close_overlapping(context, import, import->allocation.base,
                                            import->allocation.size, true)) {
            result = smipc_shareable_map(context, import, parcel);
        }
        smipc_gpu_pop_context();
    }
    if (result == SMIPC_MAP_BLOCKED) {
        put_off(context, import);
        return;
    }
    exporter_at(import->local_rank)->failures = 0;
    smipc_counters.import_misses += result == SMIPC_MAPPED ? 1 : 0;
    stop_awaiting(context, import);
}

void smipc_gpu_take_answer(int local_rank, uint64_t allocation, smipc_answer_t answer)
{
    smipc_gpu_context_t *context = NULL;
    smipc_fd_parcel_t parcel;

    exporter_at(local_rank)->unanswered--;
    while (smipc_fd_try_receive(&smipc_segment.header->ranks[smipc_segment.self].fd_address,
                                &parcel)) {
        map_parcel(&parcel);
        smipc_fd_close(&parcel.descriptor);
    }

    smipc_import_t *import = find_awaited(local_rank, allocation, &context);

    if (import != NULL && answer == SMIPC_ANSWER_NEVER) {
        stop_awaiting(context, import);
    } else if (import != NULL && answer == SMIPC_ANSWER_LATER) {
        put_off(context, import);
    }
}
