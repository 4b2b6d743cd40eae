#include "config.h"

#include "rma/barrier.h"

enum {
    FLAGGED = 2,
    ODD = 4 /* the barrier's number is */
};

static uint8_t barrier_type;

static void on_arrival(const smipc_arrival_t *arrival)
{
    smipc_rma_barrier_t *barrier = &smipc_rma_sender_of(arrival)->window->barrier;
    const uint8_t flags = arrival->header->flags;

    barrier->arrivals[((const smipc_rma_notice_t *)arrival->header)->value]++;
    barrier->is_flagged[(flags & ODD) != 0] |= (flags & FLAGGED) != 0;
}

void smipc_rma_barriers_start(void)
{
    barrier_type = smipc_am_register(on_arrival);
}

void smipc_rma_barrier_enter(smipc_window_t *window, bool raises_flag)
{
    smipc_rma_barrier_t *barrier = &window->barrier;

    barrier->number++;
    barrier->round = 0;
    barrier->has_sent = false;
    barrier->is_flagged[barrier->number % 2] |= raises_flag;
}

bool smipc_rma_barrier_advance(smipc_window_t *window)
{
    smipc_rma_barrier_t *barrier = &window->barrier;
    const uint64_t parity = barrier->number % 2;
    const int64_t size = window->comm->size;

    for (; (int64_t)1 << barrier->round < size; barrier->round++, barrier->has_sent = false) {
        if (!barrier->has_sent) {
            barrier->has_sent = true;
            smipc_rma_notify(
                &window->members[(window->rank + ((int64_t)1 << barrier->round)) % size],
                barrier_type, (parity != 0 ? ODD : 0) | (barrier->is_flagged[parity] ? FLAGGED : 0),
                (uint32_t)barrier->round);
        }
        if (barrier->arrivals[barrier->round] < barrier->number) {
            return false;
        }
    }
    return true;
}

bool smipc_rma_barrier_leave(smipc_window_t *window)
{
    bool *flag = &window->barrier.is_flagged[window->barrier.number % 2];
    const bool is_raised = *flag;

    *flag = false;
    return is_raised;
}
