/* Spare objects of one size. UCX's memory pool would need libucs, which most jobs never load. */
#ifndef SMIPC_UTIL_FREE_LIST_H
#define SMIPC_UTIL_FREE_LIST_H

#include "util/tuning.h"

#include <stdlib.h>

typedef struct smipc_free_list {
    size_t object_size; /* at least that of a pointer; the rest starts as zero */
    void *first;
    size_t length;
} smipc_free_list_t;

/* The object's contents are undefined. */
static inline void *smipc_free_list_get(smipc_free_list_t *list)
{
    void *object = list->first;

    if (object == NULL) {
        return smipc_allocate(list->object_size);
    }
    __builtin_memcpy(&list->first, object, sizeof(list->first));
    list->length--;
    return object;
}

static inline void smipc_free_list_put(smipc_free_list_t *list, void *object)
{
    if (list->length >= smipc_tuning.free_list_length) {
        free(object);
        return;
    }
    __builtin_memcpy(object, &list->first, sizeof(list->first));
    list->first = object;
    list->length++;
}

static inline void smipc_free_list_clear(smipc_free_list_t *list)
{
    while (list->first != NULL) {
        free(smipc_free_list_get(list));
    }
}

#endif
