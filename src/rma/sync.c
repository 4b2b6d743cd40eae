#include "config.h"

#include "rma/sync.h"

#include "rma/epoch.h"
#include "rma/exposure.h"
#include "rma/origin.h"

smipc_rma_callbacks_t smipc_rma_callbacks;

static bool have_all_voted(smipc_window_t *window, void *words)
{
    return smipc_vote_advance(window->vote, words);
}

bool smipc_rma_vote(smipc_window_t *window, bool vote)
{
    uint64_t words[SMIPC_VOTE_WORDS] = {vote};

    smipc_vote_begin(window->vote, words);
    smipc_rma_callbacks.await(window, have_all_voted, words);
    return words[0] != 0;
}

typedef struct flush {
    int rank;
    uint64_t serial; /* other threads may go on issuing operations */
} flush_t;

static bool is_flushed(smipc_window_t *window, void *argument)
{
    const flush_t *flush = argument;

    return flush->rank == SMIPC_ALL_RANKS
               ? smipc_rma_is_all_flushed(window, flush->serial)
               : smipc_rma_is_flushed(&window->members[flush->rank], flush->serial);
}

static smipc_status_t flush(smipc_window_t *window, int rank)
{
    smipc_rma_callbacks.await(window, is_flushed, &(flush_t){rank, window->last_serial});
    return rank == SMIPC_ALL_RANKS ? smipc_rma_take_any_failure(window)
                                   : smipc_rma_take_failure(&window->members[rank]);
}

/* An access that was out of range has changed nothing, so its target need not hear of it. */
static bool concerns_targets(smipc_status_t status)
{
    return status != SMIPC_OK && status != SMIPC_OUT_OF_RANGE;
}

static bool has_released(smipc_window_t *window, void *unused)
{
    (void)unused;
    return smipc_rma_release_fence_operations(window);
}

smipc_status_t smipc_rma_win_fence(smipc_window_t *window, bool opens_epoch)
{
    if (window->open_members != 0 || window->is_started || window->is_posted) {
        return SMIPC_WRONG_EPOCH;
    }

    smipc_status_t status = smipc_rma_settle(window);

    smipc_rma_enter_fence(window);
    smipc_rma_callbacks.await(window, has_released, NULL);
    smipc_rma_note(&status, flush(window, SMIPC_ALL_RANKS));
    if (smipc_rma_vote(window, concerns_targets(status))) {
        smipc_rma_note(&status, SMIPC_PEER_FAILED);
    }
    smipc_rma_leave_fence(window, opens_epoch);
    return status;
}

smipc_status_t smipc_rma_win_start(smipc_window_t *window, const int *ranks, int count,
                                   bool is_checked)
{
    if (!smipc_rma_has_no_epoch(window)) {
        return SMIPC_WRONG_EPOCH;
    }
    window->is_started = true;
    window->started_ranks = smipc_allocate((size_t)(count + 1) * sizeof(*ranks));
    window->started_ranks[count] = SMIPC_RMA_NO_RANK;
    for (int i = 0; i < count; i++) {
        window->started_ranks[i] = ranks[i];
        smipc_rma_begin_access(&window->members[ranks[i]], is_checked);
    }
    return SMIPC_OK;
}

/* Each target is told as soon as its own operations have ended: another may post only after that
 * one has waited. */
static bool has_completed(smipc_window_t *window, void *status)
{
    for (const int *rank = window->started_ranks; *rank != SMIPC_RMA_NO_RANK; rank++) {
        smipc_rma_member_t *member = &window->members[*rank];

        if (member->epoch != SMIPC_RMA_CLOSED && smipc_rma_is_open(member) &&
            smipc_rma_is_flushed(member, UINT64_MAX)) {
            const smipc_status_t failure = smipc_rma_take_failure(member);

            smipc_rma_note(status, failure);
            smipc_rma_end_access(member, concerns_targets(failure));
        }
    }
    return window->open_members == 0;
}

static smipc_status_t complete(smipc_window_t *window)
{
    smipc_status_t status = SMIPC_OK;

    smipc_rma_callbacks.await(window, has_completed, &status);
    free(window->started_ranks);
    window->is_started = false;
    return status;
}

smipc_status_t smipc_rma_win_complete(smipc_window_t *window)
{
    return window->is_started ? complete(window) : SMIPC_WRONG_EPOCH;
}

static bool always(smipc_window_t *window, void *unused)
{
    (void)window;
    (void)unused;
    return true;
}

smipc_status_t smipc_rma_win_post(smipc_window_t *window, const int *ranks, int count,
                                  bool is_checked)
{
    if (window->is_posted) {
        return SMIPC_WRONG_EPOCH;
    }
    /* The origins are waiting, so a failure is left for the end of the epoch to report. */
    window->exposure_status = smipc_rma_settle(window);
    window->is_posted = true;
    for (int i = 0; i < count; i++) {
        smipc_rma_expose_to(&window->members[ranks[i]], is_checked);
    }
    smipc_rma_callbacks.await(window, always, NULL);
    return SMIPC_OK;
}

static bool have_origins_completed(smipc_window_t *window, void *unused)
{
    (void)unused;
    return window->completes_awaited <= 0;
}

static smipc_status_t end_exposure(smipc_window_t *window)
{
    smipc_rma_callbacks.await(window, have_origins_completed, NULL);
    window->is_posted = false;
    return window->exposure_status;
}

smipc_status_t smipc_rma_win_wait(smipc_window_t *window)
{
    return window->is_posted ? end_exposure(window) : SMIPC_WRONG_EPOCH;
}

smipc_status_t smipc_rma_win_test(smipc_window_t *window, bool *has_ended)
{
    smipc_rma_callbacks.poll(true);
    *has_ended = window->is_posted && have_origins_completed(window, NULL);
    return !window->is_posted ? SMIPC_WRONG_EPOCH : *has_ended ? end_exposure(window) : SMIPC_OK;
}

static bool is_open(smipc_window_t *window, void *member)
{
    (void)window;
    return smipc_rma_is_open(member);
}

/* Another rank's lock is taken by the first operation that needs it. */
static void lock_all(smipc_window_t *window, smipc_rma_lock_t lock)
{
    window->is_all_locked = true;
    for (int rank = 0; rank < window->comm->size; rank++) {
        smipc_rma_begin_lock(&window->members[rank], lock);
    }
    smipc_rma_callbacks.await(window, is_open, smipc_rma_self(window));
}

smipc_status_t smipc_rma_win_lock(smipc_window_t *window, int rank, smipc_rma_lock_t lock)
{
    smipc_rma_callbacks.poll(false); /* a program may poll its window with nothing but locks */
    if (rank == SMIPC_ALL_RANKS) {
        if (!smipc_rma_has_no_epoch(window)) {
            return SMIPC_WRONG_EPOCH;
        }
        lock_all(window, lock);
        return SMIPC_OK;
    }

    smipc_rma_member_t *member = &window->members[rank];

    if (member->epoch != SMIPC_RMA_CLOSED || window->is_started || window->has_fence_operations) {
        return SMIPC_WRONG_EPOCH;
    }
    smipc_rma_begin_lock(member, lock);
    smipc_rma_callbacks.await(window, is_open, member);
    return SMIPC_OK;
}

static bool is_closed(smipc_window_t *window, void *member)
{
    return member == NULL ? window->open_members == 0
                          : ((const smipc_rma_member_t *)member)->epoch == SMIPC_RMA_CLOSED;
}

static smipc_status_t unlock_all(smipc_window_t *window)
{
    smipc_status_t status = flush(window, SMIPC_ALL_RANKS);

    for (int rank = 0; rank < window->comm->size; rank++) {
        if (smipc_rma_is_locked(&window->members[rank])) {
            if (rank == window->rank) {
                smipc_rma_note(&status, smipc_rma_settle(window));
            }
            smipc_rma_begin_unlock(&window->members[rank]);
        }
    }
    smipc_rma_callbacks.await(window, is_closed, NULL);
    window->is_all_locked = false;
    return status;
}

smipc_status_t smipc_rma_win_unlock(smipc_window_t *window, int rank)
{
    if (rank == SMIPC_ALL_RANKS) {
        return window->is_all_locked ? unlock_all(window) : SMIPC_WRONG_EPOCH;
    }

    smipc_rma_member_t *member = &window->members[rank];

    if (window->is_all_locked || !smipc_rma_is_locked(member)) {
        return SMIPC_WRONG_EPOCH;
    }

    smipc_status_t status = flush(window, rank);

    if (rank == window->rank) {
        smipc_rma_note(&status, smipc_rma_settle(window));
    }
    smipc_rma_begin_unlock(member);
    smipc_rma_callbacks.await(window, is_closed, member);
    return status;
}

smipc_status_t smipc_rma_win_flush(smipc_window_t *window, int rank)
{
    smipc_rma_callbacks.poll(false); /* as for a lock */

    const bool is_passive = rank == SMIPC_ALL_RANKS
                                ? window->open_members != 0 && !window->is_started
                                : smipc_rma_is_locked(&window->members[rank]);

    return is_passive ? flush(window, rank) : SMIPC_WRONG_EPOCH;
}

smipc_status_t smipc_rma_win_sync(smipc_window_t *window)
{
    smipc_rma_callbacks.poll(true);
    atomic_thread_fence(memory_order_seq_cst);
    return smipc_rma_settle(window);
}

smipc_status_t smipc_rma_end_epochs(smipc_window_t *window)
{
    smipc_status_t status = SMIPC_OK;

    window->is_hurried = true;
    if (window->is_started) {
        status = complete(window);
    }
    smipc_rma_note(&status, unlock_all(window));
    if (window->is_posted) {
        smipc_rma_note(&status, end_exposure(window));
    }
    return status;
}
