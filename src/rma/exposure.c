#include "config.h"

#include "rma/exposure.h"

#include "gpu/buffer.h"
#include "gpu/gpu.h"
#include "gpu/ipc.h"
#include "shm/segment.h"

#include <sched.h>

/* A region in its rank's table. */
typedef struct entry {
    uint64_t base;
    uint64_t size;
    uint64_t gpu; /* 0 if it cannot be mapped */
    smipc_allocation_key_t key;
} entry_t;

/* Only a dynamic window's table changes once other ranks know it. */
static void lock_table(const smipc_rma_member_t *member)
{
    while (member->window->is_dynamic &&
           atomic_exchange_explicit(&member->control->regions_lock, true, memory_order_acquire)) {
        sched_yield();
    }
}

static void unlock_table(const smipc_rma_member_t *member)
{
    if (member->window->is_dynamic) {
        atomic_store_explicit(&member->control->regions_lock, false, memory_order_release);
    }
}

static entry_t *table_of(const smipc_rma_member_t *member)
{
    return smipc_segment_at(member->control->regions);
}

/* The index of the first region that ends beyond the address, or their number. */
static size_t first_beyond(const smipc_rma_member_t *member, uint64_t address)
{
    size_t first = 0;
    size_t end = member->control->region_count;
    const entry_t *table = end != 0 ? table_of(member) : NULL;

    while (first < end) {
        const size_t middle = (first + end) / 2;

        if (table[middle].base + table[middle].size <= address) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    return first;
}

/* The region of a neighbour's that holds an address. */
static bool find_byte(const smipc_rma_member_t *member, uint64_t address, entry_t *found,
                      size_t *index)
{
    lock_table(member);
    *index = first_beyond(member, address);
    *found = *index < member->control->region_count ? table_of(member)[*index] : (entry_t){0};
    unlock_table(member);
    return found->size != 0 && found->base <= address;
}

static bool ends_within(const smipc_rma_action_t *action, const entry_t *entry)
{
    return action->highest <= entry->base + entry->size;
}

/* Both lists, for one more region. The table must be locked. */
static bool make_room(smipc_window_t *window, smipc_rma_control_t *control)
{
    const size_t size = (control->region_count + 1) * sizeof(entry_t);

    if (window->table != NULL && size <= (size_t)1 << window->table->size_log2) {
        return true;
    }
    if (size > SMIPC_SLAB_SIZE) {
        return false;
    }

    smipc_chunk_t *table = smipc_segment_get_chunk(size);
    const size_t capacity = ((size_t)1 << table->size_log2) / sizeof(entry_t);

    if (window->table != NULL) {
        memcpy(smipc_segment_at(table->address), smipc_segment_at(control->regions),
               size - sizeof(entry_t));
        smipc_pool_put(window->table);
    }
    window->table = table;
    control->regions = table->address;
    window->regions = smipc_reallocate(window->regions, capacity * sizeof(*window->regions));
    return true;
}

static smipc_status_t insert(smipc_window_t *window, const smipc_buffer_t *region, entry_t entry)
{
    const smipc_rma_member_t *self = smipc_rma_self(window);
    const size_t index = first_beyond(self, entry.base);
    const size_t later = self->control->region_count - index;

    if (later != 0 && table_of(self)[index].base < entry.base + entry.size) {
        return SMIPC_BAD_REGION;
    }
    lock_table(self);

    const bool has_room = make_room(window, self->control);

    if (has_room) {
        entry_t *table = table_of(self);

        memmove(&table[index + 1], &table[index], later * sizeof(entry));
        memmove(&window->regions[index + 1], &window->regions[index], later * sizeof(*region));
        table[index] = entry;
        window->regions[index] = *region;
        self->control->region_count++;
    }
    unlock_table(self);
    return has_room ? SMIPC_OK : SMIPC_BAD_REGION;
}

void smipc_rma_offer_context(smipc_window_t *window, const smipc_buffer_t *buffer)
{
    if (window->context != buffer->memory.context &&
        (window->context == NULL || !smipc_context_is_alive(window->context))) {
        window->context = buffer->memory.context;
    }
}

smipc_status_t smipc_rma_attach(smipc_window_t *window, const smipc_buffer_t *buffer)
{
    smipc_buffer_t region = *buffer;
    entry_t entry = {.base = buffer->origin, .size = buffer->length};
    smipc_region_t exported;

    if (region.length == 0) {
        window->empty_regions++;
        return SMIPC_OK;
    }
    if (region.on_device) {
        smipc_gpu_bind(&region);
    }
    if (region.status != SMIPC_OK) {
        return region.status;
    }
    if (region.on_device) {
        smipc_buffer_t bound;

        /* Binding has changed what the driver says, and need not ask for that again. */
        smipc_buffer_init(&bound, region.origin, region.length);
        region.memory.is_ordered = bound.on_device && bound.memory.is_ordered;
        smipc_rma_offer_context(window, &region);
        if ((smipc_settings.lanes & SMIPC_ALLOW_IPC) != 0 &&
            smipc_gpu_export(&region, SMIPC_EVERY_LOCAL_RANK, &exported) != 0) {
            entry.gpu = exported.gpu;
            entry.key = exported.data;
        }
    }
    return insert(window, &region, entry);
}

smipc_status_t smipc_rma_detach(smipc_window_t *window, uintptr_t base)
{
    const smipc_rma_member_t *self = smipc_rma_self(window);
    const size_t index = first_beyond(self, base);

    if (index == self->control->region_count || table_of(self)[index].base != base) {
        if (window->empty_regions == 0) {
            return SMIPC_BAD_REGION;
        }
        window->empty_regions--;
        return SMIPC_OK;
    }
    lock_table(self);

    const size_t later = --self->control->region_count - index;
    entry_t *table = table_of(self);

    memmove(&table[index], &table[index + 1], later * sizeof(*table));
    memmove(&window->regions[index], &window->regions[index + 1], later * sizeof(*window->regions));
    unlock_table(self);
    return SMIPC_OK;
}

smipc_status_t smipc_rma_settle(const smipc_window_t *window)
{
    smipc_status_t status = SMIPC_OK;

    for (size_t i = 0; i < smipc_rma_self(window)->control->region_count; i++) {
        const smipc_buffer_t *region = &window->regions[i];

        if (region->on_device && (smipc_settings.stream_aware || !region->memory.is_ordered)) {
            smipc_buffer_t copy = *region;

            smipc_gpu_bind(&copy);
            smipc_rma_note(&status, copy.status);
        }
    }
    return status;
}

/* The mapping starts at `origin`, an address of the member's. */
static smipc_map_result_t map(smipc_rma_member_t *member, const entry_t *entry, uint64_t origin,
                              smipc_mapping_t *mapping)
{
    const smipc_region_t region = {.gpu = entry->gpu, .data = entry->key, .origin = origin};
    smipc_gpu_context_t *context = member->window->context;

    if (entry->gpu == 0 || context == NULL || entry->key.id == member->unmappable) {
        return SMIPC_MAP_REFUSED;
    }

    const smipc_map_result_t result =
        smipc_gpu_map(context, member->peer->endpoint.local_rank, &region, mapping);

    if (result == SMIPC_MAP_REFUSED) {
        member->unmappable = entry->key.id;
    }
    return result;
}

smipc_map_result_t smipc_rma_pin(smipc_window_t *window)
{
    bool is_complete = window->neighbour_count == window->comm->size;
    bool is_pending = false;

    for (int i = 0; i < window->neighbour_count; i++) {
        smipc_rma_member_t *member = window->neighbours[i].member;
        smipc_mapping_t *pin = &window->neighbours[i].pin;

        if (member->rank != window->rank && member->info.size != 0 && pin->context == NULL) {
            const smipc_map_result_t result = map(member, table_of(member), member->info.base, pin);

            is_pending = is_pending || result == SMIPC_MAP_PENDING;
            is_complete = is_complete && result == SMIPC_MAPPED;
        }
    }
    return is_pending ? SMIPC_MAP_PENDING : is_complete ? SMIPC_MAPPED : SMIPC_MAP_REFUSED;
}

void smipc_rma_unpin(smipc_window_t *window)
{
    for (int i = 0; i < window->neighbour_count; i++) {
        smipc_gpu_unmap(&window->neighbours[i].pin);
    }
}

bool smipc_rma_is_in_range(const smipc_window_t *window, const smipc_rma_action_t *action)
{
    const smipc_rma_member_t *member = &window->members[action->target];
    entry_t entry;
    size_t index = 0;

    if (action->lowest >= action->highest) {
        return false; /* it has wrapped around */
    }
    if (!window->is_dynamic) {
        return member->info.base <= action->lowest &&
               action->highest <= member->info.base + member->info.size;
    }
    return member->control == NULL || (find_byte(member, action->lowest, &entry, &index) &&
                                       (ends_within(action, &entry) ||
                                        find_byte(member, action->highest - 1, &entry, &index)));
}

static void shape_as(smipc_buffer_t *buffer, const smipc_rma_action_t *action,
                     smipc_layout_t *layout)
{
    buffer->origin = action->origin;
    buffer->length = action->length;
    buffer->shape = action->shape;
    buffer->layout = smipc_shape_is_contiguous(&action->shape) ? NULL : layout;
}

static bool is_same_kind(const smipc_buffer_t *one, const smipc_buffer_t *other)
{
    return one->on_device == other->on_device &&
           (!one->on_device || (one->memory.context == other->memory.context &&
                                one->memory.is_managed == other->memory.is_managed));
}

/* For a part that goes on beyond its first region: is each of its bytes in a region of
 * that kind? */
static bool is_all_attached(const smipc_window_t *window, const smipc_buffer_t *part)
{
    const smipc_node_t *nodes = part->layout != NULL ? part->layout->nodes : NULL;
    entry_t entry;
    size_t index = 0;

    for (size_t position = 0; position < part->length;) {
        const smipc_series_t series = smipc_shape_locate(&part->shape, nodes, position);
        const uint64_t address = part->origin + (uint64_t)series.displacement;

        if (!find_byte(smipc_rma_self(window), address, &entry, &index) ||
            !is_same_kind(part, &window->regions[index])) {
            return false;
        }
        position += smipc_min(series.block.unit - series.offset, entry.base + entry.size - address);
    }
    return true;
}

bool smipc_rma_own_part(const smipc_window_t *window, const smipc_rma_action_t *action,
                        smipc_layout_t *layout, smipc_buffer_t *part)
{
    entry_t entry;
    size_t index = 0;

    if (!find_byte(smipc_rma_self(window), action->lowest, &entry, &index)) {
        return false;
    }
    *part = window->regions[index];
    shape_as(part, action, layout);
    if (!ends_within(action, &entry)) {
        if (!is_all_attached(window, part)) {
            return false;
        }
        /* The regions may be different allocations, which no one handle covers. */
        part->memory.end = action->highest;
        part->memory.is_exceeded = part->memory.may_be_on_host = true;
        part->memory.sharing = SMIPC_SHARED_NOT;
    }
    if (part->on_device && part->memory.is_managed) {
        part->memory.end = action->highest;
        smipc_gpu_leave_to_cpu(part);
    }
    return true;
}

bool smipc_rma_reach(smipc_window_t *window, const smipc_rma_action_t *action,
                     smipc_layout_t *layout, smipc_mapping_t *end)
{
    smipc_rma_member_t *member = &window->members[action->target];
    smipc_buffer_t part = {.memory.context = window->context};
    smipc_mapping_t shaped;
    entry_t entry;
    size_t index = 0;

    if (member->rank == window->rank) {
        return smipc_rma_own_part(window, action, layout, &part) && smipc_map_buffer(&part, end);
    }
    if (member->control == NULL || !find_byte(member, action->lowest, &entry, &index) ||
        !ends_within(action, &entry) || map(member, &entry, action->origin, end) != SMIPC_MAPPED) {
        return false;
    }
    /* The layout's table, if it has one, is this process's. */
    shape_as(&part, action, layout);
    if (!smipc_gpu_map_own(window->context, &part, &shaped)) {
        smipc_gpu_unmap(end);
        return false;
    }
    end->view.shape = shaped.view.shape;
    end->view.nodes = shaped.view.nodes;
    return true;
}
