/* Matches posted receives with envelopes.
 *
 * Usually the next n envelopes of a port are for its n posted receives, in some order. So each of
 * those receives fetches one, and the k-th receive of a tag takes the k-th envelope of that tag. A
 * port with a wildcard or an unexpected message is left to one thread, which knows all the rules.
 */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_MATCH_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_MATCH_CUH

#include "stream/kernels/exchange_tasks.cuh"

/* The key of a posted receive is its pattern, and that of any other task 0. */
static_assert(SMIPC_PORT_INBOX >= 1 << SMIPC_PORT_BITS, "ports must differ in their patterns");

static __device__ __forceinline__ bool is_posted_receive(const smipc_task_t &task)
{
    return task.step.kind == SMIPC_STEP_RECEIVE && task.phase == POSTED;
}

static __device__ __forceinline__ bool share_port(uint64_t key, uint64_t other)
{
    return key >> SMIPC_PATTERN_SHIFT == other >> SMIPC_PATTERN_SHIFT;
}

/* 0 if it has not come. */
static __device__ __forceinline__ uint64_t fetch_envelope(uint64_t port, uint64_t number)
{
    const uint64_t envelope =
        smipc_peek(ITEM(port, smipc_port_t, envelope, number % SMIPC_ENVELOPES));

    if (envelope >> LAP_SHIFT != lap_of(number)) {
        return 0;
    }
    if ((envelope & (EAGER | IN_LINES)) == (EAGER | IN_LINES)) {
        port_to_change(port).slot_number[slot_of(envelope)] = number;
    }
    smipc_acquire();
    return envelope;
}

static __device__ __forceinline__ void accept(exchange &work, smipc_task_t &task)
{
    task.phase = MATCHED;
    task.step.tag = (int32_t)task.envelope;
    task.source = port_at(task.step.other).rank;
    work.pass.has_news = true;
}

/* One thread's matching. */

/* Makes unexpected messages of all that have come. None may come in while the receives choose, or a
 * later receive could take it from an earlier one. */
static __device__ void drain(uint64_t address)
{
    smipc_port_t &port = port_to_change(address);

    for (uint64_t envelope; (envelope = fetch_envelope(address, port.taken)) != 0; port.taken++) {
        port.unexpected[port.unexpected_count++] = envelope;
    }
}

/* The place of the first that fits, or else their count. */
static __device__ uint32_t find_unexpected(const smipc_port_t &port, int32_t tag)
{
    uint32_t at = 0;

    for (; at < port.unexpected_count; at++) {
        const int32_t sent = (int32_t)port.unexpected[at];

        if (tag == SMIPC_STEP_ANY_TAG ? sent >= 0 : sent == tag) {
            break;
        }
    }
    return at;
}

static __device__ uint64_t take_unexpected(smipc_port_t &port, uint32_t at)
{
    const uint64_t envelope = port.unexpected[at];

    for (port.unexpected_count--; at < port.unexpected_count; at++) {
        port.unexpected[at] = port.unexpected[at + 1];
    }
    return envelope;
}

/* A receive from any source has a rival if some sources have no port: the step before it, which is
 * a receive of the progress thread's. One that has been cancelled does not count. */
static __device__ __forceinline__ bool has_rival(const exchange &work, const smipc_task_t &task)
{
    const uint16_t rival = task.step.after;

    return rival != SMIPC_NO_STEP &&
           (work.task[rival].phase != DONE || work.task[rival].source >= 0);
}

/* Calls visit(task, port, i) for each source of the receives that share the key's port, or of all
 * receives if the key is 0, until it returns true for that task. */
template <typename Visit>
static __device__ __forceinline__ void visit_sources(exchange &work, uint64_t key, Visit visit)
{
    for (uint32_t at = 0; at < work.count; at++) {
        if (work.key[at] == 0 || (key != 0 && !share_port(key, work.key[at]))) {
            continue;
        }

        smipc_task_t &task = task_at(work, at);
        const uint64_t first = task.step.other;

        for (uint32_t i = 0; !visit(task, first + i * task.step.receive.port_size, i) &&
                             i + 1 < task.step.receive.ports;
             i++) {
        }
    }
}

static __device__ __noinline__ void match_in_turn(exchange &work, uint64_t key)
{
    bool is_any_left = false;
    bool is_undecided = false; /* later receives must not take what an earlier one may yet get */
    uint64_t drained = 0;
    uint64_t wanted = 0;

    visit_sources(work, key, [&](smipc_task_t &task, uint64_t, uint32_t) {
        wanted |= wanted_bits(task.step.tag);
        return true;
    });
    visit_sources(work, key, [&](smipc_task_t &, uint64_t port, uint32_t) {
        if (port != drained) {
            port_to_change(port).wanted = wanted;
            drain(drained = port);
        }
        return false;
    });
    visit_sources(work, key, [&](smipc_task_t &task, uint64_t port, uint32_t i) {
        const uint32_t at = find_unexpected(port_at(port), task.step.tag);

        if (is_undecided || at == port_at(port).unexpected_count) {
            is_any_left |= i + 1 >= task.step.receive.ports;
            return false;
        }
        if (!has_rival(work, task)) {
            task.envelope = take_unexpected(port_to_change(port), at);
            task.step.other = port;
            accept(work, task);
        } else if (!is_ready(work, task)) {
            const smipc_task_t &rival = work.task[task.step.after];

            is_undecided = is_any_left = true;
            if (rival.phase == POSTED) {
                smipc_store(FIELD(call_of(work, rival), smipc_call_t, is_withdrawn), 1);
            }
        }
        return true;
    });
    if (!is_any_left) {
        visit_sources(work, key, [](smipc_task_t &, uint64_t port, uint32_t) {
            port_to_change(port).wanted = 0;
            return true;
        });
    }
}

/* The usual case, in three parts with barriers between them. */

static __device__ void fetch_own_envelope(exchange &work, uint32_t own)
{
    smipc_task_t &task = task_at(work, own);
    const smipc_port_t &port = port_at(task.step.other);
    const uint64_t taken = port.taken;
    const bool has_unexpected = port.unexpected_count != 0;
    const uint64_t key = work.key[own];
    uint32_t ahead = 0;
    uint32_t head = own;

    for (uint32_t at = own; at-- > 0;) {
        if (share_port(key, work.key[at])) {
            ahead++;
            head = at;
        }
    }
    task.head = (uint16_t)head;
    work.seen[own] = fetch_envelope(task.step.other, taken + ahead);
    if (has_unexpected || task.step.tag == SMIPC_STEP_ANY_TAG) {
        task_at(work, head).is_unusual = true;
    }
}

/* Finds the receive's message, and a receive for the envelope that it has fetched. The head also
 * learns how many envelopes have come, and which tags its port still wants. */
static __device__ void pair_up(exchange &work, uint32_t own)
{
    smipc_task_t &task = task_at(work, own);
    const uint64_t key = work.key[own];
    const uint32_t fetched_tag = (uint32_t)work.seen[own];
    const uint32_t head = task.head;
    uint64_t envelope = 0;
    uint64_t wanted = 0;
    uint32_t rivals = 0;
    uint32_t arrived = 0;
    int32_t takers = 0;
    bool has_gap = false;
    bool counts = false;

    for (uint32_t at = head; at < own; at++) {
        rivals += work.key[at] == key ? 1 : 0;
    }
    for (uint32_t at = head; at < work.count; at++) {
        const uint64_t other = work.key[at];
        const uint64_t seen = work.seen[at];

        if (!share_port(key, other)) {
            continue;
        }
        has_gap |= seen == 0;
        arrived += has_gap ? 0 : 1;
        counts |= at == own && !has_gap;
        takers += ((uint32_t)other == fetched_tag ? 1 : 0) -
                  (at <= own && (uint32_t)seen == fetched_tag ? 1 : 0);
        envelope = !has_gap && (uint32_t)seen == (uint32_t)key && rivals-- == 0 ? seen : envelope;
        wanted |=
            own == head && work.head.mode == SMIPC_EXCHANGE_SLEEP ? wanted_bits((int32_t)other) : 0;
    }
    task.envelope = envelope;
    task.number = arrived;
    task.action.value = has_gap ? wanted : 0;
    if (counts && takers < 0) {
        task_at(work, head).is_unusual = true;
    }
}

static __device__ void settle(exchange &work, uint32_t own)
{
    smipc_task_t &task = task_at(work, own);
    const uint64_t wanted = task.action.value;

    if (task_at(work, task.head).is_unusual) {
        if (task.head == own) {
            match_in_turn(work, work.key[own]);
        }
        return;
    }
    if (task.head == own && (task.number != 0 || wanted != 0)) {
        smipc_port_t &port = port_to_change(task.step.other);

        smipc_add(FIELD(task.step.other, smipc_port_t, taken), task.number);
        port.wanted = wanted;
    }
    if (task.envelope != 0) {
        accept(work, task);
    }
}

/* For the whole block. It ends with a barrier. */
static __device__ void match(exchange &work)
{
    FOR_OWN_PLACES(at, work.count)
    {
        smipc_task_t &task = task_at(work, at);

        task.is_unusual = false;
        work.key[at] = is_posted_receive(task) ? pattern_of(task.step) : 0;
    }
    __syncthreads();
    if (work.head.has_any_source) {
        if (threadIdx.x == 0) {
            match_in_turn(work, 0);
        }
        __syncthreads();
        return;
    }
    FOR_OWN_PLACES(at, work.count)
    {
        if (work.key[at] != 0) {
            fetch_own_envelope(work, at);
        }
    }
    __syncthreads();
    FOR_OWN_PLACES(at, work.count)
    {
        if (work.key[at] != 0) {
            pair_up(work, at);
        }
    }
    __syncthreads();
    FOR_OWN_PLACES(at, work.count)
    {
        if (work.key[at] != 0) {
            settle(work, at);
        }
    }
    __syncthreads();
}

#endif
