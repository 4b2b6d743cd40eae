#include "config.h"

#include "rma/epoch.h"

#include "device/context.h"
#include "device/owner.h"

/* A lock's word otherwise counts those that share it. They never wait for an exclusive one that is
 * only wanted, since a program may count on their all getting it. */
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

static bool try_lock(smipc_rma_control_t *control, smipc_rma_lock_t lock)
{
    uint32_t word = atomic_load(&control->epoch_lock);

    while (lock == SMIPC_RMA_EXCLUSIVE ? word == 0 : word != exclusively_held) {
        if (atomic_compare_exchange_weak(&control->epoch_lock, &word,
                                         lock == SMIPC_RMA_EXCLUSIVE ? exclusively_held
                                                                     : word + 1)) {
            return true;
        }
    }
    return false;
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
