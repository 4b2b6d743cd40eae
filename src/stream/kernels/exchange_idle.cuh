/* What a wait does when it can get no further: it polls, sleeps, or finds that it has failed. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_IDLE_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_IDLE_CUH

#include "stream/kernels/exchange_tasks.cuh"

#include <linux/futex.h>

enum verdict : uint8_t {
    GO_ON,
    FINISHED,
    ASLEEP,
    FAILED
};

struct idleness {
    uint64_t since;     /* the last news; 0 while there is some */
    uint64_t looked_at; /* the watch */
    bool has_announced; /* in the watch, that this launch polls */
    bool has_lowered_semaphore;
    bool has_touched_semaphore; /* in this launch */
};

/* How a launch has left its wait. */
enum : uint8_t {
    AWAKE,
    ASLEEP_IN_PASSES,
    ASLEEP_IN_QUICK_WAY
};

static __device__ __noinline__ verdict fail(const smipc_exchange_head_t &head,
                                            smipc_failure_t cause)
{
    if (smipc_poll(WATCH(head, failure)) == 0) {
        smipc_store(WATCH(head, failure), SMIPC_FAILURE_WORD(cause));
        smipc_full_fence(SMIPC_SCOPE_SYSTEM); /* the stream's wait behind this kernel must see it */
    }
    table_of(head).has_failed = true;
    return FAILED;
}

static __device__ __forceinline__ verdict look_for_failure(const smipc_exchange_head_t &head)
{
    if (smipc_poll(WATCH(head, failure)) == 0) {
        return GO_ON;
    }
    table_of(head).has_failed = true;
    return FAILED;
}

/* No time ends a wait, since a process may be stopped, or a peer late, for as long as it likes. The
 * kernel announces itself first, so a process that ends either waits for it or is seen to end. */
static __device__ __noinline__ verdict look_at_watch(const smipc_exchange_head_t &head,
                                                     idleness &idle, uint64_t now)
{
    idle.looked_at = now;
    idle.has_announced = true;
    smipc_store(WATCH(head, polling_since), idle.since);
    smipc_full_fence(SMIPC_SCOPE_SYSTEM);
    return (smipc_poll(head.life) & FUTEX_OWNER_DIED) != 0 ? fail(head, SMIPC_FAILURE_ENDING)
                                                           : look_for_failure(head);
}

static __device__ __forceinline__ void lower_semaphore(const smipc_exchange_head_t &head)
{
    smipc_store(FIELD(head.calls, smipc_calls_t, step_count), 0);
    smipc_store(WATCH(head, semaphore), 0);
    smipc_store(WATCH(head, sleeps), smipc_nanoseconds());
    smipc_full_fence(SMIPC_SCOPE_SYSTEM);
}

/* Tells the wait's next launch, if there is one, what it has to do. */
static __device__ __forceinline__ void leave_wait(const smipc_exchange_head_t &head, uint8_t sleep)
{
    if (head.mode == SMIPC_EXCHANGE_SLEEP) {
        table_of(head).sleep[head.turn ^ 1] = sleep;
    }
}

/* One more pass follows the lowering of the semaphore, so whoever brings news either is seen or
 * raises it. */
static __device__ __noinline__ verdict prepare_to_sleep(const smipc_exchange_head_t &head,
                                                        idleness &idle)
{
    if (idle.has_lowered_semaphore) {
        return ASLEEP;
    }
    idle.has_lowered_semaphore = idle.has_touched_semaphore = true;
    lower_semaphore(head);
    return look_for_failure(head);
}

static __device__ verdict judge(const exchange &work, idleness &idle)
{
    const smipc_exchange_head_t &head = work.head;

    if (head.mode == SMIPC_EXCHANGE_POKE ? !work.pass.has_news : !work.pass.is_waiting) {
        return FINISHED;
    }
    if (work.pass.has_news) {
        idle.since = 0;
        idle.has_lowered_semaphore = false;
        return GO_ON;
    }
    if (head.mode == SMIPC_EXCHANGE_SLEEP) {
        return prepare_to_sleep(head, idle);
    }

    const uint64_t now = smipc_nanoseconds();

    if (idle.since == 0) {
        idle.since = now;
        idle.looked_at = idle.looked_at != 0 ? idle.looked_at : now;
        if (head.is_resumed) {
            smipc_store(WATCH(head, overruns), smipc_poll(WATCH(head, overruns)) + 1);
        }
    } else {
        smipc_pause();
    }
    return now - idle.looked_at > SMIPC_WATCH_INTERVAL ? look_at_watch(head, idle, now) : GO_ON;
}

#endif
