#include "config.h"

#include "gpu/cuda/ipc/export.h"

#include "gpu/copy.h"
#include "gpu/cuda/context.h"
#include "gpu/cuda/driver/hooks.h"
#include "gpu/cuda/ipc/export_descriptor.h"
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
    SIZE_CLASSES = 64,
    MOST_FOLLOWERS = (1 << SMIPC_FOLLOWER_BITS) - 1
};

/* An allocation, or one mapping of VMM memory. */
typedef struct exported {
    ucs_list_link_t link;
    ucs_list_link_t class_link; /* while it is a suspect */
    uint64_t suspected_at;
    uint64_t key;                 /* the driver's id */
    smipc_gpu_context_t *context; /* of its last use */
    smipc_chunk_t *record;
    smipc_allocation_t allocation; /* `sharing` falls to SMIPC_SHARED_NOT if the driver refuses */
    smipc_descriptor_t descriptor;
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
static smipc_map_t by_base;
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
    smipc_descriptor_forget(&entry->descriptor);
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

/* At one driver call. False if it has been revoked. A peer may be reading the record of one that
 * exists, so a doubt counts for it. */
static bool verify(exported_t *entry)
{
    uint64_t id = 0;

    if (smipc_memory_identify(entry->allocation.base, &id) && id != entry->key) {
        revoke_entry(entry);
        return false;
    }
    return true;
}

/* The same as a part of a sweep. */
static bool check(exported_t *entry)
{
    if (!verify(entry)) {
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

/* A free that was heard may have yet to happen, or the address may be in use again. */
static void examine(exported_t *entry)
{
    if (entry != NULL && verify(entry)) {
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

static exported_t *enter(smipc_gpu_context_t *context, const smipc_gpu_memory_t *memory)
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
        .base = memory->base,
        .size = memory->size,
        .sharing = memory->sharing,
        .proof = smipc_peer_gpu_offer_proof(context),
    };
    if ((memory->sharing == SMIPC_SHARED_BY_HANDLE &&
         !smipc_shareable_get_handle(context, allocation)) ||
        (memory->sharing == SMIPC_SHARED_BY_VMM && !smipc_shareable_get_reservation(allocation))) {
        allocation->sharing = SMIPC_SHARED_NOT;
    }
    entry->key = memory->id;
    entry->context = context;
    entry->descriptor = (smipc_descriptor_t){.buffer_id = memory->id, .kept = -1};
    entry->record = smipc_segment_get_chunk(sizeof(*allocation));
    memcpy(smipc_segment_at(entry->record->address), allocation, sizeof(*allocation));
    ucs_list_add_head(&sweep_order, &entry->link);
    ucs_list_head_init(&entry->class_link);
    if (!smipc_hooks_hear(SMIPC_HOOK_FREES)) {
        suspect(entry);
    }
    examine(smipc_map_find(&by_base, allocation->base));
    *smipc_map_insert(&by_base, allocation->base) = entry;
    *smipc_map_insert(&by_key, entry->key) = entry;
    *smipc_map_insert(&by_id, allocation->id) = entry;
    smipc_counters.export_misses++;
    return entry;
}

static exported_t *find_or_enter(smipc_gpu_context_t *context, const smipc_gpu_memory_t *memory)
{
    exported_t *entry = smipc_map_find(&by_key, memory->id);

    if (entry == NULL) {
        return enter(context, memory);
    }
    smipc_counters.export_hits++;
    return entry;
}

static size_t offer(smipc_gpu_context_t *context, const smipc_gpu_memory_t *memory, int local_rank,
                    smipc_allocation_key_t *key)
{
    /* Without the cache, a peer would ask for the descriptor and then drop it, for ever. */
    exported_t *entry = memory->sharing == SMIPC_SHARED_BY_HANDLE ||
                                (memory->sharing != SMIPC_SHARED_NOT && smipc_settings.ipc_cache)
                            ? find_or_enter(context, memory)
                            : NULL;

    if (entry == NULL || entry->allocation.sharing == SMIPC_SHARED_NOT ||
        (memory->sharing == SMIPC_SHARED_BY_VMM &&
         !smipc_descriptor_prepare(&entry->descriptor, context, &entry->allocation))) {
        return 0;
    }
    entry->context = context;
    if (local_rank == SMIPC_EVERY_LOCAL_RANK) {
        entry->is_offered_to_all = true;
    } else {
        entry->offered_to[local_rank / RANKS_PER_WORD] |= (uint64_t)1
                                                          << local_rank % RANKS_PER_WORD;
    }
    *key = (smipc_allocation_key_t){entry->allocation.id, entry->record->address, 0};
    return ++entry->uses;
}

/* A peer may be following the records, so they are written only when a mapping is new. False if the
 * two do not lie side by side in one reserved range. */
static bool link_follower(uint64_t id, smipc_allocation_key_t follower)
{
    const exported_t *entry = smipc_map_find(&by_id, id);
    const smipc_allocation_t *next = smipc_segment_at(follower.record);

    if (entry == NULL || entry->allocation.base + entry->allocation.size != next->base ||
        entry->allocation.vmm.reserved_base != next->vmm.reserved_base ||
        entry->allocation.vmm.reserved_size != next->vmm.reserved_size) {
        return false;
    }

    smipc_allocation_t *record = smipc_segment_at(entry->record->address);

    if (record->vmm.next_id != follower.id) {
        __atomic_store_n(&record->vmm.next_record, follower.record, __ATOMIC_RELEASE);
        __atomic_store_n(&record->vmm.next_id, follower.id, __ATOMIC_RELEASE);
    }
    return true;
}

/* Offers the further mappings that a VMM buffer spans, and counts them in `key`. Returns the fewest
 * uses among them, or 0 if they cannot all be shared. */
static SMIPC_NOINLINE size_t offer_followers(const smipc_gpu_memory_t *first, int local_rank,
                                             smipc_allocation_key_t *key)
{
    smipc_allocation_key_t last = *key;
    smipc_gpu_memory_t next;
    size_t uses = SIZE_MAX;

    for (uint64_t at = first->base + first->size; at < first->end; at += next.size) {
        const uint64_t previous = last.id;

        if (key->followers == MOST_FOLLOWERS || !smipc_memory_describe(at, &next) ||
            next.sharing != SMIPC_SHARED_BY_VMM || next.device != first->device) {
            return 0;
        }
        uses = smipc_min(uses, offer(first->context, &next, local_rank, &last));
        if (uses == 0 || !link_follower(previous, last)) {
            return 0;
        }
        key->followers++;
    }
    return uses;
}

size_t smipc_gpu_export(const smipc_buffer_t *buffer, int local_rank, smipc_region_t *region)
{
    smipc_gpu_context_t *context = buffer->memory.context;
    size_t uses = offer(context, &buffer->memory, local_rank, &region->data);
    smipc_gpu_memory_t table;
    smipc_view_t view;

    if (uses != 0 && buffer->memory.sharing == SMIPC_SHARED_BY_VMM) {
        uses = smipc_min(uses, offer_followers(&buffer->memory, local_rank, &region->data));
    }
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
    if (entry == NULL || !verify(entry) || entry->allocation.sharing == SMIPC_SHARED_NOT) {
        return SMIPC_ANSWER_NEVER;
    }
    return smipc_descriptor_send(&entry->descriptor, entry->context, &entry->allocation,
                                 local_rank);
}
