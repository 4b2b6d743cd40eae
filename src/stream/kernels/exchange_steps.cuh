/* The protocol between two ports. In each pass the schedulers take every step as far as it can go,
 * and list the copies and signals that this needs.
 *
 * A small message goes into a free eager slot, with an envelope behind it. Any other sends only the
 * envelope; the receiver grants the fragment slots to one matched message at a time. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_STEPS_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_STEPS_CUH

#include "gpu/cuda/kernels/copy_range.cuh"
#include "gpu/cuda/kernels/kernel_sync.cuh"
#include "stream/kernels/exchange_args.h"

#include <stddef.h>

enum : uint8_t {
    NEW,
    POSTED,  /* it waits for an envelope, a grant or a reply */
    MATCHED, /* a receive has its envelope */
    MOVING,  /* in fragments */
    ENDING,  /* with this pass's copies */
    DONE
};

/* An envelope is one word, so that it arrives whole. From the top: the lap of the ring (2 bits),
 * EAGER, the eager slot or the sender's step (13), an eager length (16), and the tag. A grant is
 * the capacity above 1 + that step. A filled slot's word is its length above the
 * fragment's flags. */
enum : uint64_t {
    LAP_SHIFT = 62,
    EAGER = (uint64_t)1 << 61,
    PLACE_SHIFT = 48,
    PLACE_BITS = 13,
    LENGTH_SHIFT = 32,
    LAST_FRAGMENT = 1,
    SLOT_IS_WANTED = 2, /* for a later fragment */
    CUT_SHORT = 4,
    FRAGMENT_SHIFT = 3
};

/* The first block's, in shared memory. */
struct exchange {
    smipc_exchange_head_t head;
    smipc_step_t *step;
    uint16_t *order;
    uint32_t count;
    uint32_t blocks;       /* that can share the copies */
    uint32_t action_count; /* may run beyond the list, whose losers try again in the next pass */
    bool has_news;
    bool is_waiting;
    bool wakes;
    smipc_action_t action[SMIPC_EXCHANGE_ACTIONS];
};

#define FIELD(address, type, name) ((address) + offsetof(type, name))
#define ITEM(address, type, name, index) (FIELD(address, type, name) + (index) * sizeof(uint64_t))

static __device__ __forceinline__ smipc_port_t &port_of(const smipc_step_t &step)
{
    return *smipc_global<smipc_port_t>(step.other);
}

static __device__ __forceinline__ uint8_t scope_for(bool is_near)
{
    return is_near ? SMIPC_SCOPE_GPU : SMIPC_SCOPE_SYSTEM;
}

static __device__ __forceinline__ uint64_t lap_of(uint32_t envelopes)
{
    return 1 + envelopes / SMIPC_ENVELOPES % 2;
}

static __device__ __forceinline__ uint32_t place_of(uint64_t envelope)
{
    return (uint32_t)(envelope >> PLACE_SHIFT) % (1U << PLACE_BITS);
}

static __device__ __forceinline__ uint64_t eager_slot(uint64_t port, uint32_t slot)
{
    return port + sizeof(smipc_port_t) + (uint64_t)slot * SMIPC_EAGER_SLOT_SIZE;
}

static __device__ __forceinline__ uint64_t fragment_slot(uint64_t port, uint32_t slot,
                                                         uint64_t size)
{
    return eager_slot(port, SMIPC_EAGER_SLOTS) + slot * size;
}

static __device__ __forceinline__ uint64_t wanted_word(int32_t tag)
{
    return 1 + (uint64_t)(uint32_t)tag;
}

/* NULL if the pass is full, and so for all later calls. */
static __device__ smipc_action_t *add_action(exchange &work, const smipc_step_t &step)
{
    const uint32_t index = atomicAdd(&work.action_count, 1U);

    work.has_news = true;
    if (index >= SMIPC_EXCHANGE_ACTIONS) {
        return nullptr;
    }
    work.action[index] = {};
    work.action[index].step = step.index;
    work.action[index].position = step.moved;
    return &work.action[index];
}

static __device__ void end_with(smipc_action_t &action, smipc_step_t &step)
{
    action.ends_step = true;
    step.phase = ENDING;
}

static __device__ void signal_peer(exchange &work, smipc_action_t &action, const smipc_port_t &port,
                                   uint64_t offset, uint64_t value, bool wakes)
{
    action.signal = port.peer + offset;
    action.value = value;
    action.scope = scope_for(port.is_near);
    if (wakes && port.peer_semaphore != 0) {
        action.wakes = work.wakes = true;
    }
}

static __device__ __forceinline__ uint64_t eager_envelope(uint32_t number, int32_t tag,
                                                          uint64_t length)
{
    return lap_of(number) << LAP_SHIFT | EAGER |
           (uint64_t)(number % SMIPC_EAGER_SLOTS) << PLACE_SHIFT | length << LENGTH_SHIFT |
           (uint32_t)tag;
}

static __device__ __forceinline__ uint64_t bare_envelope(uint32_t number, int32_t tag,
                                                         uint64_t step)
{
    return lap_of(number) << LAP_SHIFT | step << PLACE_SHIFT | (uint32_t)tag;
}

static __device__ void send_envelope(exchange &work, smipc_step_t &step)
{
    smipc_action_t *action = add_action(work, step);

    if (action == nullptr) {
        return;
    }

    smipc_port_t &port = port_of(step);
    const uint32_t number = port.sent;
    const uint32_t slot = number % SMIPC_EAGER_SLOTS;
    const bool is_eager = step.length <= SMIPC_EAGER_SLOT_SIZE &&
                          smipc_poll(ITEM(step.other, smipc_port_t, is_busy, slot)) == 0;

    signal_peer(work, *action, port, ITEM(0, smipc_port_t, envelope, number % SMIPC_ENVELOPES),
                is_eager ? eager_envelope(number, step.tag, step.length)
                         : bare_envelope(number, step.tag, step.index),
                true);
    if (is_eager) {
        action->packs = true;
        action->flat = eager_slot(port.peer, slot);
        action->length = step.length;
        port.is_busy[slot] = 1;
        end_with(*action, step);
    } else {
        step.phase = POSTED;
    }
    port.sent = number + 1;
}

static __device__ void take_grant(exchange &work, smipc_step_t &step)
{
    const uint64_t grant = smipc_poll(FIELD(step.other, smipc_port_t, grant));

    if (grant % (1U << PLACE_BITS) == step.index + 1U) {
        port_of(step).grant = 0;
        step.is_truncated = step.length > grant >> PLACE_BITS;
        step.length = least(step.length, grant >> PLACE_BITS);
        step.phase = MOVING;
        work.has_news = true;
    }
}

static __device__ bool send_fragment(exchange &work, smipc_step_t &step)
{
    const uint32_t slot = step.fragments % SMIPC_FRAGMENT_SLOTS;
    smipc_action_t *action =
        smipc_poll(ITEM(step.other, smipc_port_t, is_busy, SMIPC_EAGER_SLOTS + slot)) == 0
            ? add_action(work, step)
            : nullptr;

    if (action == nullptr) {
        return false;
    }

    smipc_port_t &port = port_of(step);
    const uint64_t rest = step.length - step.moved;
    uint64_t word = least(rest, port.fragment_size) << FRAGMENT_SHIFT;

    action->packs = true;
    action->flat = fragment_slot(port.peer, slot, port.fragment_size);
    action->length = word >> FRAGMENT_SHIFT;
    if (rest > (uint64_t)SMIPC_FRAGMENT_SLOTS * port.fragment_size) {
        word |= SLOT_IS_WANTED;
    } else if (rest == action->length) {
        word |= step.is_truncated ? LAST_FRAGMENT | CUT_SHORT : LAST_FRAGMENT;
        end_with(*action, step);
    }
    signal_peer(work, *action, port, ITEM(0, smipc_port_t, filled, slot), word, true);
    port.is_busy[SMIPC_EAGER_SLOTS + slot] = 1;
    step.moved += action->length;
    step.fragments++;
    return true;
}

static __device__ void advance_send(exchange &work, smipc_step_t &step)
{
    if (step.phase == NEW) {
        return send_envelope(work, step);
    }
    if (step.phase == POSTED) {
        take_grant(work, step);
    }
    while (step.phase == MOVING && send_fragment(work, step)) {
    }
}

static __device__ void post_receive(exchange &work, smipc_step_t &step)
{
    smipc_port_t &port = port_of(step);
    const uint32_t count = port.unexpected_count;
    uint32_t at = 0;

    work.has_news = true;
    while (at < count && (int32_t)port.unexpected[at] != step.tag) {
        at++;
    }
    if (at < count) {
        step.envelope = port.unexpected[at];
        step.phase = MATCHED;
        for (; at + 1 < count; at++) {
            port.unexpected[at] = port.unexpected[at + 1];
        }
        port.unexpected_count = count - 1;
        return;
    }
    step.phase = POSTED;
    port.posted++;
    if (port.sleeps) {
        port.wanted[step.index] = wanted_word(step.tag);
        port.wanted_end = step.index < port.wanted_end ? port.wanted_end : step.index + 1U;
    }
}

/* The earliest receive for a tag. None lies before `first` in the order, which this moves on. */
static __device__ smipc_step_t *find_posted(exchange &work, uint64_t port, int32_t tag,
                                            uint32_t &first)
{
    bool is_first = true;

    for (uint32_t at = first; at < work.count; at++) {
        smipc_step_t &step = work.step[work.order[at]];

        if (step.other == port && step.kind == SMIPC_STEP_RECEIVE && step.phase == POSTED) {
            first = is_first ? at : first;
            is_first = false;
            if (step.tag == tag) {
                return &step;
            }
        }
    }
    return nullptr;
}

static __device__ void take_envelopes(exchange &work, uint64_t address)
{
    smipc_port_t &port = *smipc_global<smipc_port_t>(address);
    const bool sleeps = port.sleeps;
    const uint32_t before = port.taken;
    uint32_t taken = before;
    uint32_t posted = port.posted;

    for (uint32_t first = 0; posted != 0; taken++) {
        const uint64_t envelope =
            smipc_poll(ITEM(address, smipc_port_t, envelope, taken % SMIPC_ENVELOPES));

        if (envelope >> LAP_SHIFT != lap_of(taken)) {
            break;
        }

        smipc_step_t *step = find_posted(work, address, (int32_t)envelope, first);

        if (step == nullptr) {
            port.unexpected[port.unexpected_count++] = envelope;
            continue;
        }
        step->envelope = envelope;
        step->phase = MATCHED;
        posted--;
        if (sleeps) {
            port.wanted[step->index] = 0;
            port.wanted_end = posted != 0 ? port.wanted_end : 0;
        }
    }
    if (taken != before) {
        port.taken = taken;
        port.posted = posted;
        work.has_news = true;
    }
}

static __device__ void end_receive(smipc_action_t &action, smipc_step_t &step, bool is_truncated)
{
    step.is_truncated = is_truncated;
    if (is_truncated) {
        smipc_store(port_of(step).truncated, 1);
    }
    end_with(action, step);
}

static __device__ void accept_message(exchange &work, smipc_step_t &step)
{
    smipc_port_t &port = port_of(step);
    const uint32_t place = place_of(step.envelope);
    const bool is_eager = (step.envelope & EAGER) != 0;
    smipc_action_t *action = is_eager || port.is_granted == 0 ? add_action(work, step) : nullptr;

    if (action != nullptr && step.is_delivered) {
        end_with(*action, step);
    } else if (action != nullptr && is_eager) {
        const uint64_t length = (uint16_t)(step.envelope >> LENGTH_SHIFT);

        action->flat = eager_slot(step.other, place);
        action->length = step.moved = least(length, step.length);
        signal_peer(work, *action, port, ITEM(0, smipc_port_t, is_busy, place), 0, false);
        action->scope = SMIPC_SCOPE_NONE; /* nothing was written for the peer */
        end_receive(*action, step, length > step.length);
    } else if (action != nullptr) {
        signal_peer(work, *action, port, FIELD(0, smipc_port_t, grant),
                    step.length << PLACE_BITS | (place + 1), true);
        port.is_granted = 1;
        step.phase = MOVING;
    }
}

static __device__ bool receive_fragment(exchange &work, smipc_step_t &step)
{
    const uint32_t slot = step.fragments % SMIPC_FRAGMENT_SLOTS;
    const uint64_t word = smipc_poll(ITEM(step.other, smipc_port_t, filled, slot));
    smipc_action_t *action = word != 0 ? add_action(work, step) : nullptr;

    if (action == nullptr) {
        return false;
    }

    smipc_port_t &port = port_of(step);

    action->flat = fragment_slot(step.other, slot, port.fragment_size);
    action->length = word >> FRAGMENT_SHIFT;
    signal_peer(work, *action, port, ITEM(0, smipc_port_t, is_busy, SMIPC_EAGER_SLOTS + slot), 0,
                (word & SLOT_IS_WANTED) != 0);
    port.filled[slot] = 0;
    step.moved += action->length;
    step.fragments++;
    if ((word & LAST_FRAGMENT) != 0) {
        port.is_granted = 0;
        end_receive(*action, step, (word & CUT_SHORT) != 0);
    }
    return true;
}

/* `polled` is the port whose envelopes this scheduler has just looked for. */
static __device__ void advance_receive(exchange &work, smipc_step_t &step, uint64_t &polled)
{
    if (step.phase == NEW) {
        post_receive(work, step);
    }
    if (step.phase == POSTED && polled != step.other) {
        polled = step.other;
        take_envelopes(work, step.other);
    }
    if (step.phase == MATCHED) {
        return accept_message(work, step);
    }
    while (step.phase == MOVING && receive_fragment(work, step)) {
    }
}

static __device__ void copy_locally(exchange &work, smipc_step_t &step)
{
    smipc_action_t *action = add_action(work, step);

    if (action != nullptr) {
        action->packs = step.kind == SMIPC_STEP_PACK;
        action->flat = step.other;
        action->length = step.moved = action->packs ? step.length : work.step[step.after].moved;
        step.is_truncated = !action->packs && work.step[step.after].is_truncated;
        end_with(*action, step);
    }
}

static __device__ void advance_call(exchange &work, smipc_step_t &step)
{
    const uint64_t address =
        FIELD(work.head.calls, smipc_calls_t, call) + step.index * sizeof(smipc_call_t);

    if (step.phase == POSTED) {
        const uint64_t reply = smipc_poll(FIELD(address, smipc_call_t, reply));
        smipc_action_t *action = reply != 0 ? add_action(work, step) : nullptr;

        if (action != nullptr) {
            step.moved = SMIPC_OUTCOME_LENGTH(reply - 1);
            step.is_truncated = SMIPC_OUTCOME_IS_TRUNCATED(reply - 1);
            end_with(*action, step);
        }
    } else if (smipc_action_t *action = add_action(work, step); action != nullptr) {
        const smipc_step_t &before = step.after != SMIPC_NO_STEP ? work.step[step.after] : step;
        const uint32_t number = smipc_global<smipc_step_table_t>(work.head.table)->calls++;

        *smipc_global<smipc_call_t>(address) = {
            step.other, SMIPC_OUTCOME(before.moved, before.is_truncated), 0};
        action->signal =
            ITEM(work.head.calls, smipc_calls_t, doorbell, number % SMIPC_STREAM_STEPS);
        action->value = step.index + 1U;
        action->scope = SMIPC_SCOPE_SYSTEM;
        step.phase = POSTED;
    }
}

static __device__ void schedule(exchange &work, uint32_t scheduler)
{
    uint64_t polled = 0;
    bool is_held = false;

    for (uint32_t at = 0; at < work.count; at++) {
        smipc_step_t &step = work.step[work.order[at]];

        if (step.scheduler != scheduler || step.phase == DONE) {
            continue;
        }
        if (step.phase == NEW &&
            (is_held || (step.after != SMIPC_NO_STEP && work.step[step.after].phase != DONE))) {
            is_held |= step.is_ordered;
        } else if (step.kind == SMIPC_STEP_SEND) {
            advance_send(work, step);
        } else if (step.kind == SMIPC_STEP_RECEIVE) {
            advance_receive(work, step, polled);
        } else if (step.kind == SMIPC_STEP_CALL) {
            advance_call(work, step);
        } else {
            copy_locally(work, step);
        }
        if (step.is_awaited && step.phase != ENDING) {
            work.is_waiting = true;
        }
    }
}

/* After a signal is out. An envelope is news only to a receive that wants its tag. */
static __device__ __noinline__ void wake_peer(uint64_t address, bool is_envelope, int32_t tag)
{
    const smipc_port_t &port = *smipc_global<const smipc_port_t>(address);
    const uint64_t peer = port.peer;
    const uint64_t semaphore = port.peer_semaphore;
    bool is_news = !is_envelope;

    smipc_full_fence(scope_for(port.is_near));

    const uint64_t end = is_news ? 0 : smipc_poll(FIELD(peer, smipc_port_t, wanted_end));

    for (uint64_t at = 0; at < end && !is_news; at++) {
        is_news = smipc_poll(ITEM(peer, smipc_port_t, wanted, at)) == wanted_word(tag);
    }
    if (is_news) {
        smipc_publish(semaphore, 1, SMIPC_SCOPE_SYSTEM);
    }
}

#endif
