#include "config.h"

#include "gpu/cuda/driver/unmaps.h"

#include "util/base.h"

#include <pthread.h>

/* A thread's last announcement. Its earlier frees have ended. */
typedef struct announcement {
    struct announcement *next;
    pthread_t thread;
    uint64_t number;
    uint64_t address;
    size_t size;
} announcement_t;

_Atomic uint64_t smipc_unmaps_announced;

/* Recursive, in case UCX announces one of the holder's own driver calls. */
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static size_t running;
static announcement_t *announcements;

static void lock(void)
{
    smipc_require(pthread_mutex_lock(&mutex) == 0, "pthread_mutex_lock");
}

void smipc_unmaps_release(void)
{
    smipc_require(pthread_mutex_unlock(&mutex) == 0, "pthread_mutex_unlock");
}

void smipc_unmaps_begin(void)
{
    lock();
    running++;
    smipc_unmaps_release();
}

void smipc_unmaps_end(void)
{
    lock();
    running--;
    smipc_unmaps_release();
}

void smipc_unmaps_announce(uint64_t address, size_t size)
{
    lock();

    announcement_t **link = &announcements;

    while (*link != NULL && pthread_equal((*link)->thread, pthread_self()) == 0) {
        link = &(*link)->next;
    }
    if (*link == NULL) {
        *link = smipc_allocate_zeroed(sizeof(**link));
    }
    **link =
        (announcement_t){(*link)->next, pthread_self(), ++smipc_unmaps_announced, address, size};
    smipc_unmaps_release();
}

/* Any running call counts, since other addresses may map the same memory. */
bool smipc_unmaps_hold(uint64_t address, size_t size, uint64_t announced)
{
    lock();

    bool is_clear = running == 0;

    for (const announcement_t *each = announcements; each != NULL && is_clear; each = each->next) {
        is_clear = each->number <= announced || each->address >= address + size ||
                   address >= each->address + smipc_max(each->size, 1);
    }
    if (!is_clear) {
        smipc_unmaps_release();
    }
    return is_clear;
}

void smipc_unmaps_forget_in_child(void)
{
    mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}
