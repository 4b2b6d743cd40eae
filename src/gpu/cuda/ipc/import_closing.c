#include "config.h"

#include "gpu/cuda/ipc/import_closing.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/idle.h"
#include "gpu/cuda/ipc/shareable.h"
#include "gpu/cuda/state.h"
#include "gpu/gpu.h"
#include "util/background.h"
#include "util/counters.h"
#include "util/settings.h"
#include "util/tuning.h"

bool smipc_imports_need_closing;

smipc_import_t *smipc_imports_add(smipc_gpu_context_t *context, const smipc_import_t *import)
{
    smipc_counters.import_entries++;
    smipc_counters.import_bytes += import->allocation.size;
    return smipc_import_cache_add(&context->imports, import);
}

/* Mappings by descriptor belong to the process, and would outlive the context. */
void smipc_imports_remove(smipc_gpu_context_t *context, smipc_import_t *import, bool close)
{
    if (import->mapped_at != 0 && (close || !smipc_import_is_by_handle(import))) {
        smipc_shareable_unmap(import);
    }
    smipc_counters.import_entries--;
    smipc_counters.import_bytes -= import->allocation.size;
    smipc_import_cache_remove(&context->imports, import);
}

/* With the cache off, closing may block. */
static bool may_close(smipc_gpu_context_t *context, const smipc_import_t *victim)
{
    if (!smipc_import_is_by_handle(victim)) {
        return victim->is_stale || victim->wanted_until <= smipc_now();
    }
    return (!smipc_settings.ipc_cache && !smipc_is_in_background) ||
           smipc_context_may_block(context, smipc_tuning.unmap_timeout);
}

bool smipc_imports_trim(smipc_gpu_context_t *context, size_t incoming)
{
    smipc_import_t *victim = smipc_import_cache_victim(&context->imports, incoming);

    if (victim == NULL || !smipc_context_is_alive(context)) {
        return true;
    }
    if (!smipc_gpu_push_context(context)) {
        return false;
    }
    while (victim != NULL && may_close(context, victim)) {
        ++*(victim->is_stale ? &smipc_counters.import_revocations
                             : &smipc_counters.import_evictions);
        smipc_imports_remove(context, victim, true);
        victim = smipc_import_cache_victim(&context->imports, incoming);
    }
    smipc_gpu_pop_context();
    return victim == NULL;
}

void smipc_imports_close_stale_vmm(void)
{
    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL; each = each->next) {
        smipc_import_t *import = NULL;
        smipc_import_t *next = NULL;

        ucs_list_for_each_safe(import, next, &each->imports.unused, link)
        {
            if (!import->is_stale) {
                break;
            }
            if (import->allocation.sharing == SMIPC_SHARED_BY_VMM) {
                smipc_counters.import_revocations++;
                smipc_gpu_relax_captures();
                smipc_imports_remove(each, import, true);
                smipc_gpu_restore_captures();
            }
        }
    }
}

bool smipc_gpu_close_unused(void)
{
    smipc_imports_need_closing = false;
    smipc_imports_close_stale_vmm();
    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL; each = each->next) {
        smipc_imports_need_closing |= !smipc_imports_trim(each, 0);
    }
    return !smipc_imports_need_closing;
}

static void give_up_unused_handles(smipc_gpu_context_t *context)
{
    size_t cursor = 0;

    for (smipc_import_t *import;
         (import = smipc_map_next(&context->imports.by_identity, &cursor)) != NULL;) {
        if (smipc_import_is_by_handle(import) && import->users == 0) {
            smipc_import_cache_mark_stale(&context->imports, import);
        }
    }
}

/* The handle does not say whose memory it is, and its exporter may not have been in MPI since its
 * free. */
bool smipc_imports_make_way(void)
{
    const unsigned long long before = smipc_counters.import_entries;

    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL; each = each->next) {
        if (!smipc_context_is_alive(each) || !smipc_gpu_push_context(each)) {
            continue;
        }
        if (smipc_context_is_idle(each, smipc_tuning.stale_mapping_timeout)) {
            if (smipc_import_cache_victim(&each->imports, 0) == NULL) {
                give_up_unused_handles(each);
            }
            smipc_imports_need_closing |= !smipc_imports_trim(each, 0);
        }
        smipc_gpu_pop_context();
    }
    return smipc_counters.import_entries != before;
}

void smipc_imports_drop(smipc_gpu_context_t *context, bool close)
{
    smipc_import_t *import = NULL;
    size_t cursor = 0;

    smipc_gpu_relax_captures();
    while ((import = smipc_map_next(&context->imports.by_identity, &cursor)) != NULL) {
        smipc_imports_remove(context, import, close);
    }
    smipc_gpu_restore_captures();
    smipc_map_clear(&context->imports.by_identity, NULL);
}

void smipc_gpu_revoke(int local_rank, uint64_t allocation)
{
    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL; each = each->next) {
        smipc_import_t *import = smipc_import_cache_find(&each->imports, local_rank, allocation);

        if (import != NULL) {
            smipc_import_cache_mark_stale(&each->imports, import);
            smipc_imports_need_closing = true;
        }
    }
}

/* The exporter clears the id in a record before it puts that memory to another use. */
bool smipc_import_is_revoked(const smipc_import_t *import)
{
    const smipc_allocation_t *record = smipc_segment_at(import->record);

    return __atomic_load_n(&record->id, __ATOMIC_RELAXED) != import->allocation.id;
}

void smipc_imports_find_revoked(void)
{
    _Atomic bool *has_revocations =
        &smipc_segment.header->ranks[smipc_segment.self].has_revocations;

    if (!*has_revocations || !atomic_exchange(has_revocations, false)) {
        return;
    }
    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL; each = each->next) {
        size_t cursor = 0;

        for (smipc_import_t *import;
             (import = smipc_map_next(&each->imports.by_identity, &cursor)) != NULL;) {
            if (!import->is_stale && smipc_import_is_revoked(import)) {
                smipc_import_cache_mark_stale(&each->imports, import);
                smipc_imports_need_closing = true;
            }
        }
    }
}

bool smipc_imports_close_overlapping(smipc_gpu_context_t *context, const smipc_import_t *newcomer,
                                     uint64_t base, uint64_t size, bool are_freed)
{
    smipc_import_t *import = NULL;
    size_t cursor = 0;

    while ((import = smipc_import_cache_next_overlap(&context->imports, newcomer->local_rank, base,
                                                     size, &cursor)) != NULL) {
        if (import->is_borrowed && smipc_import_is_revoked(import)) {
            smipc_import_cache_mark_stale(&context->imports, import);
            smipc_imports_need_closing = true;
        }
        if (import->mapped_at == 0 || import->allocation.sharing != newcomer->allocation.sharing ||
            (import->users != 0 && !are_freed)) {
            continue;
        }
        /* Of two that overlap, the one that was exported first has been freed. */
        if (newcomer->may_be_freed && are_freed &&
            import->allocation.id > newcomer->allocation.id) {
            return false;
        }
        smipc_import_cache_mark_stale(&context->imports, import);
        smipc_imports_need_closing = true;
        if (smipc_import_is_by_handle(import) &&
            !smipc_context_may_block(
                context, newcomer->may_be_freed ? 0 : smipc_tuning.stale_mapping_timeout)) {
            return false;
        }
        smipc_shareable_unmap(import);
        if (import->users == 0) {
            smipc_counters.import_revocations++;
            smipc_imports_remove(context, import, false);
        }
    }
    return true;
}
