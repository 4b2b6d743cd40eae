#include "config.h"

#include "gpu/cuda/ipc/import_cache.h"

#include "util/assert.h"

/* Ids leave the top bits free. */
static uint64_t identity(int local_rank, uint64_t id)
{
    return (uint64_t)local_rank << 48 ^ id;
}

void smipc_import_cache_init(smipc_import_cache_t *cache, size_t entry_limit, size_t byte_limit)
{
    *cache = (smipc_import_cache_t){.entry_limit = entry_limit, .byte_limit = byte_limit};
    ucs_list_head_init(&cache->unused);
}

smipc_import_t *smipc_import_cache_find(const smipc_import_cache_t *cache, int local_rank,
                                        uint64_t id)
{
    return smipc_map_find(&cache->by_identity, identity(local_rank, id));
}

smipc_import_t *smipc_import_cache_add(smipc_import_cache_t *cache, const smipc_import_t *import)
{
    smipc_import_t *entry = smipc_allocate(sizeof(*entry));

    SMIPC_ASSERT(smipc_import_cache_find(cache, import->local_rank, import->allocation.id) == NULL);
    *entry = *import;
    entry->users = 1;
    ucs_list_head_init(&entry->link);
    *smipc_map_insert(&cache->by_identity, identity(entry->local_rank, entry->allocation.id)) =
        entry;
    cache->bytes += entry->allocation.size;
    return entry;
}

void smipc_import_cache_acquire(smipc_import_t *import)
{
    import->users++;
    import->wanted_until = 0;
    smipc_list_remove(&import->link);
}

static void file_if_unused(smipc_import_cache_t *cache, smipc_import_t *import)
{
    if (import->users == 0) {
        ucs_list_del(&import->link);
        if (import->is_stale) {
            ucs_list_add_head(&cache->unused, &import->link);
        } else {
            ucs_list_add_tail(&cache->unused, &import->link);
        }
    }
}

void smipc_import_cache_release(smipc_import_cache_t *cache, smipc_import_t *import)
{
    SMIPC_ASSERT(import->users > 0);
    import->users--;
    file_if_unused(cache, import);
}

void smipc_import_cache_mark_stale(smipc_import_cache_t *cache, smipc_import_t *import)
{
    import->is_stale = true;
    import->users -= import->is_borrowed ? 1 : 0;
    import->is_borrowed = false;
    file_if_unused(cache, import);
}

smipc_import_t *smipc_import_cache_next_overlap(const smipc_import_cache_t *cache, int local_rank,
                                                uint64_t base, uint64_t size, size_t *cursor)
{
    smipc_import_t *import = NULL;

    do {
        import = smipc_map_next(&cache->by_identity, cursor);
    } while (import != NULL &&
             (import->local_rank != local_rank || import->allocation.base >= base + size ||
              base >= import->allocation.base + import->allocation.size));
    return import;
}

smipc_import_t *smipc_import_cache_victim(const smipc_import_cache_t *cache, size_t incoming)
{
    if (!smipc_list_has_items(&cache->unused)) {
        return NULL;
    }

    smipc_import_t *first = ucs_list_head(&cache->unused, smipc_import_t, link);
    const size_t entries = kh_size(&cache->by_identity) + (incoming != 0 ? 1 : 0);

    return first->is_stale || entries > cache->entry_limit ||
                   cache->bytes + incoming > cache->byte_limit
               ? first
               : NULL;
}

void smipc_import_cache_remove(smipc_import_cache_t *cache, smipc_import_t *import)
{
    smipc_map_take(&cache->by_identity, identity(import->local_rank, import->allocation.id));
    ucs_list_del(&import->link);
    cache->bytes -= import->allocation.size;
    free(import);
}
