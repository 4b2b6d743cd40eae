/* The protocol between two ports, and the steps that need none.
 *
 * A small message goes into a free eager slot, with an envelope behind it. For any other the sender
 * offers its buffer if the receiver has mapped that, or else a packed copy in its outbox, and the
 * receiver fetches it. Without either, the receiver grants room in its inbox to as many matched
 * messages as fit, and one that is larger fills it again and again. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_STEPS_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_STEPS_CUH

#include "stream/kernels/exchange_match.cuh"

/* A grant is one word. From the top: the fragment's length, its place in the inbox in units, the
 * receiver's step, whether it is the last, and 1. */
enum : uint64_t {
    LAST_FRAGMENT = 2,
    GRANT_STEP_SHIFT = 2,
    GRANT_PLACE_SHIFT = GRANT_STEP_SHIFT + PLACE_BITS,
    GRANT_PLACE_BITS = 19,
    GRANT_LENGTH_SHIFT = GRANT_PLACE_SHIFT + GRANT_PLACE_BITS,
    INBOX_USER = (uint64_t)1 << 48
};

static __device__ __forceinline__ void signal_peer(smipc_action_t &action, const smipc_port_t &port,
                                                   uint64_t offset, uint64_t value, uint8_t news)
{
    action.signal = port.peer + offset;
    action.value = value;
    action.scope = scope_for(port.is_near);
    action.news = port.peer_semaphore != 0 ? news : (uint8_t)NO_NEWS;
}

/* As a send is loaded, it takes the number of its envelope, and the eager slot of that if it can.
 * So the sends of a port keep their order, whenever each is ready. */
static __device__ __forceinline__ void number_send(smipc_task_t &task)
{
    smipc_step_t &step = task.step;
    const uint64_t number = port_at(step.other).sent + step.send.ordinal;
    const uint32_t slot = number % SMIPC_EAGER_SLOTS;

    task.number = number;
    if (task.phase != NEW || step.length > SMIPC_EAGER_SLOT_SIZE ||
        step.send.ordinal >= SMIPC_EAGER_SLOTS) {
        return;
    }

    const uint64_t fill = port_at(step.other).slot_filled[slot];

    if (smipc_peek(ITEM(step.other, smipc_port_t, slot_freed, slot)) == fill) {
        port_to_change(step.other).slot_filled[slot] = fill ^ 1;
        task.envelope = eager_envelope(step, number, fill);
    }
}

/* After a barrier. */
static __device__ __forceinline__ void count_send(smipc_task_t &task)
{
    if (task.step.send.is_last) {
        port_to_change(task.step.other).sent = task.number + 1;
    }
}

static __device__ void send_envelope(exchange &work, smipc_task_t &task)
{
    const smipc_step_t &step = task.step;
    const smipc_port_t &port = port_at(step.other);
    const uint64_t number = task.number;
    smipc_action_t &action = add_action(work, task);

    action.work = PACKS;
    if (task.envelope != 0) {
        action.flat = eager_slot(port.peer, slot_of(task.envelope));
        action.length = step.length;
        task.phase = ENDING;
    } else {
        const uint64_t lent = lent_address(work.head, step.send.loan, true);
        const uint16_t way = make_offer(step, lent);

        action.flat = step.send.outbox;
        action.length = way == FROM_OUTBOX ? step.length : 0;
        task.envelope = bare_envelope(step, number, way);
        task.phase = way == IN_FRAGMENTS ? MOVING : OFFERED;
        if (way < FROM_BUFFER && step.length > SMIPC_EAGER_SLOT_SIZE) {
            atomicAdd(&work.staged, 1U);
        }
    }
    signal_peer(action, port, ITEM(0, smipc_port_t, envelope, number % SMIPC_ENVELOPES),
                task.envelope, NEWS_FOR_RECEIVE);
}

static __device__ void send_fragment(smipc_task_t &task, smipc_action_t &action, uint64_t grant)
{
    const smipc_port_t &port = port_at(task.step.other);

    action.work = PACKS;
    action.flat = port.peer + SMIPC_PORT_INBOX +
                  (grant >> GRANT_PLACE_SHIFT) % (1U << GRANT_PLACE_BITS) * SMIPC_INBOX_UNIT;
    action.length = grant >> GRANT_LENGTH_SHIFT;
    signal_peer(action, port,
                ITEM(0, smipc_port_t, reply, (grant >> GRANT_STEP_SHIFT) % (1U << PLACE_BITS)), 1,
                NEWS_FOR_PEER);
    task.moved += action.length;
    task.phase = (grant & LAST_FRAGMENT) != 0 ? ENDING : MOVING;
}

/* 0 if there is none. */
static __device__ __forceinline__ uint64_t take_reply(const smipc_step_t &step)
{
    const uint64_t reply = smipc_poll(reply_for(step));

    if (reply != 0) {
        *smipc_global<uint64_t>(reply_for(step)) = 0;
    }
    return reply;
}

static __device__ void advance_send(exchange &work, smipc_task_t &task)
{
    if (task.phase == NEW) {
        return send_envelope(work, task);
    }

    const uint64_t reply = take_reply(task.step);

    if (reply != 0 && task.phase == OFFERED) {
        add_action(work, task);
        task.phase = ENDING;
    } else if (reply != 0) {
        send_fragment(task, add_action(work, task), reply);
    }
}

static __device__ __forceinline__ void end_receive(smipc_task_t &task, bool is_truncated)
{
    task.is_truncated = is_truncated;
    if (is_truncated) {
        smipc_store(port_at(task.step.other).truncated, 1);
    }
    task.phase = ENDING;
}

/* For a message that lies ready as a whole. */
static __device__ void fetch_message(exchange &work, smipc_task_t &task)
{
    const smipc_step_t &step = task.step;
    const smipc_port_t &port = port_at(step.other);
    const uint32_t place = place_of(task.envelope);
    const uint16_t way = length_or_way(task.envelope);
    smipc_action_t &action = add_action(work, task);
    uint64_t length = way;

    action.work = UNPACKS;
    if ((task.envelope & EAGER) != 0) {
        const uint32_t slot = slot_of(task.envelope);

        action.flat = eager_slot(step.other, slot);
        if ((task.envelope & IN_LINES) != 0) {
            action.work = UNPACKS_LINES;
            action.flat = lines_of_slot(step.other, slot);
            action.position = port.slot_number[slot];
        }
        signal_peer(action, port, ITEM(0, smipc_port_t, slot_freed, slot),
                    task.envelope >> FILL_SHIFT & 1, NO_NEWS);
    } else {
        const uint64_t address = offer_of(step.other, place);
        const smipc_offer_t &offer = *smipc_global<const smipc_offer_t>(address);

        length = offer.length;
        action.flat = offer.view.origin + (way == FROM_OUTBOX ? port.shift : 0);
        if (way == FROM_SHAPED_BUFFER) {
            action.work = FETCHES;
            action.flat = FIELD(address, smipc_offer_t, view);
        }
        signal_peer(action, port, ITEM(0, smipc_port_t, reply, place), 1, NEWS_FOR_PEER);
    }
    action.scope = SMIPC_SCOPE_NONE; /* nothing was written for the peer */
    action.length = task.moved = least(length, step.length);
    end_receive(task, length > step.length);
}

static __device__ __forceinline__ uint64_t next_fragment(const smipc_task_t &task)
{
    return least(task.step.length - task.moved, port_at(task.step.other).inbox_size);
}

static __device__ void grant_fragment(const smipc_task_t &task, smipc_action_t &action)
{
    const uint64_t length = next_fragment(task);

    signal_peer(action, port_at(task.step.other),
                ITEM(0, smipc_port_t, reply, place_of(task.envelope)),
                length << GRANT_LENGTH_SHIFT | task.number / SMIPC_INBOX_UNIT << GRANT_PLACE_SHIFT |
                    (uint64_t)task.step.index << GRANT_STEP_SHIFT |
                    (task.moved + length == task.step.length ? LAST_FRAGMENT : uint64_t{0}) | 1,
                NEWS_FOR_PEER);
}

/* The inbox is dealt out from its start on, and is free again when its last user has left. Users
 * come and go in different parts of a pass. */
static __device__ void enter_inbox(exchange &work, smipc_task_t &task)
{
    smipc_step_t &step = task.step;
    const uint64_t use = FIELD(step.other, smipc_port_t, inbox_use);
    const uint64_t size = port_at(step.other).inbox_size;
    const uint64_t length =
        smipc_global<const smipc_offer_t>(offer_of(step.other, place_of(task.envelope)))->length;
    const uint64_t room = (least(least(length, step.length), size) + SMIPC_INBOX_UNIT - 1) /
                          SMIPC_INBOX_UNIT * SMIPC_INBOX_UNIT;

    if (smipc_peek(use) % INBOX_USER + room > size) {
        return;
    }

    const uint64_t place = smipc_add(use, INBOX_USER + room) % INBOX_USER;

    if (place + room > size) {
        smipc_add(use, 0 - INBOX_USER);
        return;
    }
    task.number = room != 0 ? place : 0;
    task.uses_inbox = true;
    task.is_truncated = length > step.length;
    task.phase = MOVING;
    step.length = least(length, step.length);
    grant_fragment(task, add_action(work, task));
}

static __device__ __forceinline__ void leave_inbox(const smipc_task_t &task)
{
    const uint64_t use = FIELD(task.step.other, smipc_port_t, inbox_use);

    if (smipc_add(use, 0 - INBOX_USER) / INBOX_USER == 1) {
        smipc_store(use, 0);
    }
}

static __device__ void accept_message(exchange &work, smipc_task_t &task)
{
    const bool is_eager = (task.envelope & EAGER) != 0;

    if (task.is_delivered || (!is_eager && length_or_way(task.envelope) == AS_WISHED)) {
        add_action(work, task);
        task.phase = ENDING;
    } else if (is_eager || length_or_way(task.envelope) != IN_FRAGMENTS) {
        fetch_message(work, task);
    } else {
        enter_inbox(work, task);
    }
}

static __device__ void receive_fragment(exchange &work, smipc_task_t &task)
{
    smipc_action_t &action = add_action(work, task);

    action.work = UNPACKS;
    action.flat = task.step.other + SMIPC_PORT_INBOX + task.number;
    action.length = next_fragment(task);
    task.moved += action.length;
    if (task.moved != task.step.length) {
        grant_fragment(task, action);
    } else {
        end_receive(task, task.is_truncated);
    }
}

/* A request's steps hand on what it has received. */
static __device__ __forceinline__ void take_over(const exchange &work, smipc_task_t &task)
{
    if (task.step.after != SMIPC_NO_STEP) {
        const smipc_task_t &before = work.task[task.step.after];

        task.moved = before.moved;
        task.is_truncated = before.is_truncated;
        task.source = before.source;
        task.step.tag = before.step.tag;
    }
}

static __device__ __noinline__ void take_from_rival(exchange &work, smipc_task_t &task)
{
    smipc_action_t &action = add_action(work, task);

    take_over(work, task);
    action.work = UNPACKS;
    action.flat = task.step.receive.staging;
    action.length = action.flat != task.step.view.origin ? task.moved : 0;
    task.phase = ENDING;
}

/* In a pass, a rival ends after all tasks have advanced. */
static __device__ void advance_receive(exchange &work, smipc_task_t &task)
{
    if (task.phase == MATCHED) {
        accept_message(work, task);
    } else if (task.phase == MOVING) {
        if (take_reply(task.step) != 0) {
            receive_fragment(work, task);
        }
    } else if (has_rival(work, task) && is_ready(work, task)) {
        take_from_rival(work, task);
    } else {
        work.pass.has_receives = true;
    }
}

static __device__ void copy_locally(exchange &work, smipc_task_t &task)
{
    smipc_action_t &action = add_action(work, task);

    action.flat = task.step.other;
    action.work = task.step.kind == SMIPC_STEP_PACK ? PACKS : UNPACKS;
    if (action.work == PACKS) {
        task.moved = task.step.length;
    } else {
        take_over(work, task);
    }
    action.length = task.moved;
    task.phase = ENDING;
}

static __device__ void advance_call(exchange &work, smipc_task_t &task)
{
    if (task.phase == NEW) {
        work.pass.has_calls = true;
        return;
    }

    const uint64_t reply =
        task.action.is_due ? 0 : smipc_poll(FIELD(call_of(work, task), smipc_call_t, reply));

    if (reply != 0) {
        const smipc_call_t &call = *smipc_global<const smipc_call_t>(call_of(work, task));

        add_action(work, task);
        task.moved = SMIPC_OUTCOME_LENGTH(reply - 1);
        task.is_truncated = SMIPC_OUTCOME_IS_TRUNCATED(reply - 1);
        task.source = call.source;
        task.step.tag = call.tag;
        task.phase = ENDING;
    }
}

/* The keys of calls that have yet to start. */
enum : uint64_t {
    CAN_START = 1,
    KEEPS_ORDER = 2
};

static __device__ void start_call(exchange &work, uint32_t own, uint32_t number)
{
    bool is_held = false;

    for (uint32_t at = 0; at < own; at++) {
        is_held |= work.key[at] == KEEPS_ORDER;
        number += work.key[at] == CAN_START || (work.key[at] > KEEPS_ORDER && !is_held) ? 1 : 0;
    }
    if (is_held && work.key[own] != CAN_START) {
        return;
    }

    smipc_task_t &task = task_at(work, own);
    smipc_action_t &action = add_action(work, task);

    take_over(work, task);
    *smipc_global<smipc_call_t>(call_of(work, task)) = {
        task.step.other,
        SMIPC_OUTCOME(task.moved, task.is_truncated),
        task.source,
        task.step.tag,
        0,
        0};
    action.signal = ITEM(work.head.calls, smipc_calls_t, doorbell, number % SMIPC_STREAM_STEPS);
    action.value = task.step.index + 1U;
    action.scope = SMIPC_SCOPE_SYSTEM;
    task.phase = POSTED;
    atomicAdd(&table_of(work.head).calls, 1U);
}

/* For the whole block. The progress thread starts operations in the order of their doorbells, which
 * is therefore that of the calls. */
static __device__ __noinline__ void start_calls(exchange &work)
{
    const uint32_t first_number = smipc_global<const smipc_step_table_t>(work.head.table)->calls;

    FOR_OWN_PLACES(at, work.count)
    {
        const smipc_task_t &task = task_at(work, at);

        work.key[at] = task.step.kind != SMIPC_STEP_CALL || task.phase != NEW
                           ? 0
                           : (is_ready(work, task) ? CAN_START : uint64_t{0}) |
                                 (task.step.is_ordered ? KEEPS_ORDER : uint64_t{0});
    }
    __syncthreads();
    FOR_OWN_PLACES(at, work.count)
    {
        if ((work.key[at] & CAN_START) != 0) {
            start_call(work, at, first_number);
        }
    }
    __syncthreads();
}

#endif
