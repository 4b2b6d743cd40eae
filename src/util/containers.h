/* UCX's header-only list, and its hash table as a map from 64-bit keys to pointers. */
#ifndef SMIPC_UTIL_CONTAINERS_H
#define SMIPC_UTIL_CONTAINERS_H

#include "util/assert.h"
#include "util/base.h"

#define kcalloc(count, size) smipc_allocate_zeroed((count) * (size))
#define kmalloc(size) smipc_allocate(size)
#define krealloc(memory, size) smipc_reallocate(memory, size)
#define kfree(memory) free(memory)

#include <ucs/datastruct/khash.h>
#include <ucs/datastruct/list.h>

static inline khint_t smipc_hash(uint64_t key)
{
    return (khint_t)((key ^ key >> 29) * 0x9e3779b97f4a7c15U >> 32);
}

KHASH_INIT(smipc_map, uint64_t, void *, 1, smipc_hash, kh_int64_hash_equal) /* NOLINT */

/* All zero is an empty map. */
typedef khash_t(smipc_map) smipc_map_t;

static inline void *smipc_map_find(const smipc_map_t *map, uint64_t key)
{
    const khiter_t at = kh_get(smipc_map, map, key);

    return at == kh_end(map) ? NULL : kh_value(map, at);
}

/* The place of the key's value, which is NULL if the key is new. Valid until the next insertion. */
static inline void **smipc_map_insert(smipc_map_t *map, uint64_t key)
{
    khiter_t at = kh_get(smipc_map, map, key); /* several times faster than kh_put */

    if (at == kh_end(map)) {
        int outcome = 0;

        at = kh_put(smipc_map, map, key, &outcome);
        SMIPC_ASSERT(outcome > 0 && map->vals != NULL); /* the allocators do not return failure */
        kh_value(map, at) = NULL;
    }
    return &kh_value(map, at);
}

/* Removes the key and returns its value, or NULL. */
static inline void *smipc_map_take(smipc_map_t *map, uint64_t key)
{
    const khiter_t at = kh_get(smipc_map, map, key);

    if (at == kh_end(map)) {
        return NULL;
    }
    kh_del(smipc_map, map, at);
    return kh_value(map, at);
}

/* Start `cursor` at 0. Returns NULL after the last value. Keys may be taken meanwhile. */
static inline void *smipc_map_next(const smipc_map_t *map, size_t *cursor)
{
    while (*cursor < kh_end(map)) {
        const khiter_t at = (khiter_t)(*cursor)++;

        if (kh_exist(map, at)) {
            return kh_value(map, at);
        }
    }
    return NULL;
}

/* Empties the map, passing each value to `destroy` unless that is NULL. */
static inline void smipc_map_clear(smipc_map_t *map, void (*destroy)(void *value))
{
    size_t cursor = 0;

    for (void *value; destroy != NULL && (value = smipc_map_next(map, &cursor)) != NULL;) {
        destroy(value);
    }
    kh_destroy_inplace(smipc_map, map);
    *map = (smipc_map_t){0};
}

static inline bool smipc_list_has_items(const ucs_list_link_t *list)
{
    return list->next != list;
}

/* Unlinks an item that may already be unlinked. */
static inline void smipc_list_remove(ucs_list_link_t *link)
{
    ucs_list_del(link);
    ucs_list_head_init(link);
}

/* For an item that is either unlinked or in this list already. */
static inline void smipc_list_add_once(ucs_list_link_t *list, ucs_list_link_t *link)
{
    if (!smipc_list_has_items(link)) {
        ucs_list_add_tail(list, link);
    }
}

static inline void smipc_list_move_to_tail(ucs_list_link_t *list, ucs_list_link_t *link)
{
    ucs_list_del(link);
    ucs_list_add_tail(list, link);
}

/* Makes `to` a list of everything that was in `from`. */
static inline void smipc_list_take_all(ucs_list_link_t *to, ucs_list_link_t *from)
{
    ucs_list_head_init(to);
    ucs_list_splice_tail(to, from);
    ucs_list_head_init(from);
}

#endif
