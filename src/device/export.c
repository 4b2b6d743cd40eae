#include "config.h"

#include "device/export.h"

#include "device/context.h"
#include "device/state.h"
#include "device/view.h"
#include "util/counters.h"
#include "util/tuning.h"

enum {
    RANKS_PER_WORD = 64
};

typedef struct exported {
    ucs_list_link_t link;
    smipc_allocation_t allocation;
    size_t uses;
    bool has_handle;
    bool is_offered_to_all;
    uint64_t offered_to[]; /* a bit for each local rank */
} exported_t;

static smipc_map_t by_id;
static UCS_LIST_HEAD(sweep_order);
static void (*revoke_from)(int local_rank, uint64_t allocation);

void smipc_exports_start(void (*revoke)(int local_rank, uint64_t allocation))
{
    revoke_from = revoke;
}

void smipc_exports_stop(void)
{
    smipc_map_clear(&by_id, free);
    ucs_list_head_init(&sweep_order);
}

static bool still_exists(const smipc_allocation_t *allocation)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    uint64_t id = 0;
    void *value = &id;

    /* Revoking by mistake is harmless: the next message offers the handle again. */
    return SMIPC_CUDA_TRY(cuPointerGetAttributes, 1, &attribute, &value, allocation->base) &&
           id == allocation->id;
}

static void sweep(size_t count)
{
    for (count = smipc_min(count, kh_size(&by_id)); count > 0; count--) {
        exported_t *entry = ucs_list_extract_head(&sweep_order, exported_t, link);

        if (still_exists(&entry->allocation)) {
            ucs_list_add_tail(&sweep_order, &entry->link);
            continue;
        }
        for (int local_rank = 0; local_rank < smipc_segment.local_size; local_rank++) {
            if (entry->is_offered_to_all ||
                (entry->offered_to[local_rank / RANKS_PER_WORD] >> local_rank % RANKS_PER_WORD &
                 1) != 0) {
                revoke_from(local_rank, entry->allocation.id);
            }
        }
        free(smipc_map_take(&by_id, entry->allocation.id));
    }
}

void smipc_exports_sweep_some(void)
{
    sweep(smipc_tuning.sweep_step);
}

void smipc_exports_sweep_all(void)
{
    sweep(SIZE_MAX);
}

static bool get_handle(smipc_gpu_context_t *context, smipc_allocation_t *allocation)
{
    static bool has_warned;
    CUipcMemHandle handle;

    if (!smipc_gpu_push_context(context)) {
        return false;
    }

    const CUresult result = smipc_cuda.cuIpcGetMemHandle(&handle, allocation->base);

    smipc_gpu_pop_context();
    if (result == CUDA_SUCCESS) {
        _Static_assert(sizeof(handle) == sizeof(allocation->handle), "the wire holds a handle");
        memcpy(allocation->handle, &handle, sizeof(handle));
    } else if (!has_warned) {
        has_warned = true;
        smipc_warn("ipc-refused", "cuIpcGetMemHandle", smipc_cuda_error_name(result));
    }
    return result == CUDA_SUCCESS;
}

static exported_t *enter(smipc_gpu_context_t *context, const smipc_gpu_memory_t *memory)
{
    const size_t words = smipc_divide_up((size_t)smipc_segment.local_size, RANKS_PER_WORD);
    exported_t *entry = smipc_allocate_zeroed(sizeof(*entry) + words * sizeof(uint64_t));

    /* A program that allocates has probably freed, too. */
    smipc_exports_sweep_some();
    entry->allocation =
        (smipc_allocation_t){.id = memory->id, .base = memory->base, .size = memory->size};
    entry->has_handle = get_handle(context, &entry->allocation);
    ucs_list_add_head(&sweep_order, &entry->link);
    *smipc_map_insert(&by_id, memory->id) = entry;
    smipc_counters.export_misses++;
    return entry;
}

static size_t offer(smipc_gpu_context_t *context, const smipc_gpu_memory_t *memory, int local_rank,
                    smipc_allocation_t *allocation)
{
    exported_t *entry = smipc_map_find(&by_id, memory->id);

    if (entry == NULL) {
        entry = enter(context, memory);
    } else {
        smipc_counters.export_hits++;
    }
    if (!entry->has_handle) {
        return 0;
    }
    if (local_rank == SMIPC_EVERY_LOCAL_RANK) {
        entry->is_offered_to_all = true;
    } else {
        entry->offered_to[local_rank / RANKS_PER_WORD] |= (uint64_t)1
                                                          << local_rank % RANKS_PER_WORD;
    }
    *allocation = entry->allocation;
    return ++entry->uses;
}

static bool offer_table(smipc_gpu_context_t *context, int local_rank, smipc_region_t *region)
{
    smipc_buffer_t table;

    smipc_buffer_init(&table, region->view.nodes, sizeof(smipc_node_t));
    return table.on_device && offer(context, &table.memory, local_rank, &region->table) != 0;
}

size_t smipc_gpu_export(const smipc_buffer_t *buffer, int local_rank, smipc_region_t *region)
{
    smipc_gpu_context_t *context = buffer->memory.context;
    const size_t uses =
        buffer->memory.has_handle ? offer(context, &buffer->memory, local_rank, &region->data) : 0;

    if (uses == 0) {
        smipc_counters.fallback_no_handle++;
        return 0;
    }
    memcpy(region->gpu, context->uuid.bytes, sizeof(region->gpu));
    if (!smipc_view_of(buffer, 0, &region->view) ||
        (region->view.nodes != 0 && !offer_table(context, local_rank, region))) {
        return 0;
    }
    return uses;
}
