#include "config.h"

#include "rma/epoch.h"

#include "gpu/gpu.h"

enum {
    FIRST_PAUSE_NS = 256 * 1024, /* longer than most epochs */
    PAUSE_PARTS = 4
};

/* A lock's word otherwise counts those that share it. */
static const uint32_t exclusively_held = UINT32_MAX;

static uint8_t lock_type;
static uint8_t unlock_type;
static uint8_t lock_answer_type;
static uint8_t post_type;
static uint8_t complete_type;
/* Members on other nodes, for which this rank takes its own lock. */
static UCS_LIST_HEAD(waiting_members);

static uint32_t value_of(const smipc_arrival_t *arrival)
{
    return ((const smipc_rma_notice_t *)arrival->header)->value;
}

/* While a rank waits for an exclusive lock, new sharers must let the present ones drain. But they
 * cannot wait for good, since one that holds the lock may be waiting for them. So they pause at
 * first, and then for the first quarter of each doubling of that rank's wait. The pauses come to
 * outlast any epoch that ends by itself, and leave the sharers most of the time if one does not. */
static bool must_sharers_pause(const smipc_rma_control_t *control)
{
    const uint64_t wanted_at = atomic_load(&control->exclusive_wanted_at);

    if (wanted_at == 0) {
        return false;
    }

    const uint64_t waited = smipc_now() - wanted_at;

    if (waited < FIRST_PAUSE_NS) {
        return true;
    }

    const uint64_t last_doubling = UINT64_C(1) << (63 - __builtin_clzll(waited));

    return waited - last_doubling < last_doubling / PAUSE_PARTS;
}

static bool try_shared_lock(smipc_rma_control_t *control)
{
    uint32_t word = atomic_load(&control->epoch_lock);

    while (word != exclusively_held && !must_sharers_pause(control)) {
        if (atomic_compare_exchange_weak(&control->epoch_lock, &word, word + 1)) {
            return true;
        }
    }
    return false;
}

/* Success ends the pauses even if others wait too, so that those cannot starve the sharers. */
static bool try_exclusive_lock(smipc_rma_control_t *control)
{
    const bool is_wanted = atomic_load(&control->exclusive_wanted_at) != 0;
    uint32_t word = atomic_load(&control->epoch_lock);

    if (word == 0 &&
        atomic_compare_exchange_strong(&control->epoch_lock, &word, exclusively_held)) {
        atomic_store_explicit(&control->exclusive_wanted_at, 0, memory_order_relaxed);
        return true;
    }
    if (word != exclusively_held && !is_wanted) {
        atomic_store(&control->exclusive_wanted_at, smipc_now());
    }
    return false;
}

static bool try_lock(smipc_rma_control_t *control, smipc_rma_lock_t lock)
{
    return lock == SMIPC_RMA_EXCLUSIVE ? try_exclusive_lock(control) : try_shared_lock(control);
}

static void unlock(smipc_rma_control_t *control, smipc_rma_lock_t lock)
{
    atomic_fetch_sub(&control->epoch_lock, lock == SMIPC_RMA_EXCLUSIVE ? exclusively_held : 1);
    smipc_rma_epochs_progress(); /* before the program can take it again */
}

static void set_epoch(smipc_rma_member_t *member, smipc_rma_epoch_t epoch)
{
    member->window->open_members +=
        (epoch != SMIPC_RMA_CLOSED) - (member->epoch != SMIPC_RMA_CLOSED);
    member->epoch = epoch;
}

static void on_lock(const smipc_arrival_t *arrival)
{
    smipc_rma_member_t *member = smipc_rma_sender_of(arrival);

    member->wanted_lock = (smipc_rma_lock_t)value_of(arrival);
    ucs_list_add_tail(&waiting_members, &member->waiting_link);
}

static void on_unlock(const smipc_arrival_t *arrival)
{
    smipc_rma_member_t *member = smipc_rma_sender_of(arrival);

    smipc_rma_notify(member, lock_answer_type, 0, SMIPC_RMA_CLOSED);
    unlock(smipc_rma_self(member->window)->control, (smipc_rma_lock_t)value_of(arrival));
}

static void on_lock_answer(const smipc_arrival_t *arrival)
{
    set_epoch(smipc_rma_sender_of(arrival), (smipc_rma_epoch_t)value_of(arrival));
}

static void on_post(const smipc_arrival_t *arrival)
{
    smipc_rma_sender_of(arrival)->posts++;
}

static void on_complete(const smipc_arrival_t *arrival)
{
    smipc_window_t *window = smipc_rma_sender_of(arrival)->window;

    window->completes_awaited--;
    if ((arrival->header->flags & SMIPC_FAILED) != 0) {
        smipc_rma_note(&window->exposure_status, SMIPC_PEER_FAILED);
    }
}

void smipc_rma_epochs_start(void)
{
    lock_type = smipc_am_register(on_lock);
    unlock_type = smipc_am_register(on_unlock);
    lock_answer_type = smipc_am_register(on_lock_answer);
    post_type = smipc_am_register(on_post);
    complete_type = smipc_am_register(on_complete);
}

void smipc_rma_epochs_stop(void)
{
    ucs_list_head_init(&waiting_members);
}

int smipc_rma_epochs_progress(void)
{
    smipc_rma_member_t *member = NULL;
    smipc_rma_member_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(member, next, &waiting_members, waiting_link)
    {
        if (try_lock(smipc_rma_self(member->window)->control, member->wanted_lock)) {
            smipc_list_remove(&member->waiting_link);
            smipc_rma_notify(member, lock_answer_type, 0, SMIPC_RMA_LOCKED);
            events++;
        }
    }
    return events;
}

bool smipc_rma_may_access(const smipc_rma_member_t *member)
{
    const smipc_window_t *window = member->window;

    return member->epoch != SMIPC_RMA_CLOSED
               ? member->epoch != SMIPC_RMA_UNLOCKING
               : window->is_in_fence && window->open_members == 0 && !window->is_started;
}

void smipc_rma_note_access(smipc_rma_member_t *member, bool is_awaited)
{
    if (member->epoch == SMIPC_RMA_CLOSED) {
        member->window->has_fence_operations = true;
        member->window->is_hurried |= is_awaited;
    }
}

bool smipc_rma_has_no_epoch(const smipc_window_t *window)
{
    return window->open_members == 0 && !window->is_started && !window->has_fence_operations;
}

static bool keeps_operations(const smipc_window_t *window)
{
    return !window->is_hurried && window->context != NULL &&
           (smipc_settings.lanes & SMIPC_ALLOW_IPC) != 0 && window->neighbour_count > 1 &&
           smipc_owner_takes_turns(window->context);
}

bool smipc_rma_is_open(smipc_rma_member_t *member)
{
    if (member->epoch == SMIPC_RMA_CLOSED) {
        return member->control == NULL || !keeps_operations(member->window);
    }
    if (member->epoch == SMIPC_RMA_AWAITS_POST && member->posts != 0) {
        member->posts--;
        member->epoch = SMIPC_RMA_STARTED;
    } else if (member->epoch == SMIPC_RMA_WANTS_LOCK && member->control == NULL) {
        member->epoch = SMIPC_RMA_AWAITS_LOCK;
        smipc_rma_notify(member, lock_type, 0, member->lock);
    } else if (member->epoch == SMIPC_RMA_WANTS_LOCK && try_lock(member->control, member->lock)) {
        member->epoch = SMIPC_RMA_LOCKED;
    }
    return member->epoch == SMIPC_RMA_STARTED || member->epoch == SMIPC_RMA_LOCKED;
}

void smipc_rma_enter_fence(smipc_window_t *window)
{
    /* If the program has been running kernels, the others must see that before they choose. */
    if (window->context != NULL) {
        smipc_gpu_enter();
    }
    atomic_fetch_add(&smipc_rma_self(window)->control->fences, 1);
}

bool smipc_rma_release_fence_operations(smipc_window_t *window)
{
    const uint64_t fence = atomic_load(&smipc_rma_self(window)->control->fences);
    int worker = SMIPC_RMA_NO_RANK;

    if (window->operations != 0 && keeps_operations(window)) {
        for (int i = 0; i < window->neighbour_count; i++) {
            if (atomic_load(&window->neighbours[i].member->control->fences) < fence) {
                return false;
            }
        }
        for (int i = 0; i < window->neighbour_count; i++) {
            const smipc_rma_member_t *member = window->neighbours[i].member;

            if (member->rank != window->rank &&
                smipc_gpu_is_owned_by(window->context, smipc_gpu_of(window->context),
                                      member->peer->endpoint.local_rank)) {
                worker = member->rank;
            }
        }
    }
    window->worker = worker;
    window->is_hurried = true;
    return true;
}

void smipc_rma_leave_fence(smipc_window_t *window, bool opens_epoch)
{
    window->is_in_fence = opens_epoch;
    window->has_fence_operations = window->is_hurried = false;
    window->worker = SMIPC_RMA_NO_RANK;
}

void smipc_rma_begin_lock(smipc_rma_member_t *member, smipc_rma_lock_t lock)
{
    member->lock = lock;
    set_epoch(member, lock == SMIPC_RMA_UNCHECKED ? SMIPC_RMA_LOCKED : SMIPC_RMA_WANTS_LOCK);
}

bool smipc_rma_is_locked(const smipc_rma_member_t *member)
{
    return member->epoch >= SMIPC_RMA_WANTS_LOCK && member->epoch <= SMIPC_RMA_LOCKED;
}

void smipc_rma_begin_unlock(smipc_rma_member_t *member)
{
    const bool is_held = member->epoch == SMIPC_RMA_LOCKED && member->lock != SMIPC_RMA_UNCHECKED;

    SMIPC_ASSERT(member->epoch != SMIPC_RMA_AWAITS_LOCK);
    if (is_held && member->control == NULL) {
        member->epoch = SMIPC_RMA_UNLOCKING;
        smipc_rma_notify(member, unlock_type, 0, member->lock);
        return;
    }
    if (is_held) {
        unlock(member->control, member->lock);
    }
    set_epoch(member, SMIPC_RMA_CLOSED);
}

void smipc_rma_begin_access(smipc_rma_member_t *member, bool awaits_post)
{
    set_epoch(member, awaits_post ? SMIPC_RMA_AWAITS_POST : SMIPC_RMA_STARTED);
}

void smipc_rma_end_access(smipc_rma_member_t *member, bool has_failed)
{
    set_epoch(member, SMIPC_RMA_CLOSED);
    smipc_rma_notify(member, complete_type, has_failed ? SMIPC_FAILED : 0, 0);
}

void smipc_rma_expose_to(smipc_rma_member_t *member, bool notifies)
{
    member->window->completes_awaited++;
    if (notifies) {
        smipc_rma_notify(member, post_type, 0, 0);
    }
}
