/* What all parts of the exchange kernel share: the leader's state, and the words of the ports.
 *
 * The leader is the block that arrives first. It works in passes, with a thread for each task. In a
 * pass every task gets as far as it can, and names one action at most. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_TASKS_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_TASKS_CUH

#include "gpu/cuda/kernels/copy_range.cuh"
#include "gpu/cuda/kernels/kernel_sync.cuh"
#include "stream/kernels/exchange_args.h"

#include <stddef.h>

/* A task's phase. */
enum : uint8_t {
    NEW,
    POSTED,  /* it waits for an envelope, the progress thread or the team */
    OFFERED, /* a send waits to be fetched */
    MATCHED, /* a receive has its envelope */
    MOVING,  /* in fragments; or a reduction's workers are at it */
    ENDING,  /* with this pass's action */
    DONE
};

/* An action's work. */
enum : uint8_t {
    PACKS,         /* from the view to the adjacent bytes at `flat` */
    UNPACKS,       /* the other way */
    UNPACKS_LINES, /* whose number is `position` */
    FETCHES,       /* into the view, from another that lies at `flat` */
    REDUCES        /* `flat` is where the round starts, and `value` its private ranks */
};

/* Whom an action's end concerns, beyond its signal. */
enum : uint8_t {
    NO_NEWS,
    NEWS_FOR_PEER,
    NEWS_FOR_RECEIVE, /* only for one that wants the tag */
    NEWS_OF_ARRIVAL,  /* for the team, as is the next */
    NEWS_OF_RESULT
};

/* An envelope is one word, so that it arrives whole. From the top: the lap of the ring (2 bits),
 * EAGER, the place (13), an eager length or else the way (16), and the tag. The place is the
 * sender's step, or else two flags above the eager slot. */
enum : uint64_t {
    LAP_SHIFT = 62,
    EAGER = (uint64_t)1 << 61,
    PLACE_SHIFT = 48,
    PLACE_BITS = 13,
    IN_LINES = (uint64_t)1 << 60,
    FILL_SHIFT = 59, /* what the receiver frees the slot with */
    LENGTH_SHIFT = 32
};

/* The way of a message that is not eager. All but the last have an offer. */
enum : uint16_t {
    IN_FRAGMENTS,
    FROM_OUTBOX,
    FROM_BUFFER,
    FROM_SHAPED_BUFFER,
    AS_WISHED /* it is in the receiver's buffer already */
};

/* What the tasks have found in a pass. */
struct findings {
    unsigned long long large_bytes;
    unsigned long long jobs; /* below their tiles */
    uint32_t small_count;
    uint32_t large_count;
    bool has_news;
    bool is_waiting;
    bool needs_helpers;
    bool has_receives; /* that are posted */
    bool has_calls;    /* that have yet to start */
};

/* The leader's, in shared memory. */
struct exchange {
    smipc_exchange_head_t head;
    smipc_task_t *task;
    uint16_t *order; /* NULL if it is that of the indices */
    /* Scratch memory, with a word for each place in the order. */
    uint64_t *key;
    uint64_t *seen;
    uint32_t count;
    uint32_t staged;
    uint64_t parity; /* for the words of its reduction's operands */
    bool has_helpers;
    bool lacks_loans;
    bool matches;
    bool starts_calls;
    bool lists_patterns;
    uint16_t sum; /* its step of that kind, or SMIPC_NO_STEP */
    findings pass;
};

#define FIELD(address, type, name) ((address) + offsetof(type, name))
#define ITEM(address, type, name, index) (FIELD(address, type, name) + (index) * sizeof(uint64_t))
#define WATCH(head, name) FIELD((head).watch, smipc_stream_watch_t, name)

/* Deals the places in the order out to the block's threads. */
#define FOR_OWN_PLACES(at, count)                                                                  \
    for (uint32_t at = threadIdx.x; (at) < (count); (at) += blockDim.x)

static __device__ __forceinline__ smipc_task_t &task_at(const exchange &work, uint32_t at)
{
    return work.task[work.order != nullptr ? work.order[at] : at];
}

static __device__ __forceinline__ smipc_step_table_t &table_of(const smipc_exchange_head_t &head)
{
    return *smipc_global<smipc_step_table_t>(head.table);
}

static __device__ __forceinline__ const smipc_port_t &port_at(uint64_t address)
{
    return *smipc_global<const smipc_port_t>(address);
}

static __device__ __forceinline__ smipc_port_t &port_to_change(uint64_t address)
{
    return *smipc_global<smipc_port_t>(address);
}

static __device__ __forceinline__ uint8_t scope_for(bool is_near)
{
    return is_near ? SMIPC_SCOPE_GPU : SMIPC_SCOPE_SYSTEM;
}

static __device__ __forceinline__ uint64_t lap_of(uint64_t envelopes)
{
    return 1 + envelopes / SMIPC_ENVELOPES % 2;
}

static __device__ __forceinline__ uint32_t place_of(uint64_t envelope)
{
    return (uint32_t)(envelope >> PLACE_SHIFT) % (1U << PLACE_BITS);
}

static __device__ __forceinline__ uint32_t slot_of(uint64_t envelope)
{
    return place_of(envelope) % SMIPC_EAGER_SLOTS;
}

static __device__ __forceinline__ uint16_t length_or_way(uint64_t envelope)
{
    return (uint16_t)(envelope >> LENGTH_SHIFT);
}

/* For the eager slot of this number, whose word `slot_filled` is `fill` so far. */
static __device__ __forceinline__ uint64_t eager_envelope(const smipc_step_t &step, uint64_t number,
                                                          uint64_t fill)
{
    return lap_of(number) << LAP_SHIFT | EAGER | (fill ^ 1) << FILL_SHIFT |
           number % SMIPC_EAGER_SLOTS << PLACE_SHIFT | step.length << LENGTH_SHIFT |
           (uint32_t)step.tag;
}

static __device__ __forceinline__ uint64_t bare_envelope(const smipc_step_t &step, uint64_t number,
                                                         uint64_t way)
{
    return lap_of(number) << LAP_SHIFT | (uint64_t)step.index << PLACE_SHIFT | way << LENGTH_SHIFT |
           (uint32_t)step.tag;
}

static __device__ __forceinline__ uint64_t lines_of_slot(uint64_t port, uint32_t slot)
{
    return port + sizeof(smipc_port_t) + (uint64_t)slot * 2 * SMIPC_MESSAGE_IN_LINES;
}

static __device__ __forceinline__ uint64_t offer_of(uint64_t port, uint32_t step)
{
    return port + SMIPC_PORT_OFFERS + step * sizeof(smipc_offer_t);
}

static __device__ __forceinline__ uint64_t wish_of(uint64_t port, uint32_t step)
{
    return port + SMIPC_PORT_WISHES + step * sizeof(smipc_wish_t);
}

static __device__ __forceinline__ uint64_t reply_for(const smipc_step_t &step)
{
    return ITEM(step.other, smipc_port_t, reply, step.index);
}

static __device__ __forceinline__ uint64_t call_of(const exchange &work, const smipc_task_t &task)
{
    return FIELD(work.head.calls, smipc_calls_t, call) + task.step.index * sizeof(smipc_call_t);
}

static __device__ __forceinline__ uint64_t pattern_of(const smipc_step_t &step)
{
    return smipc_pattern(step.other, step.receive.ports != 0, step.tag);
}

/* Tells the host what the step at a place waits for. */
static __device__ __forceinline__ void list_pattern(const smipc_exchange_head_t &head, uint32_t at,
                                                    uint32_t count, uint64_t pattern)
{
    smipc_store(ITEM(head.calls, smipc_calls_t, pattern, at), pattern);
    if (at == 0) {
        smipc_store(FIELD(head.calls, smipc_calls_t, step_count), count);
    }
}

static __device__ __forceinline__ uint64_t eager_slot(uint64_t port, uint32_t slot)
{
    return port + SMIPC_PORT_SLOTS + (uint64_t)slot * SMIPC_EAGER_SLOT_SIZE;
}

static __device__ __forceinline__ uint64_t wanted_bits(int32_t tag)
{
    return tag == SMIPC_STEP_ANY_TAG ? UINT64_MAX : (uint64_t)1 << (uint32_t)tag % 61;
}

static __device__ __forceinline__ bool is_ready(const exchange &work, const smipc_task_t &task)
{
    return task.step.after == SMIPC_NO_STEP || work.task[task.step.after].phase == DONE;
}

static __device__ __forceinline__ smipc_action_t &add_action(exchange &work, smipc_task_t &task)
{
    work.pass.has_news = true;
    task.action = {};
    task.action.is_due = true;
    task.action.viewer = task.step.index;
    task.action.position = task.moved;
    return task.action;
}

/* Where the peer reaches the buffer now, or 0. Only slow paths ask across the bus: reads of one
 * word there take over a microsecond each, one after another. */
static __device__ __forceinline__ uint64_t lent_address(const smipc_exchange_head_t &head,
                                                        const smipc_loan_ref_t &loan, bool asks)
{
    if (loan.serial == 0) {
        return loan.address;
    }

    const uint64_t copy = ITEM(head.table, smipc_step_table_t, loan, loan.slot);
    uint64_t base = smipc_loan_base(smipc_peek(copy), loan.serial);

    if (base == 0 && asks) {
        const uint64_t word = smipc_peek(head.loans + loan.slot * sizeof(uint64_t));

        base = smipc_loan_base(word, loan.serial);
        if (base != 0) {
            smipc_store(copy, word);
        }
    }
    return base != 0 ? base + loan.address : 0;
}

/* For a send that is not eager. Returns the way. */
static __device__ __forceinline__ uint16_t make_offer(const smipc_step_t &step, uint64_t lent)
{
    smipc_offer_t &offer = *smipc_global<smipc_offer_t>(offer_of(step.peer, step.index));

    offer.length = step.length;
    if (lent == 0) {
        offer.view.origin = step.send.outbox;
        return step.send.outbox != 0 ? FROM_OUTBOX : IN_FRAGMENTS;
    }
    if ((step.view.shape.levels | step.view.shape.roots) == 0) {
        offer.view.origin = lent + step.view.position;
        return FROM_BUFFER;
    }
    offer.view = step.view;
    offer.view.origin = lent;
    return FROM_SHAPED_BUFFER;
}

/* After a signal is out. An envelope is news only to a receive that wants its tag. */
static __device__ __noinline__ void wake_peer(uint64_t address, bool is_envelope, int32_t tag)
{
    const smipc_port_t &port = port_at(address);
    const uint64_t peer = port.peer;
    const uint64_t semaphore = port.peer_semaphore;

    smipc_full_fence(scope_for(port.is_near));
    if (!is_envelope || (smipc_poll(FIELD(peer, smipc_port_t, wanted)) & wanted_bits(tag)) != 0) {
        smipc_publish(semaphore, 1, SMIPC_SCOPE_SYSTEM);
    }
}

#endif
