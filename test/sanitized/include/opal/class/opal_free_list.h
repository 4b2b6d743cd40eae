/* Goes before Open MPI's header in a build with TSan, which cannot follow an item through the
 * lock-free list: it would take each reuse for a race. A lock shows it the order. */
#ifndef SMIPC_TEST_OPAL_FREE_LIST_H
#define SMIPC_TEST_OPAL_FREE_LIST_H

#pragma GCC system_header
#include_next <opal/class/opal_free_list.h>

#include <pthread.h>

__attribute__((weak)) pthread_mutex_t test_free_list_lock = PTHREAD_MUTEX_INITIALIZER;

static inline opal_free_list_item_t *test_free_list_get(opal_free_list_t *list)
{
    pthread_mutex_lock(&test_free_list_lock);
    opal_free_list_item_t *item = opal_free_list_get(list);
    pthread_mutex_unlock(&test_free_list_lock);
    return item;
}

static inline void test_free_list_return(opal_free_list_t *list, opal_free_list_item_t *item)
{
    pthread_mutex_lock(&test_free_list_lock);
    opal_free_list_return(list, item);
    pthread_mutex_unlock(&test_free_list_lock);
}

#define opal_free_list_get test_free_list_get
#define opal_free_list_return test_free_list_return

#endif
