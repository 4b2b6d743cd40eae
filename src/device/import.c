#include "config.h"

#include "device/import.h"

#include "device/context.h"
#include "device/state.h"
#include "device/view.h"
#include "util/counters.h"
#include "util/settings.h"
#include "util/tuning.h"

enum {
    GPU_PAGE = 2 * SMIPC_MIB,
};

bool smipc_imports_need_closing;

static void remove_import(smipc_gpu_context_t *context, smipc_import_t *import, bool close)
{
    if (close && import->mapped_at != 0) {
        SMIPC_CUDA_TRY(cuIpcCloseMemHandle, import->mapped_at);
    }
    smipc_counters.import_entries--;
    smipc_counters.import_bytes -= import->size;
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
    if (!smipc_settings.ipc_cache || smipc_context_is_idle(context, smipc_tuning.unmap_timeout)) {
        for (; victim != NULL; victim = smipc_import_cache_victim(&context->imports, incoming)) {
            if (victim->is_stale) {
                smipc_counters.import_revocations++;
            } else {
                smipc_counters.import_evictions++;
            }
            remove_import(context, victim, true);
        }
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

void smipc_imports_drop(smipc_gpu_context_t *context, bool close)
{
    smipc_import_t *import = NULL;
    size_t cursor = 0;

    while ((import = smipc_map_next(&context->imports.by_identity, &cursor)) != NULL) {
        remove_import(context, import, close);
    }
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

/* The help topic that says why another GPU is out of reach, or NULL if it is not. */
static const char *obstacle_to(const smipc_gpu_context_t *context, const uint8_t *gpu)
{
    int count = 0;

    SMIPC_CUDA_TRY(cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device = 0;
        CUuuid uuid;
        int has_access = 0;

        if (SMIPC_CUDA_TRY(cuDeviceGet, &device, ordinal) &&
            SMIPC_CUDA_TRY(cuDeviceGetUuid, &uuid, device) &&
            memcmp(uuid.bytes, gpu, SMIPC_UUID_SIZE) == 0) {
            SMIPC_CUDA_TRY(cuDeviceCanAccessPeer, &has_access, context->device, device);
            return has_access != 0 ? NULL : "no-peer-access";
        }
    }
    return "hidden-gpu";
}

static bool can_reach(const smipc_gpu_context_t *context, const uint8_t *gpu)
{
    const char *obstacle = obstacle_to(context, gpu);

    if (obstacle != NULL && smipc_counters.fallback_hidden_gpu++ == 0) {
        smipc_warn(obstacle);
    }
    return obstacle == NULL;
}

/* Closes the mappings that overlap a range of the local rank's addresses. If a new allocation
 * covers the range they have been freed, so any copy that still counts as their user is over. False
 * if the program's kernels are in the way. */
static bool close_overlapping(smipc_gpu_context_t *context, int local_rank, uint64_t base,
                              uint64_t size, bool are_freed)
{
    smipc_import_t *import = NULL;
    size_t cursor = 0;

    while ((import = smipc_import_cache_next_overlap(&context->imports, local_rank, base, size,
                                                     &cursor)) != NULL) {
        if (import->mapped_at == 0 || (import->users != 0 && !are_freed)) {
            continue;
        }
        smipc_import_cache_mark_stale(&context->imports, import);
        smipc_imports_need_closing = true;
        if (!smipc_context_is_idle(context, smipc_tuning.stale_mapping_timeout)) {
            return false;
        }
        SMIPC_CUDA_TRY(cuIpcCloseMemHandle, import->mapped_at);
        import->mapped_at = 0;
        if (import->users == 0) {
            smipc_counters.import_revocations++;
            remove_import(context, import, false);
        }
    }
    return true;
}

/* The driver refuses a handle that overlaps a stale mapping, and it maps whole pages. */
static CUresult make_way_and_open(smipc_gpu_context_t *context,
                                  const smipc_allocation_t *allocation, int local_rank,
                                  CUdeviceptr *address)
{
    const uint64_t first_page = allocation->base - allocation->base % GPU_PAGE;
    const uint64_t end_of_pages = smipc_round_up(allocation->base + allocation->size, GPU_PAGE);
    CUipcMemHandle handle;

    memcpy(&handle, allocation->handle, sizeof(handle));
    if (!close_overlapping(context, local_rank, allocation->base, allocation->size, true)) {
        return CUDA_ERROR_NOT_READY;
    }
    smipc_imports_need_closing |= !trim(context, allocation->size);

    const CUresult result =
        smipc_cuda.cuIpcOpenMemHandle(address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);

    if (result != CUDA_ERROR_ALREADY_MAPPED) {
        return result;
    }
    return close_overlapping(context, local_rank, first_page, end_of_pages - first_page, false)
               ? smipc_cuda.cuIpcOpenMemHandle(address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
               : CUDA_ERROR_NOT_READY;
}

static bool open_handle(smipc_gpu_context_t *context, const smipc_allocation_t *allocation,
                        smipc_import_t *import, bool *is_transient)
{
    static bool has_warned;
    CUdeviceptr address = 0;

    if (!smipc_gpu_push_context(context)) {
        return false;
    }

    const CUresult result = make_way_and_open(context, allocation, import->local_rank, &address);

    smipc_gpu_pop_context();
    import->mapped_at = address;
    if (result == CUDA_SUCCESS) {
        return true;
    }
    smipc_counters.fallback_ipc_open++;
    *is_transient = result == CUDA_ERROR_NOT_READY || result == CUDA_ERROR_ALREADY_MAPPED;
    if (!*is_transient && !has_warned) {
        has_warned = true;
        smipc_warn("ipc-refused", "cuIpcOpenMemHandle", smipc_cuda_error_name(result));
    }
    return false;
}

static smipc_import_t *acquire(smipc_gpu_context_t *context, int local_rank, const uint8_t *gpu,
                               const smipc_allocation_t *allocation, bool *is_transient)
{
    smipc_import_t *cached = smipc_import_cache_find(&context->imports, local_rank, allocation->id);

    if (cached != NULL) {
        smipc_counters.import_hits++;
        smipc_import_cache_acquire(cached);
        return cached;
    }

    smipc_import_t import = {
        .local_rank = local_rank,
        .id = allocation->id,
        .base = allocation->base,
        .size = allocation->size,
        .on_other_gpu = memcmp(gpu, context->uuid.bytes, SMIPC_UUID_SIZE) != 0,
    };

    if (import.on_other_gpu && !can_reach(context, gpu)) {
        return NULL;
    }
    if (!open_handle(context, allocation, &import, is_transient)) {
        return NULL;
    }
    smipc_counters.import_misses++;
    smipc_counters.import_entries++;
    smipc_counters.import_bytes += import.size;
    return smipc_import_cache_add(&context->imports, &import);
}

bool smipc_gpu_is_mapped(const smipc_gpu_context_t *context, int local_rank,
                         const smipc_region_t *region)
{
    return smipc_import_cache_find(&context->imports, local_rank, region->data.id) != NULL;
}

bool smipc_gpu_map(smipc_gpu_context_t *context, int local_rank, const smipc_region_t *region,
                   smipc_mapping_t *mapping)
{
    *mapping = (smipc_mapping_t){.view = region->view, .context = context};
    mapping->data =
        acquire(context, local_rank, region->gpu, &region->data, &mapping->failure_is_transient);
    if (mapping->data == NULL) {
        return false;
    }
    mapping->view.origin += mapping->data->mapped_at - region->data.base;
    mapping->on_other_gpu = mapping->data->on_other_gpu;
    if (region->view.shape.roots != 0) {
        mapping->table = acquire(context, local_rank, region->gpu, &region->table,
                                 &mapping->failure_is_transient);
        if (mapping->table == NULL) {
            smipc_gpu_unmap(mapping);
            return false;
        }
        mapping->view.nodes += mapping->table->mapped_at - region->table.base;
    }
    return true;
}

bool smipc_gpu_map_own(smipc_gpu_context_t *context, const smipc_buffer_t *buffer,
                       smipc_mapping_t *mapping)
{
    *mapping = (smipc_mapping_t){.context = context};
    return buffer->memory.context == context && smipc_view_of(buffer, 0, &mapping->view);
}

void smipc_gpu_unmap(smipc_mapping_t *mapping)
{
    smipc_gpu_context_t *context = mapping->context;

    if (mapping->data == NULL || context->is_gone) {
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
