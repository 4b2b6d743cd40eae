/* Opens other processes' allocations. */
#include "config.h"

#include "gpu/ipc.h"

#include "gpu/copy.h"
#include "gpu/cuda/context.h"
#include "gpu/cuda/ipc/import_asking.h"
#include "gpu/cuda/ipc/import_closing.h"
#include "gpu/cuda/ipc/peer_gpu.h"
#include "gpu/cuda/ipc/shareable.h"
#include "gpu/cuda/state.h"
#include "util/counters.h"
#include "util/settings.h"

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
    if (!smipc_imports_close_overlapping(context, import, allocation->base, allocation->size,
                                         true)) {
        return CUDA_ERROR_NOT_READY;
    }
    smipc_imports_need_closing |= !smipc_imports_trim(context, allocation->size);

    CUresult result =
        smipc_cuda.cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);

    if (result == CUDA_ERROR_ALREADY_MAPPED) {
        result = smipc_imports_close_overlapping(context, import, first_page,
                                                 end_of_pages - first_page, false)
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
        smipc_import_cache_release(&context->imports, smipc_imports_add(context, &page));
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
    if (!smipc_import_is_by_handle(import)) {
        smipc_imports_ask(context, import);
        return smipc_imports_should_wait(import->local_rank) ? SMIPC_MAP_PENDING
                                                             : SMIPC_MAP_BLOCKED;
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

    /* Even a buffer in use may lose a VMM mapping that lies in one of its gaps. */
    atomic_thread_fence(memory_order_acquire);
    if (import.allocation.id != key.id || smipc_import_is_revoked(&import)) {
        return SMIPC_MAP_REFUSED;
    }
    if (!smipc_context_is_usable(context) || !smipc_gpu_push_context(context)) {
        return SMIPC_MAP_BLOCKED;
    }

    const smipc_map_result_t result = open_import(context, &import, gpu);

    smipc_gpu_pop_context();
    if (result == SMIPC_MAPPED) {
        *acquired = smipc_imports_add(context, &import);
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
        return smipc_imports_should_wait(local_rank) ? SMIPC_MAP_PENDING : SMIPC_MAP_BLOCKED;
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

/* Turns the key of a VMM mapping into that of the next. False if the exporter has revoked it, since
 * its record may then hold anything. */
static bool step_to_follower(smipc_allocation_key_t *key)
{
    const smipc_allocation_t *record = smipc_segment_at(key->record);
    const uint64_t id = __atomic_load_n(&record->vmm.next_id, __ATOMIC_ACQUIRE);
    const uint64_t offset = __atomic_load_n(&record->vmm.next_record, __ATOMIC_ACQUIRE);

    if (__atomic_load_n(&record->id, __ATOMIC_RELAXED) != key->id) {
        return false;
    }
    *key = (smipc_allocation_key_t){id, offset, key->followers - 1};
    return true;
}

static smipc_import_t *find_mapped(const smipc_gpu_context_t *context, int local_rank, uint64_t id)
{
    smipc_import_t *import = smipc_import_cache_find(&context->imports, local_rank, id);

    return import != NULL && import->mapped_at != 0 ? import : NULL;
}

/* Lists the imports of a VMM buffer's mappings, and asks for as many of the missing as it may. */
static smipc_map_result_t gather(smipc_gpu_context_t *context, int local_rank, uint64_t gpu,
                                 smipc_allocation_key_t key, bool may_be_freed,
                                 smipc_import_t **imports)
{
    const uint64_t wanted_until = smipc_imports_wanted_until();
    smipc_map_result_t result = SMIPC_MAPPED;

    for (smipc_import_t **import = imports;; import++) {
        *import = find_mapped(context, local_rank, key.id);
        if (*import != NULL) {
            (*import)->wanted_until = wanted_until;
        } else {
            result = acquire(context, local_rank, gpu, key, may_be_freed, import);
            if (result != SMIPC_MAP_PENDING || !smipc_imports_may_ask(local_rank)) {
                return result;
            }
        }
        if (key.followers == 0) {
            return result;
        }
        if (!step_to_follower(&key)) {
            return SMIPC_MAP_REFUSED;
        }
    }
}

/* The mappings lie in one reserved range, so they lie side by side in its mirror too. */
static SMIPC_NOINLINE smipc_map_result_t acquire_several(smipc_mapping_t *mapping, int local_rank,
                                                         uint64_t gpu, smipc_allocation_key_t key,
                                                         bool may_be_freed)
{
    const size_t count = (size_t)key.followers + 1;
    smipc_import_t **imports = smipc_allocate(count * sizeof(smipc_import_t *));
    const smipc_map_result_t result =
        gather(mapping->context, local_rank, gpu, key, may_be_freed, imports);

    if (result != SMIPC_MAPPED) {
        free(imports);
        return result;
    }
    mapping->data = imports[0];
    mapping->followers = imports;
    for (size_t i = 0; i < count; i++) {
        SMIPC_ASSERT(imports[i]->mirror == mapping->data->mirror);
        smipc_import_cache_acquire(imports[i]);
        imports[i] = i + 1 < count ? imports[i + 1] : NULL;
    }
    smipc_counters.import_hits++;
    return SMIPC_MAPPED;
}

/* Sets `data` and `followers`. */
static smipc_map_result_t acquire_data(smipc_mapping_t *mapping, int local_rank, uint64_t gpu,
                                       smipc_allocation_key_t key, bool may_be_freed)
{
    return key.followers != 0
               ? acquire_several(mapping, local_rank, gpu, key, may_be_freed)
               : acquire(mapping->context, local_rank, gpu, key, may_be_freed, &mapping->data);
}

bool smipc_gpu_is_mapped(const smipc_gpu_context_t *context, int local_rank,
                         const smipc_region_t *region)
{
    smipc_allocation_key_t key = region->data;

    while (find_mapped(context, local_rank, key.id) != NULL) {
        if (key.followers == 0) {
            return true;
        }
        if (!step_to_follower(&key)) {
            break;
        }
    }
    return false;
}

smipc_map_result_t smipc_gpu_map(smipc_gpu_context_t *context, int local_rank,
                                 const smipc_region_t *region, smipc_mapping_t *mapping)
{
    *mapping = (smipc_mapping_t){.view.shape = region->shape, .context = context};

    smipc_map_result_t result = acquire_data(mapping, local_rank, region->gpu, region->data, false);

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

/* Turns the caller's use into the one that lasts until a revocation. False if that has come. */
static bool keep(smipc_gpu_context_t *context, smipc_import_t *import)
{
    if (import->is_borrowed || import->is_stale) {
        smipc_import_cache_release(&context->imports, import);
    }
    import->is_borrowed = !import->is_stale;
    return import->is_borrowed;
}

smipc_map_result_t smipc_gpu_borrow(smipc_gpu_context_t *context, int local_rank, uint64_t gpu,
                                    smipc_allocation_key_t key, uint64_t *base)
{
    smipc_mapping_t mapping = {.context = context};
    const smipc_map_result_t result = acquire_data(&mapping, local_rank, gpu, key, true);

    if (result != SMIPC_MAPPED) {
        return result;
    }
    *base = mapping.data->mapped_at;

    bool is_kept = keep(context, mapping.data);

    for (smipc_import_t **each = mapping.followers; each != NULL && *each != NULL; each++) {
        is_kept = keep(context, *each) && is_kept;
    }
    free(mapping.followers);
    return is_kept ? SMIPC_MAPPED : SMIPC_MAP_REFUSED;
}

bool smipc_gpu_map_own(smipc_gpu_context_t *context, const smipc_buffer_t *buffer,
                       smipc_mapping_t *mapping)
{
    *mapping = (smipc_mapping_t){.context = context};
    mapping->has_failed =
        buffer->memory.context != context || !smipc_view_of(buffer, 0, &mapping->view);
    return !mapping->has_failed;
}

static SMIPC_NOINLINE void release_followers(smipc_gpu_context_t *context, smipc_mapping_t *mapping)
{
    for (smipc_import_t **each = mapping->followers; *each != NULL && !context->is_gone; each++) {
        smipc_import_cache_release(&context->imports, *each);
    }
    free(mapping->followers);
    mapping->followers = NULL;
}

void smipc_gpu_unmap(smipc_mapping_t *mapping)
{
    smipc_gpu_context_t *context = mapping->context;

    mapping->context = NULL;
    if (context == NULL || mapping->data == NULL) {
        return;
    }
    if (mapping->followers != NULL) {
        release_followers(context, mapping);
    }
    if (context->is_gone) {
        return;
    }
    smipc_import_cache_release(&context->imports, mapping->data);
    if (mapping->table != NULL) {
        smipc_import_cache_release(&context->imports, mapping->table);
    }
    mapping->data = mapping->table = NULL;
    if (!smipc_imports_need_closing || !smipc_settings.ipc_cache) {
        smipc_imports_need_closing |= !smipc_imports_trim(context, 0);
    }
}
