#include "config.h"

#include "gpu/cuda/ipc/import.h"

#include "gpu/copy.h"
#include "gpu/cuda/context.h"
#include "gpu/cuda/idle.h"
#include "gpu/cuda/ipc/peer_gpu.h"
#include "gpu/cuda/ipc/shareable.h"
#include "gpu/cuda/state.h"
#include "util/counters.h"
#include "util/settings.h"
#include "util/tuning.h"

bool smipc_imports_need_closing;

static void (*ask)(int local_rank, uint64_t allocation);

void smipc_imports_start(const smipc_gpu_callbacks_t *callbacks)
{
    ask = callbacks->ask;
}

static bool is_by_handle(const smipc_import_t *import)
{
    return import->allocation.sharing == SMIPC_SHARED_BY_HANDLE;
}

static smipc_import_t *add_import(smipc_gpu_context_t *context, const smipc_import_t *import)
{
    smipc_counters.import_entries++;
    smipc_counters.import_bytes += import->allocation.size;
    return smipc_import_cache_add(&context->imports, import);
}

/* Mappings by descriptor belong to the process, and would outlive the context. */
static void remove_import(smipc_gpu_context_t *context, smipc_import_t *import, bool close)
{
    if (import->mapped_at != 0 && (close || !is_by_handle(import))) {
        smipc_shareable_unmap(import);
    }
    smipc_counters.import_entries--;
    smipc_counters.import_bytes -= import->allocation.size;
    smipc_import_cache_remove(&context->imports, import);
}

/* False if a mapping is left that should go. With the cache off, closing may block. */
static bool trim(smipc_gpu_context_t *context, size_t incoming)
{
    smipc_import_t *victim = smipc_import_cache_victim(&context->imports, incoming);

    if (victim == NULL || !smipc_context_is_alive(context)) {
        return true;
    }
    if (!smipc_gpu_push_context(context)) {
        return false;
    }
    while (victim != NULL &&
           (!is_by_handle(victim) || (!smipc_settings.ipc_cache && !smipc_is_in_background) ||
            smipc_context_may_block(context, smipc_tuning.unmap_timeout))) {
        ++*(victim->is_stale ? &smipc_counters.import_revocations
                             : &smipc_counters.import_evictions);
        remove_import(context, victim, true);
        victim = smipc_import_cache_victim(&context->imports, incoming);
    }
    smipc_gpu_pop_context();
    return victim == NULL;
}

bool smipc_gpu_close_unused(void)
{
    smipc_imports_need_closing = false;
    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL; each = each->next) {
        smipc_imports_need_closing |= !trim(each, 0);
    }
    return !smipc_imports_need_closing;
}

static void give_up_unused_handles(smipc_gpu_context_t *context)
{
    size_t cursor = 0;

    for (smipc_import_t *import;
         (import = smipc_map_next(&context->imports.by_identity, &cursor)) != NULL;) {
        if (is_by_handle(import) && import->users == 0) {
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
            smipc_imports_need_closing |= !trim(each, 0);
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
        remove_import(context, import, close);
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
static bool is_revoked(const smipc_import_t *import)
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
            if (!import->is_stale && is_revoked(import)) {
                smipc_import_cache_mark_stale(&each->imports, import);
                smipc_imports_need_closing = true;
            }
        }
    }
}

/* Closes the mappings of the import's kind that overlap a range of its exporter's addresses. If a
 * new allocation covers the range they have been freed, so any copy that still counts as their user
 * is over. False if the program's kernels are in the way. */
static bool close_overlapping(smipc_gpu_context_t *context, const smipc_import_t *newcomer,
                              uint64_t base, uint64_t size, bool are_freed)
{
    smipc_import_t *import = NULL;
    size_t cursor = 0;

    while ((import = smipc_import_cache_next_overlap(&context->imports, newcomer->local_rank, base,
                                                     size, &cursor)) != NULL) {
        if (import->is_borrowed && is_revoked(import)) {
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
        if (is_by_handle(import) &&
            !smipc_context_may_block(
                context, newcomer->may_be_freed ? 0 : smipc_tuning.stale_mapping_timeout)) {
            return false;
        }
        smipc_shareable_unmap(import);
        if (import->users == 0) {
            smipc_counters.import_revocations++;
            remove_import(context, import, false);
        }
    }
    return true;
}

/* The driver refuses a handle that overlaps a stale mapping, and it maps whole pages. The context
 * must be current. */
static CUresult open_handle(smipc_gpu_context_t *context, smipc_import_t *import)
{
    const smipc_allocation_t *allocation = &import->allocation;
    const uint64_t first_page = allocation->base - allocation->base % SMIPC_GPU_PAGE;
    const uint64_t end_of_pages =
        smipc_round_up(allocation->base + allocation->size, SMIPC_GPU_PAGE);
    CUdeviceptr address = 0;
    CUipcMemHandle handle;

    memcpy(&handle, allocation->handle, sizeof(handle));
    if (!close_overlapping(context, import, allocation->base, allocation->size, true)) {
        return CUDA_ERROR_NOT_READY;
    }
    smipc_imports_need_closing |= !trim(context, allocation->size);

    CUresult result =
        smipc_cuda.cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);

    if (result == CUDA_ERROR_ALREADY_MAPPED) {
        result = close_overlapping(context, import, first_page, end_of_pages - first_page, false)
                     ? smipc_cuda.cuIpcOpenMemHandle(&address, handle,
                                                     CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
                     : CUDA_ERROR_NOT_READY;
    }
    import->mapped_at = result == CUDA_SUCCESS ? address : 0;
    return result;
}

static bool is_passing(CUresult error)
{
    return error == CUDA_ERROR_NOT_READY || error == CUDA_ERROR_ALREADY_MAPPED;
}

/* Maps the proof page of the import's exporter, for as long as the proof takes. */
static void try_other_gpu(smipc_gpu_context_t *context, const smipc_import_t *import, uint64_t gpu)
{
    const smipc_allocation_t *record = smipc_segment_at(import->allocation.proof);

    if (__atomic_load_n(&record->size, __ATOMIC_ACQUIRE) == 0 ||
        smipc_import_cache_find(&context->imports, import->local_rank, record->id) != NULL ||
        !smipc_peer_gpu_can_prove(context)) {
        return;
    }

    smipc_import_t page = {.local_rank = import->local_rank, .allocation = *record};
    const CUresult result = open_handle(context, &page);

    if (result == CUDA_SUCCESS) {
        smipc_peer_gpu_prove(context, gpu, page.mapped_at);
        page.is_stale = true;
        smipc_import_cache_release(&context->imports, add_import(context, &page));
        smipc_imports_need_closing = true;
    } else if (!is_passing(result) && result != CUDA_ERROR_OUT_OF_MEMORY) {
        smipc_peer_gpu_give_up(context, gpu, result);
    }
}

/* A hidden GPU's handles open like any other's, so only trying tells. */
static smipc_map_result_t open_import(smipc_gpu_context_t *context, smipc_import_t *import,
                                      uint64_t gpu)
{
    if (import->on_other_gpu) {
        if (smipc_peer_gpu_reach(context, gpu) == SMIPC_REACH_UNTRIED) {
            try_other_gpu(context, import, gpu);
        }

        const smipc_reach_t reach = smipc_peer_gpu_reach(context, gpu);

        if (reach != SMIPC_REACH_PROVEN) {
            smipc_counters.fallback_hidden_gpu++;
            return reach == SMIPC_REACH_NONE ? SMIPC_MAP_REFUSED : SMIPC_MAP_BLOCKED;
        }
    }
    if (!is_by_handle(import)) {
        import->is_awaited = true;
        ask(import->local_rank, import->allocation.id);
        return SMIPC_MAP_PENDING;
    }

    if (smipc_has_failed_to_open(context, import->local_rank, import->allocation.id)) {
        smipc_counters.fallback_ipc_open += import->may_be_freed ? 0 : 1;
        return SMIPC_MAP_REFUSED;
    }

    const CUresult result = open_handle(context, import);

    if (result == CUDA_SUCCESS) {
        smipc_counters.import_misses++;
        return SMIPC_MAPPED;
    }
    smipc_counters.fallback_ipc_open += import->may_be_freed ? 0 : 1;
    if (is_passing(result)) {
        return SMIPC_MAP_BLOCKED;
    }
    if (!import->may_be_freed) {
        smipc_shareable_check((int)result, "cuIpcOpenMemHandle");
        smipc_note_failed_open(context, import->local_rank, import->allocation.id);
    }
    return SMIPC_MAP_REFUSED;
}

static SMIPC_NOINLINE smipc_map_result_t import_anew(smipc_gpu_context_t *context, int local_rank,
                                                     uint64_t gpu, smipc_allocation_key_t key,
                                                     bool may_be_freed, smipc_import_t **acquired)
{
    smipc_import_t import = {
        .local_rank = local_rank,
        .allocation = *(const smipc_allocation_t *)smipc_segment_at(key.record),
        .record = key.record,
        .may_be_freed = may_be_freed,
        .on_other_gpu = gpu != context->gpu,
    };

    atomic_thread_fence(memory_order_acquire);
    if (may_be_freed && (import.allocation.id != key.id || is_revoked(&import))) {
        return SMIPC_MAP_REFUSED;
    }
    if (!smipc_context_is_usable(context) || !smipc_gpu_push_context(context)) {
        return SMIPC_MAP_BLOCKED;
    }

    const smipc_map_result_t result = open_import(context, &import, gpu);

    smipc_gpu_pop_context();
    if (result == SMIPC_MAPPED) {
        *acquired = add_import(context, &import);
    } else if (result == SMIPC_MAP_PENDING) {
        add_import(context, &import);
    }
    return result;
}

static smipc_map_result_t acquire(smipc_gpu_context_t *context, int local_rank, uint64_t gpu,
                                  smipc_allocation_key_t key, bool may_be_freed,
                                  smipc_import_t **acquired)
{
    smipc_import_t *cached = smipc_import_cache_find(&context->imports, local_rank, key.id);

    if (cached == NULL) {
        return import_anew(context, local_rank, gpu, key, may_be_freed, acquired);
    }
    if (cached->is_awaited) {
        return SMIPC_MAP_PENDING;
    }
    if (cached->mapped_at == 0) {
        smipc_counters.fallback_ipc_open += may_be_freed ? 0 : 1;
        return SMIPC_MAP_REFUSED;
    }
    smipc_counters.import_hits++;
    smipc_import_cache_acquire(cached);
    *acquired = cached;
    return SMIPC_MAPPED;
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
    smipc_import_cache_release(&context->imports, import);
    smipc_imports_need_closing |= import->is_stale;
}

static void map_bundle(const smipc_fd_bundle_t *bundle)
{
    smipc_gpu_context_t *context = NULL;
    smipc_import_t *import =
        find_awaited((int)bundle->label.sender, bundle->label.subject, &context);

    if (import == NULL) {
        return;
    }
    if (smipc_gpu_push_context(context)) {
        /* Runs of VMM mappings overlap while they live, but a pool's allocations do not. */
        if (import->allocation.sharing == SMIPC_SHARED_BY_POOL) {
            close_overlapping(context, import, import->allocation.base, import->allocation.size,
                              true);
        }
        smipc_counters.import_misses += smipc_shareable_map(context, import, bundle) ? 1 : 0;
        smipc_gpu_pop_context();
    }
    stop_awaiting(context, import);
}

void smipc_gpu_take_answer(int local_rank, uint64_t allocation, smipc_answer_t answer)
{
    smipc_gpu_context_t *context = NULL;
    smipc_fd_bundle_t bundle;

    while (smipc_fd_try_receive(&smipc_segment.header->ranks[smipc_segment.self].fd_address,
                                &bundle)) {
        map_bundle(&bundle);
        smipc_fd_bundle_close(&bundle);
    }

    smipc_import_t *import = find_awaited(local_rank, allocation, &context);

    if (import != NULL && answer == SMIPC_ANSWER_NEVER) {
        stop_awaiting(context, import);
    } else if (import != NULL && answer == SMIPC_ANSWER_LATER) {
        ask(local_rank, allocation);
    }
}

bool smipc_gpu_is_mapped(const smipc_gpu_context_t *context, int local_rank,
                         const smipc_region_t *region)
{
    const smipc_import_t *import =
        smipc_import_cache_find(&context->imports, local_rank, region->data.id);

    return import != NULL && import->mapped_at != 0;
}

smipc_map_result_t smipc_gpu_map(smipc_gpu_context_t *context, int local_rank,
                                 const smipc_region_t *region, smipc_mapping_t *mapping)
{
    *mapping = (smipc_mapping_t){.view.shape = region->shape, .context = context};

    smipc_map_result_t result =
        acquire(context, local_rank, region->gpu, region->data, false, &mapping->data);

    if (result != SMIPC_MAPPED) {
        mapping->context = NULL;
        return result;
    }
    mapping->view.origin =
        region->origin - mapping->data->allocation.base + mapping->data->mapped_at;
    mapping->on_other_gpu = mapping->data->on_other_gpu;
    mapping->gpu = mapping->on_other_gpu ? region->gpu : 0;
    if (region->shape.roots != 0) {
        result = acquire(context, local_rank, region->gpu, region->table, false, &mapping->table);
        if (result != SMIPC_MAPPED) {
            smipc_gpu_unmap(mapping);
            return result;
        }
        mapping->view.nodes =
            region->nodes - mapping->table->allocation.base + mapping->table->mapped_at;
    }
    return SMIPC_MAPPED;
}

smipc_map_result_t smipc_gpu_borrow(smipc_gpu_context_t *context, int local_rank, uint64_t gpu,
                                    smipc_allocation_key_t key, uint64_t *base)
{
    smipc_import_t *import = NULL;
    const smipc_map_result_t result = acquire(context, local_rank, gpu, key, true, &import);

    if (result != SMIPC_MAPPED) {
        return result;
    }
    *base = import->mapped_at;
    if (import->is_borrowed || import->is_stale) {
        smipc_import_cache_release(&context->imports, import);
    }
    import->is_borrowed = !import->is_stale;
    return import->is_borrowed ? SMIPC_MAPPED : SMIPC_MAP_REFUSED;
}

bool smipc_gpu_map_own(smipc_gpu_context_t *context, const smipc_buffer_t *buffer,
                       smipc_mapping_t *mapping)
{
    *mapping = (smipc_mapping_t){.context = context};
    mapping->has_failed =
        buffer->memory.context != context || !smipc_view_of(buffer, 0, &mapping->view);
    return !mapping->has_failed;
}

void smipc_gpu_unmap(smipc_mapping_t *mapping)
{
    smipc_gpu_context_t *context = mapping->context;

    mapping->context = NULL;
    if (context == NULL || mapping->data == NULL || context->is_gone) {
        return;
    }
    smipc_import_cache_release(&context->imports, mapping->data);
    if (mapping->table != NULL) {
        smipc_import_cache_release(&context->imports, mapping->table);
    }
    mapping->data = mapping->table = NULL;
    if (!smipc_imports_need_closing || !smipc_settings.ipc_cache) {
        smipc_imports_need_closing |= !trim(context, 0);
    }
}
