#include "config.h"

#include "stream/watch.h"

#include "shm/segment.h"
#include "util/ending.h"
#include "util/tuning.h"

#include <stdatomic.h>

enum {
    /* A kernel that polls has said so by then, with as much again to spare. */
    NOTICE_TIME = 2 * (SMIPC_QUICK_PATIENCE + SMIPC_WATCH_INTERVAL),
    NAP = 200 * SMIPC_US
};

/* The process's watches form a list that only grows, so a signal handler can walk it. */
typedef struct entry {
    smipc_stream_watch_t watch;
    struct entry *next;
} entry_t;

static _Atomic(entry_t *) entries;
static _Atomic unsigned walkers;

static bool is_polling(const smipc_stream_watch_t *watch)
{
    return __atomic_load_n(&watch->polling_since, __ATOMIC_SEQ_CST) != 0;
}

bool smipc_watch_is_waiting(const smipc_stream_watch_t *watch)
{
    return is_polling(watch) || __atomic_load_n(&watch->semaphore, __ATOMIC_RELAXED) == 0;
}

bool smipc_watch_is_held(const smipc_stream_watch_t *watch)
{
    return (__atomic_load_n(&watch->failure, __ATOMIC_ACQUIRE) & SMIPC_STREAM_IS_HELD) != 0;
}

static void record_failure(smipc_stream_watch_t *watch, smipc_failure_t cause)
{
    uint64_t none = 0;

    __atomic_compare_exchange_n(&watch->failure, &none, SMIPC_FAILURE_WORD(cause), false,
                                __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

void smipc_watch_fail(smipc_stream_watch_t *watch, smipc_failure_t cause)
{
    record_failure(watch, cause);
    __atomic_store_n(&watch->semaphore, 1, __ATOMIC_SEQ_CST);
}

void smipc_watch_release(smipc_stream_watch_t *watch)
{
    __atomic_fetch_and(&watch->failure, ~(uint64_t)SMIPC_STREAM_IS_HELD, __ATOMIC_SEQ_CST);
}

/* Waits until the condition holds for none of the watches. False if the time has run out. */
static bool await_none(const entry_t *first, bool (*condition)(const smipc_stream_watch_t *watch),
                       uint64_t timeout)
{
    smipc_ending_sleep(NOTICE_TIME);

    const uint64_t deadline = smipc_now() + timeout;

    for (const entry_t *each = first; each != NULL; each = each->next) {
        while (condition(&each->watch)) {
            if (smipc_now() > deadline) {
                return false;
            }
            smipc_ending_sleep(NAP);
        }
    }
    return true;
}

/* At exit, streams that get on are left to do so, since a later handler may call MPI_Finalize. A
 * stream that sleeps has no kernel, and its semaphore stays down so that none is started. */
static void stop_kernels(smipc_ending_t ending)
{
    walkers++;

    entry_t *const first = entries;

    if (first != NULL &&
        (ending == SMIPC_ENDING_FINAL ||
         !await_none(first, smipc_watch_is_waiting, smipc_tuning.stream_exit_grace))) {
        for (entry_t *each = first; each != NULL; each = each->next) {
            record_failure(&each->watch, SMIPC_FAILURE_ENDING);
        }
        await_none(first, is_polling, smipc_tuning.stream_orphan_timeout);
        smipc_ending_sleep(NAP); /* from a kernel's last store to its end */
    }
    walkers--;
}

uint64_t smipc_watch_create(void)
{
    static smipc_ending_hook_t hook = {.stop_kernels = stop_kernels};
    const uint64_t offset = smipc_segment_reserve(sizeof(entry_t));
    entry_t *entry = smipc_segment_at(offset);

    *entry = (entry_t){.watch.semaphore = 1, .next = entries};
    entries = entry;
    smipc_ending_add_hook(&hook);
    return offset;
}

void smipc_watches_stop(void)
{
    entries = NULL;
    while (walkers != 0) {
        smipc_ending_sleep(NAP);
    }
}
