#include "config.h"

#include "gpu/cuda/ipc/export.h"

#include "gpu/copy.h"
#include "gpu/cuda/context.h"
#include "gpu/cuda/driver/hooks.h"
#include "gpu/cuda/ipc/peer_gpu.h"
#include "gpu/cuda/ipc/shareable.h"
#include "gpu/cuda/memory/classify.h"
#include "gpu/cuda/owner.h"
#include "gpu/cuda/state.h"
#include "util/counters.h"
#include "util/settings.h"
#include "util/tuning.h"

enum {
    RANKS_PER_WORD = 64,
    SIZE_CLASSES = 64
};

/* An allocation, or a run of adjacent VMM mappings that some buffer spans. */
typedef struct exported {
    ucs_list_link_t link;
    ucs_list_link_t class_link; /* while it is a suspect */
    uint64_t suspected_at;
    uint64_t key;
    smipc_gpu_context_t *context; /* of its last use */
    smipc_chunk_t *record;
    smipc_allocation_t allocation; /* `sharing` falls to SMIPC_SHARED_NOT if the driver refuses */
    smipc_part_t *parts;
    size_t part_count;
    size_t checks;
    uint64_t last_sweep;
    size_t uses;
    bool is_offered_to_all;
    uint64_t offered_to[]; /* a bit for each local rank */
} exported_t;

/* The suspects whose sizes have the same highest bit. A suspect may be about to go: the program has
 * asked for its free, or smipc hears no frees and must suspect every export. */
typedef struct size_class {
    ucs_list_link_t members;
    uint64_t bytes;
    uint64_t urgency; /* grows by `bytes` whenever another class is checked */
} size_class_t;

static smipc_map_t by_key;
static smipc_map_t by_id;
static smipc_map_t by_base; /* but for VMM memory, whose runs overlap */
static UCS_LIST_HEAD(sweep_order);
static size_class_t classes[SIZE_CLASSES];
static uint64_t classes_in_use;
static uint64_t last_id;
static _Atomic bool needs_review;
static uint64_t revoked_bytes; /* since peers last had to confirm that they have let go */
static smipc_gpu_context_t *revoked_in;
static void (*revoke_from)(int local_rank, uint64_t allocation);

void smipc_exports_start(const smipc_gpu_callbacks_t *callbacks)
{
    revoke_from = callbacks->revoke;
    for (int i = 0; i < SIZE_CLASSES; i++) {
        classes[i] = (size_class_t){0};
        ucs_list_head_init(&classes[i].members);
    }
    classes_in_use = revoked_bytes = 0;
}

static void free_entry(void *exported)
{
    exported_t *entry = exported;

    smipc_pool_put(entry->record);
    free(entry->parts);
    free(entry);
}

void smipc_exports_stop(void)
{
    smipc_map_clear(&by_key, NULL);
    smipc_map_clear(&by_base, NULL);
    smipc_map_clear(&by_id, free_entry);
    ucs_list_head_init(&sweep_order);
}

static int class_of(const exported_t *entry)
{
    return SIZE_CLASSES - 1 - __builtin_clzll(entry->allocation.size);
}

static bool is_suspect(const exported_t *entry)
{
    return smipc_list_has_items(&entry->class_link);
}

static void suspect(exported_t *entry)
{
    entry->suspected_at = smipc_now();
    if (!is_suspect(entry)) {
        ucs_list_add_head(&classes[class_of(entry)].members, &entry->class_link);
        classes[class_of(entry)].bytes += entry->allocation.size;
        classes_in_use |= (uint64_t)1 << class_of(entry);
    }
}

static void drop_suspicion(exported_t *entry)
{
    size_class_t *class = &classes[class_of(entry)];

    if (is_suspect(entry)) {
        smipc_list_remove(&entry->class_link);
        class->bytes -= entry->allocation.size;
        classes_in_use &= ~((uint64_t)(class->bytes == 0) << class_of(entry));
    }
}

/* A peer that is outside MPI reads no message, so the segment tells it too. */
static void revoke_entry(exported_t *entry)
{
    smipc_allocation_t *record = smipc_segment_at(entry->record->address);

    __atomic_store_n(&record->id, 0, __ATOMIC_RELAXED);
    for (int local_rank = 0; local_rank < smipc_segment.local_size; local_rank++) {
        if (entry->is_offered_to_all ||
            (entry->offered_to[local_rank / RANKS_PER_WORD] >> local_rank % RANKS_PER_WORD & 1) !=
                0) {
            smipc_segment.header->ranks[local_rank].has_revocations = true;
            revoke_from(local_rank, entry->allocation.id);
        }
    }
    revoked_bytes += entry->allocation.size;
    revoked_in = entry->context;
    needs_review = true;
    drop_suspicion(entry);
    ucs_list_del(&entry->link);
    if (smipc_map_find(&by_base, entry->allocation.base) == entry) {
        smipc_map_take(&by_base, entry->allocation.base);
    }
    smipc_map_take(&by_key, entry->key);
    free_entry(smipc_map_take(&by_id, entry->allocation.id));
}

/* A peer may be reading the record of one that exists, so a doubt counts for it. */
static bool exists(const smipc_part_t *part)
{
    uint64_t id = 0;

    return !smipc_memory_identify(part->base, &id) || id == part->id;
}

/* At one driver call, for which the parts take turns. False if it has been revoked. */
static bool check(exported_t *entry)
{
    if (!exists(&entry->parts[entry->checks++ % entry->part_count])) {
        revoke_entry(entry);
        return false;
    }
    smipc_list_move_to_tail(&sweep_order, &entry->link);
    if (smipc_hooks_hear(SMIPC_HOOK_FREES) &&
        smipc_gpu_clock() > entry->suspected_at + smipc_tuning.reclaim_interval) {
        drop_suspicion(entry);
    } else if (is_suspect(entry)) {
        smipc_list_move_to_tail(&classes[class_of(entry)].members, &entry->class_link);
    }
    return true;
}

/* The same for all parts. */
static bool check_whole(exported_t *entry)
{
    for (size_t i = 0; i < entry->part_count; i++) {
        if (!exists(&entry->parts[i])) {
            revoke_entry(entry);
            return false;
        }
    }
    return true;
}

/* A free that was heard may have yet to happen, or the address may be in use again. */
static void examine(exported_t *entry)
{
    if (entry != NULL && check_whole(entry)) {
        suspect(entry);
        needs_review = true;
    }
}

static void examine_range(smipc_freed_range_t range)
{
    exported_t *entry = NULL;
    exported_t *next = NULL;

    ucs_list_for_each_safe(entry, next, &sweep_order, link)
    {
        if (entry->allocation.base < range.address + range.size &&
            range.address < entry->allocation.base + entry->allocation.size) {
            examine(entry);
        }
    }
}

void smipc_exports_take_frees(void)
{
    smipc_freed_range_t ranges[SMIPC_FREED_RANGES];
    const size_t count = smipc_hooks_have_frees ? smipc_hooks_take_frees(ranges) : 0;

    for (size_t i = 0; i < count; i++) {
        if (ranges[i].size == 0) {
            examine(smipc_map_find(&by_base, ranges[i].address));
        } else {
            examine_range(ranges[i]);
        }
    }
}

void smipc_exports_sweep_some(void)
{
    for (size_t left = smipc_min(smipc_tuning.sweep_step, kh_size(&by_id)); left > 0; left--) {
        check(ucs_list_head(&sweep_order, exported_t, link));
    }
}

/* Classes get turns in proportion to their bytes. NULL if this sweep has seen every export. */
static exported_t *most_urgent(uint64_t sweep)
{
    size_class_t *chosen = NULL;

    for (uint64_t rest = classes_in_use; rest != 0; rest &= rest - 1) {
        size_class_t *class = &classes[__builtin_ctzll(rest)];

        if (ucs_list_head(&class->members, exported_t, class_link)->last_sweep != sweep) {
            class->urgency += class->bytes;
            chosen = chosen == NULL || class->urgency > chosen->urgency ? class : chosen;
        }
    }
    if (chosen == NULL) {
        return NULL;
    }
    chosen->urgency = 0;
    return ucs_list_head(&chosen->members, exported_t, class_link);
}

void smipc_exports_sweep_largest(uint64_t now)
{
    static uint64_t sweep;
    static uint64_t last_swept_at;
    const uint64_t earned = (now - last_swept_at) / smipc_max(smipc_tuning.barrier_sweep_time, 1);
    exported_t *entry = NULL;

    sweep++;
    last_swept_at = now;
    for (size_t left = smipc_min(1 + earned, smipc_tuning.barrier_sweep);
         left > 0 && (entry = most_urgent(sweep)) != NULL;) {
        entry->last_sweep = sweep;
        left = check(entry) ? left - 1 : smipc_tuning.barrier_sweep;
    }
}

bool smipc_gpu_may_have_freed(void)
{
    return atomic_load_explicit(&smipc_hooks_have_frees, memory_order_relaxed) ||
           atomic_load_explicit(&needs_review, memory_order_relaxed);
}

static bool is_short_of_memory(smipc_gpu_context_t *context, uint64_t withheld)
{
    size_t free_memory = 0;
    size_t total_memory = 0;

    if (!smipc_context_is_alive(context) || !smipc_gpu_push_context(context)) {
        return false;
    }
    SMIPC_CUDA_TRY(cuMemGetInfo, &free_memory, &total_memory);
    smipc_gpu_pop_context();
    return withheld >= free_memory / smipc_tuning.withheld_share;
}

bool smipc_gpu_review_frees(uint64_t now)
{
    static uint64_t weighed_bytes;
    const bool hears_frees = smipc_hooks_hear(SMIPC_HOOK_FREES);

    smipc_exports_take_frees();
    if (hears_frees) {
        smipc_exports_sweep_largest(now);
    }
    needs_review = hears_frees && classes_in_use != 0;

    const bool is_urgent = revoked_bytes != 0 && revoked_bytes != weighed_bytes &&
                           is_short_of_memory(revoked_in, revoked_bytes);

    weighed_bytes = revoked_bytes = is_urgent ? 0 : revoked_bytes;
    return is_urgent;
}

static exported_t *enter(smipc_gpu_context_t *context, smipc_sharing_t sharing, uint64_t key,
                         const smipc_part_t *parts, size_t count)
{
    const size_t words = smipc_divide_up((size_t)smipc_segment.local_size, RANKS_PER_WORD);
    exported_t *entry = smipc_allocate_zeroed(sizeof(*entry) + words * sizeof(uint64_t));
    smipc_allocation_t *allocation = &entry->allocation;

    /* A program that allocates has probably freed, too. */
    smipc_exports_take_frees();
    if (!smipc_hooks_hear(SMIPC_HOOK_FREES)) {
        smipc_exports_sweep_some();
    }
    *allocation = (smipc_allocation_t){
        .id = ++last_id,
        .base = parts[0].base,
        .size = parts[count - 1].base + parts[count - 1].size - parts[0].base,
        .sharing = sharing,
        .proof = smipc_peer_gpu_offer_proof(context),
    };
    if (sharing == SMIPC_SHARED_BY_HANDLE && !smipc_shareable_get_handle(context, allocation)) {
        allocation->sharing = SMIPC_SHARED_NOT;
    }
    entry->key = key;
    entry->context = context;
    entry->parts = memcpy(smipc_allocate(count * sizeof(*parts)), parts, count * sizeof(*parts));
    entry->part_count = count;
    entry->record = smipc_segment_get_chunk(sizeof(*allocation));
    memcpy(smipc_segment_at(entry->record->address), allocation, sizeof(*allocation));
    ucs_list_add_head(&sweep_order, &entry->link);
    ucs_list_head_init(&entry->class_link);
    if (!smipc_hooks_hear(SMIPC_HOOK_FREES)) {
        suspect(entry);
    }
    if (sharing != SMIPC_SHARED_BY_VMM) {
        examine(smipc_map_find(&by_base, allocation->base));
        *smipc_map_insert(&by_base, allocation->base) = entry;
    }
    *smipc_map_insert(&by_key, key) = entry;
    *smipc_map_insert(&by_id, allocation->id) = entry;
    smipc_counters.export_misses++;
    return entry;
}

/* The allocation, or the VMM mappings that the buffer spans. 0 if they cannot all be shared. */
static size_t list_parts(const smipc_gpu_memory_t *memory, smipc_part_t *parts)
{
    size_t count = 0;

    parts[count++] = (smipc_part_t){memory->id, memory->base, memory->size};
    for (uint64_t at = memory->base + memory->size; at < memory->end; at += parts[count++].size) {
        smipc_gpu_memory_t next;

        if (count == SMIPC_FD_LIMIT || !smipc_memory_describe(at, &next) ||
            next.sharing != SMIPC_SHARED_BY_VMM || next.device != memory->device) {
            return 0;
        }
        parts[count] = (smipc_part_t){next.id, next.base, next.size};
    }
    return count;
}

static exported_t *find_or_enter(smipc_gpu_context_t *context, const smipc_gpu_memory_t *memory)
{
    smipc_part_t parts[SMIPC_FD_LIMIT];
    const size_t count = list_parts(memory, parts);

    if (count == 0) {
        return NULL;
    }

    /* The driver numbers allocations from 1, which leaves the top byte free. */
    const uint64_t key = (uint64_t)count << 56 ^ memory->id;
    exported_t *entry = smipc_map_find(&by_key, key);

    if (entry != NULL && count > 1 && memcmp(entry->parts, parts, count * sizeof(*parts)) != 0) {
        revoke_entry(entry); /* a later mapping has been replaced */
        entry = NULL;
    }
    if (entry == NULL) {
        return enter(context, memory->sharing, key, parts, count);
    }
    smipc_counters.export_hits++;
    return entry;
}

static size_t offer(smipc_gpu_context_t *context, const smipc_gpu_memory_t *memory, int local_rank,
                    smipc_allocation_key_t *key)
{
    /* Without the cache, a peer would ask for the descriptors and then drop them, for ever. */
    exported_t *entry = memory->sharing == SMIPC_SHARED_BY_HANDLE ||
                                (memory->sharing != SMIPC_SHARED_NOT && smipc_settings.ipc_cache)
                            ? find_or_enter(context, memory)
                            : NULL;

    if (entry == NULL || entry->allocation.sharing == SMIPC_SHARED_NOT) {
        return 0;
    }
    entry->context = context;
    if (local_rank == SMIPC_EVERY_LOCAL_RANK) {
        entry->is_offered_to_all = true;
    } else {
        entry->offered_to[local_rank / RANKS_PER_WORD] |= (uint64_t)1
                                                          << local_rank % RANKS_PER_WORD;
    }
    *key = (smipc_allocation_key_t){entry->allocation.id, entry->record->address};
    return ++entry->uses;
}

size_t smipc_gpu_export(const smipc_buffer_t *buffer, int local_rank, smipc_region_t *region)
{
    smipc_gpu_context_t *context = buffer->memory.context;
    const size_t uses = offer(context, &buffer->memory, local_rank, &region->data);
    smipc_gpu_memory_t table;
    smipc_view_t view;

    if (uses == 0) {
        smipc_counters.fallback_no_handle++;
        return 0;
    }
    if (!smipc_view_of(buffer, 0, &view)) {
        return 0;
    }
    region->gpu = context->gpu;
    region->origin = view.origin;
    region->shape = view.shape;
    region->nodes = view.nodes;
    return view.nodes == 0 || (smipc_memory_describe(view.nodes, &table) &&
                               offer(context, &table, local_rank, &region->table) != 0)
               ? uses
               : 0;
}

smipc_answer_t smipc_gpu_share(int local_rank, uint64_t allocation)
{
    exported_t *entry = smipc_map_find(&by_id, allocation);

    /* The other end may have made the copy meanwhile, and the program freed its buffer. */
    if (entry == NULL || !check_whole(entry) || entry->allocation.sharing == SMIPC_SHARED_NOT ||
        !smipc_context_is_alive(entry->context) || !smipc_gpu_push_context(entry->context)) {
        return SMIPC_ANSWER_NEVER;
    }

    const smipc_answer_t answer =
        smipc_shareable_send(&entry->allocation, entry->parts, entry->part_count, local_rank);

    smipc_gpu_pop_context();
    if (answer == SMIPC_ANSWER_NEVER) {
        entry->allocation.sharing = SMIPC_SHARED_NOT;
    }
    return answer;
}
