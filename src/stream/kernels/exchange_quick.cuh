/* The quick way for messages. A pass takes a thread several microseconds, so here each step has a
 * block, or one for each part of a large one, which tries the usual case by itself: a free eager
 * slot or an offer, and its envelope among the next few. The blocks only read the ports' counts.
 * The last to finish moves those on; or if any has given up, it leads passes for what is left. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_CUH

#include "stream/kernels/exchange_passes.cuh"

enum : uint64_t {
    /* A tally counts all, below those that have left something, below those of them that need the
     * passes. That of a send's parts has at the top those that have reached the receiver. */
    LEFT_SHIFT = 16,
    UNUSUAL_SHIFT = 32,
    DELIVERED_SHIFT = 48,
    STILL_MISSING = 1, /* no envelope is so small */
    PART_ALIGNMENT = 512,
    FETCH = UINT64_MAX
};

/* A block's shared memory. */
struct quick_state {
    uint64_t word[SMIPC_QUICK_STEPS]; /* the port's slots, or its next envelopes */
    uint64_t number;                  /* of an envelope */
    uint64_t lent;
    uint64_t wish; /* its address, or 0 */
    uint64_t parts;
    uint64_t tally; /* with this block's step in it; 0 if another block counts that in */
    bool is_stuck;
    bool gives_up;
};

static __device__ __forceinline__ uint64_t tally_of(const smipc_exchange_head_t &head)
{
    return FIELD(head.table, smipc_step_table_t, tally);
}

static __device__ __forceinline__ bool is_last_thread()
{
    return threadIdx.x == blockDim.x - 1;
}

static __device__ __forceinline__ bool is_stuck(const smipc_exchange_head_t &head)
{
    const smipc_step_table_t &table = *smipc_global<const smipc_step_table_t>(head.table);

    return (table.count | (table.has_failed ? 1U : 0U)) != 0;
}

/* Where ranks take turns, only the passes do, and only as a last resort. */
static __device__ __forceinline__ bool never_polls(const smipc_exchange_head_t &head)
{
    return head.mode == SMIPC_EXCHANGE_SLEEP || head.is_resumed;
}

/* A block gives up as soon as another has: what it waits for may depend on that step. */
static __device__ __forceinline__ bool gives_up(const smipc_exchange_head_t &head,
                                                uint64_t deadline)
{
    return never_polls(head) ||
           (head.count != 1 && smipc_peek(tally_of(head)) >> LEFT_SHIFT != 0) ||
           smipc_nanoseconds() > deadline;
}

static __device__ __forceinline__ uint64_t tally_for(uint8_t progress)
{
    return 1 + (progress != IS_DONE ? (uint64_t)1 << LEFT_SHIFT : 0) +
           (progress == IS_UNTOUCHED ? (uint64_t)1 << UNUSUAL_SHIFT : 0);
}

/* For one thread. A block that leaves something stays as a helper, so it must know the launch
 * before any other can become the leader. */
static __device__ __forceinline__ uint64_t count_in(const smipc_exchange_head_t &head,
                                                    uint64_t counter, bool is_alone,
                                                    uint64_t amount, helper &own)
{
    if ((uint16_t)(amount >> LEFT_SHIFT) != 0 || head.is_resumed) {
        own.launch = (uint32_t)(smipc_peek(BOARD(head, arrived)) >> LAUNCH_SHIFT);
        smipc_fence(SMIPC_SCOPE_GPU);
    }
    return is_alone ? amount : smipc_add(counter, amount) + amount;
}

static __device__ __forceinline__ uint64_t count_step(const smipc_exchange_head_t &head,
                                                      const smipc_step_t &step, uint8_t progress,
                                                      helper &own)
{
    if (progress != IS_DONE || head.is_resumed) {
        table_of(head).progress[step.index] = progress;
    }
    return count_in(head, tally_of(head), head.count == 1, tally_for(progress), own);
}

/* It has a barrier, and releases what the block has copied in `scope`. Returns the tally of the
 * step's parts if this is the last, and else 0. */
static __device__ __forceinline__ uint64_t count_part(const smipc_exchange_head_t &head,
                                                      const smipc_step_t &step, uint64_t amount,
                                                      uint8_t scope, quick_state &state,
                                                      helper &own)
{
    const uint64_t counter = ITEM(head.table, smipc_step_table_t, parts, step.index);

    __syncthreads();
    if (step.parts == 1) {
        return amount;
    }
    if (threadIdx.x == 0) {
        smipc_fence(scope);
        state.parts = count_in(head, counter, false, amount, own);
        if ((uint16_t)state.parts == step.parts) {
            smipc_store(counter, 0);
        }
    }
    __syncthreads();
    return (uint16_t)state.parts == step.parts ? state.parts : 0;
}

/* Notes what a step waits for, in case the launch is to sleep: the envelope of a number, or with
 * FETCH any change of a word. */
static __device__ __forceinline__ void note_wait(const smipc_exchange_head_t &head,
                                                 const smipc_step_t &step, uint64_t address,
                                                 uint64_t number)
{
    table_of(head).seen[step.index] = address;
    table_of(head).key[step.index] = number;
}

/* This block's part of a copy of `length` bytes. */
static __device__ __forceinline__ void copy_part(const smipc_step_t &step, side from, side to,
                                                 uint64_t length)
{
    const uint64_t size = step.parts == 1 ? length
                                          : ((uint32_t)(length / PART_ALIGNMENT) / step.parts + 1) *
                                                (uint64_t)PART_ALIGNMENT;
    const uint64_t start = least((blockIdx.x - step.first_block) * size, length);
    const uint32_t share = (uint32_t)least(size, length - start);
    const crew threads = {blockDim.x, threadIdx.x};

    from.at += start;
    to.at += start;
    if (from.view == nullptr && to.view == nullptr && (from.at | to.at) % sizeof(word16) == 0) {
        copy_words<word16>(to.at, from.at, share, threads);
    } else {
        copy_between(from, to, share, threads);
    }
}

static __device__ __forceinline__ void announce(const smipc_step_t &step, uint64_t number,
                                                uint64_t envelope, uint64_t scope)
{
    const uint64_t flag = ITEM(step.peer, smipc_port_t, envelope, number % SMIPC_ENVELOPES);

    if (scope == SMIPC_SCOPE_NONE) {
        smipc_store(flag, envelope);
    } else {
        smipc_publish(flag, envelope, scope);
    }
    if (step.wakes) {
        wake_peer(step.other, true, step.tag);
    }
}

/* Both are for one thread, and return the progress. */
static __device__ __forceinline__ uint8_t await_fetch(const smipc_exchange_head_t &head,
                                                      const smipc_step_t &step)
{
    const uint64_t is_fetched = reply_for(step);

    for (const uint64_t deadline = smipc_nanoseconds() + head.patience;;) {
        const uint64_t word = smipc_peek(is_fetched);
        const bool is_late = gives_up(head, deadline);

        if (word != 0) {
            smipc_store(is_fetched, 0);
            return IS_DONE;
        }
        if (is_late) {
            note_wait(head, step, is_fetched, FETCH);
            return IS_OFFERED;
        }
        smipc_pause();
    }
}

static __device__ __forceinline__ uint8_t offer_and_wait(const smipc_exchange_head_t &head,
                                                         const smipc_step_t &step, uint64_t number,
                                                         uint64_t lent)
{
    announce(step, number, bare_envelope(step, number, make_offer(step, lent)),
             scope_for(step.is_near));
    if (lent == 0 && step.length > SMIPC_EAGER_SLOT_SIZE) {
        smipc_store(WATCH(head, staged),
                    smipc_add(FIELD(head.table, smipc_step_table_t, staged), 1) + 1);
    }
    return await_fetch(head, step);
}

/* For the whole block, which has the number of the send's envelope. A wish counts only if no other
 * envelope lies between those that its receive has seen and this launch's. It changes only once
 * that receive has ended, so one that is whole and fits this send stays as it is. */
static __device__ __noinline__ void find_wish(const smipc_step_t &step, quick_state &state)
{
    const uint64_t from = 1 + state.number - step.send.ordinal;

    FOR_OWN_PLACES(i, SMIPC_QUICK_STEPS)
    {
        const uint64_t flag = ITEM(step.other, smipc_port_t, wish_from, i);
        const smipc_wish_t &wish = *smipc_global<const smipc_wish_t>(wish_of(step.other, i));

        if (smipc_poll(flag) == from && wish.tag == step.tag &&
            wish.ordinal == step.send.tag_ordinal && wish.capacity >= step.length) {
            smipc_fence(SMIPC_SCOPE_GPU);
            if (smipc_poll(flag) == from) {
                state.wish = wish_of(step.other, i);
            }
        }
    }
    __syncthreads();
}

/* For one thread of a send's last part. Returns the progress. Each part has decided by itself, and
 * a slot may have become free, or a wish have come, between their looks. */
static __device__ __forceinline__ uint8_t end_parts(const smipc_exchange_head_t &head,
                                                    const smipc_step_t &step,
                                                    const quick_state &state, uint64_t parts,
                                                    uint64_t fill)
{
    const uint64_t delivered = parts >> DELIVERED_SHIFT;
    const uint64_t number = state.number;

    if (delivered == step.parts && state.wish != 0) {
        announce(step, number, bare_envelope(step, number, AS_WISHED), scope_for(step.is_near));
        return IS_DONE;
    }
    if (delivered == step.parts) {
        announce(step, number, eager_envelope(step, number, fill), scope_for(step.is_near));
        smipc_store(ITEM(step.other, smipc_port_t, slot_filled, number % SMIPC_EAGER_SLOTS),
                    fill ^ 1);
        return IS_DONE;
    }
    return (uint16_t)(parts >> LEFT_SHIFT) != 0 || (delivered != 0 && state.lent == 0)
               ? (uint8_t)IS_UNTOUCHED
               : offer_and_wait(head, step, number, state.lent);
}

/* For a send that has several blocks, or no slot. Returns whether the block should stay to help. */
static __device__ __forceinline__ bool send_in_parts(const smipc_exchange_head_t &head,
                                                     const smipc_step_t &step, bool has_slot,
                                                     quick_state &state, helper &own)
{
    const uint32_t slot = state.number % SMIPC_EAGER_SLOTS;

    if (step.send.may_fill && !state.is_stuck) {
        find_wish(step, state);
    }

    /* A send that has counted on a loan has no blocks for packing. */
    const bool delivers = has_slot || state.wish != 0;
    const bool packs = !delivers && !state.is_stuck && state.lent == 0 &&
                       step.send.loan.serial == 0 && step.send.outbox != 0;
    const bool is_left = !delivers && !packs && (state.is_stuck || state.lent == 0);

    if (delivers || packs) {
        copy_part(step, side_of(step.view, 0),
                  state.wish != 0
                      ? side_of(smipc_global<const smipc_wish_t>(state.wish)->view, 0)
                      : side{nullptr, packs ? step.send.outbox : eager_slot(step.peer, slot)},
                  step.length);
    }

    const uint64_t parts =
        count_part(head, step,
                   tally_for(is_left ? IS_UNTOUCHED : IS_DONE) +
                       ((delivers ? uint64_t{1} : 0) << DELIVERED_SHIFT),
                   delivers || packs ? scope_for(packs || step.is_near) : (uint8_t)SMIPC_SCOPE_NONE,
                   state, own);

    if (parts != 0 && threadIdx.x == 0) {
        state.tally = count_step(
            head, step, end_parts(head, step, state, parts, has_slot ? state.word[slot] : 0), own);
    }
    return is_left;
}

/* The first words are on their way while the slot is looked at. Returns whether the block should
 * stay to help. */
static __device__ __forceinline__ bool send_quickly(const smipc_exchange_head_t &head,
                                                    const smipc_step_t &step, quick_state &state,
                                                    helper &own)
{
    const bool is_small = step.length <= SMIPC_EAGER_SLOT_SIZE;
    const bool has_lines = step.is_in_words && step.length <= SMIPC_MESSAGE_IN_LINES;
    const uint32_t words_end = has_lines ? (uint32_t)step.length : 0;
    const uint32_t stride = blockDim.x * sizeof(uint64_t);
    const uint32_t first = threadIdx.x * sizeof(uint64_t);
    const planes words = planes_of(step.view, 0);
    uint64_t held[2] = {};

    for (uint32_t i = 0; i < 2 && first + i * stride < words_end; i++) {
        held[i] = *smipc_global<const uint64_t>(locate(words, first + i * stride));
    }
    FOR_OWN_PLACES(i, is_small ? 2 * SMIPC_EAGER_SLOTS : 0)
    {
        state.word[i] = smipc_peek(ITEM(step.other, smipc_port_t, slot_filled, i));
    }
    if (is_last_thread()) {
        const uint64_t sent = port_at(step.other).sent;
        const bool is_blocked = is_stuck(head);
        const uint64_t lent = lent_address(head, step.send.loan, false);

        state.number = sent + step.send.ordinal;
        state.is_stuck = is_blocked;
        state.lent = lent;
        state.wish = 0;
        state.tally = 0;
    }
    __syncthreads();

    const uint64_t number = state.number;
    const uint32_t slot = number % SMIPC_EAGER_SLOTS;
    const uint64_t fill = state.word[slot];
    const bool has_slot = is_small && !state.is_stuck && step.send.ordinal < SMIPC_EAGER_SLOTS &&
                          fill == state.word[SMIPC_EAGER_SLOTS + slot];

    if (!has_slot || step.parts != 1) {
        return send_in_parts(head, step, has_slot, state, own);
    }

    const uint64_t tally = is_last_thread() ? count_step(head, step, IS_DONE, own) : 0;
    const uint64_t lines = lines_of_slot(step.peer, slot);

    for (uint32_t i = 0; i < 2 && first + i * stride < words_end; i++) {
        put_line(lines + first + i * stride, SMIPC_MESSAGE_IN_LINES, number + 1, held[i]);
    }
#pragma unroll 2
    for (uint32_t at = first + 2 * stride; at < words_end; at += stride) {
        put_line(lines + at, SMIPC_MESSAGE_IN_LINES, number + 1,
                 *smipc_global<const uint64_t>(locate(words, at)));
    }
    if (!has_lines) {
        copy_part(step, side_of(step.view, 0), {nullptr, eager_slot(step.peer, slot)}, step.length);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        announce(step, number,
                 eager_envelope(step, number, fill) | (has_lines ? IN_LINES : uint64_t{0}),
                 has_lines ? (uint8_t)SMIPC_SCOPE_NONE : scope_for(step.is_near));
        smipc_store(ITEM(step.other, smipc_port_t, slot_filled, slot), fill ^ 1);
    }
    if (is_last_thread()) {
        state.tally = tally;
    }
    return false;
}

/* The step's own, or STILL_MISSING; or 0 if it is not among them. Sets its place. */
static __device__ __forceinline__ uint64_t pick_envelope(const smipc_step_t &step,
                                                         const quick_state &state, uint32_t &place)
{
    const uint32_t fellows = step.receive.fellows;
    const int32_t tag = step.tag;
    uint32_t ahead = step.receive.ordinal;

#pragma unroll 1
    for (place = 0; place < fellows; place++) {
        const uint64_t envelope = state.word[place];

        if (envelope == STILL_MISSING || ((int32_t)envelope == tag && ahead-- == 0)) {
            return envelope;
        }
    }
    return 0;
}

/* As pick_envelope, once the block has it or gives up. */
static __device__ __forceinline__ uint64_t await_envelope(const smipc_exchange_head_t &head,
                                                          const smipc_step_t &step,
                                                          quick_state &state, uint64_t &number)
{
    const smipc_port_t &port = port_at(step.other);
    const uint64_t taken = port.taken;
    const uint64_t deadline = is_last_thread() ? smipc_nanoseconds() + head.patience : 0;

    if (is_last_thread()) {
        state.is_stuck = is_stuck(head) || port.unexpected_count != 0;
        state.tally = 0;
    }
    for (;;) {
        uint32_t place = 0;

        FOR_OWN_PLACES(i, step.receive.fellows)
        {
            const uint64_t envelope =
                smipc_poll(ITEM(step.other, smipc_port_t, envelope, (taken + i) % SMIPC_ENVELOPES));

            state.word[i] = envelope >> LAP_SHIFT == lap_of(taken + i) ? envelope : STILL_MISSING;
        }
        if (is_last_thread()) {
            state.gives_up = gives_up(head, deadline);
        }
        __syncthreads();

        const uint64_t envelope = state.is_stuck ? 0 : pick_envelope(step, state, place);

        if (envelope != STILL_MISSING || state.gives_up) {
            number = taken + place;
            return envelope;
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            smipc_pause();
        }
    }
}

static __device__ __forceinline__ void receive_lines(const smipc_step_t &step, uint64_t lines,
                                                     uint64_t number, uint32_t length)
{
    const uint32_t stride = blockDim.x * sizeof(uint64_t);
    const planes words = planes_of(step.view, 0);

    if (!step.is_in_words) {
        return unpack_lines(lines, number, side_of(step.view, 0), length,
                            {blockDim.x, threadIdx.x});
    }
    for (uint32_t at = threadIdx.x * sizeof(uint64_t); at < length; at += 2 * stride) {
        uint64_t word[2] = {};
        bool has_come[2] = {};

        for (uint32_t i = 0; i < 2 && at + i * stride < length; i++) {
            has_come[i] =
                get_line(lines + at + i * stride, SMIPC_MESSAGE_IN_LINES, number + 1, word[i]);
        }
        for (uint32_t i = 0; i < 2 && at + i * stride < length; i++) {
            *smipc_global<uint64_t>(locate(words, at + i * stride)) =
                has_come[i]
                    ? word[i]
                    : await_line(lines + at + i * stride, SMIPC_MESSAGE_IN_LINES, number + 1);
        }
    }
}

/* For one thread, before a sleep. The sender may then fill the buffer, which spares it a sleep of
 * its own. */
static __device__ __noinline__ void make_wish(const smipc_exchange_head_t &head,
                                              const smipc_step_t &step)
{
    const uint64_t flag = ITEM(step.peer, smipc_port_t, wish_from, step.index);
    const uint64_t from = 1 + port_at(step.other).taken;
    const uint64_t lent = lent_address(head, step.receive.loan, true);
    smipc_wish_t wish = {step.tag, step.receive.ordinal, step.length, step.view};

    if (lent == 0 || smipc_peek(flag) == from) {
        return;
    }
    wish.view.origin = lent;
    smipc_store(flag, 0);
    smipc_fence(SMIPC_SCOPE_GPU);
    *smipc_global<smipc_wish_t>(wish_of(step.peer, step.index)) = wish;
    smipc_publish(flag, from, SMIPC_SCOPE_GPU);
}

/* Returns whether the block should stay to help. */
static __device__ __forceinline__ bool receive_quickly(const smipc_exchange_head_t &head,
                                                       const smipc_step_t &step, quick_state &state,
                                                       helper &own)
{
    uint64_t number = 0;
    const uint64_t envelope = await_envelope(head, step, state, number);
    const bool is_eager = (envelope & EAGER) != 0;
    const uint16_t way = length_or_way(envelope);
    const bool is_there = !is_eager && way == AS_WISHED;
    uint64_t length = is_there ? 0 : way;
    side from = {nullptr, eager_slot(step.other, slot_of(envelope))};

    if (!is_eager && way != IN_FRAGMENTS && !is_there) {
        const smipc_offer_t &offer =
            *smipc_global<const smipc_offer_t>(offer_of(step.other, place_of(envelope)));

        length = offer.length;
        from = way == FROM_SHAPED_BUFFER
                   ? side{&offer.view, 0}
                   : side{nullptr,
                          offer.view.origin + (way == FROM_OUTBOX ? port_at(step.other).shift : 0)};
    }

    const bool is_left = (!is_eager && way == IN_FRAGMENTS) || length > step.length;
    const uint8_t progress = envelope == STILL_MISSING ? IS_MISSING
                             : is_left                 ? IS_UNTOUCHED
                                                       : IS_DONE;

    if (progress == IS_MISSING && head.mode == SMIPC_EXCHANGE_SLEEP && is_last_thread()) {
        note_wait(head, step, step.other, number);
        smipc_shared_word(FIELD(step.other, smipc_port_t, wanted))
            .fetch_or(wanted_bits(step.tag), cuda::std::memory_order_relaxed);
        table_of(head).pattern[step.index] = pattern_of(step);
        if (blockIdx.x == step.first_block) {
            make_wish(head, step);
        }
    }

    const uint64_t tally =
        step.parts == 1 && is_last_thread() ? count_step(head, step, progress, own) : 0;

    if (!is_left && (!is_eager || (envelope & IN_LINES) == 0)) {
        copy_part(step, from, side_of(step.view, 0), length);
    } else if (!is_left && blockIdx.x == step.first_block) {
        receive_lines(step, lines_of_slot(step.other, slot_of(envelope)), number, (uint32_t)length);
    }

    const uint64_t parts =
        count_part(head, step, tally_for(progress), SMIPC_SCOPE_NONE, state, own);
    const bool helps = is_left && (progress != IS_MISSING || head.mode != SMIPC_EXCHANGE_SLEEP);

    if (parts == 0 || !is_last_thread()) {
        return helps;
    }
    if (parts >> LEFT_SHIFT == 0 && is_eager) {
        smipc_store(ITEM(step.peer, smipc_port_t, slot_freed, slot_of(envelope)),
                    envelope >> FILL_SHIFT & 1);
    } else if (parts >> LEFT_SHIFT == 0 && !is_there) {
        smipc_store(ITEM(step.peer, smipc_port_t, reply, place_of(envelope)), 1);
        if (step.wakes) {
            wake_peer(step.other, false, 0);
        }
    }
    state.tally = step.parts == 1 ? tally
                                  : count_step(head, step,
                                               parts >> UNUSUAL_SHIFT != 0 ? IS_UNTOUCHED
                                               : parts >> LEFT_SHIFT != 0  ? IS_MISSING
                                                                           : IS_DONE,
                                               own);
    return helps;
}

/* For a step that an earlier launch of the wait has done or offered. */
static __device__ __forceinline__ void resume_step(const smipc_exchange_head_t &head,
                                                   const smipc_step_t &step, uint8_t progress,
                                                   quick_state &state, helper &own)
{
    const bool is_last =
        count_part(head, step, tally_for(IS_DONE), SMIPC_SCOPE_NONE, state, own) != 0;

    if (threadIdx.x == 0) {
        state.tally =
            is_last ? count_step(head, step,
                                 progress == IS_DONE ? progress : await_fetch(head, step), own)
                    : 0;
    }
}

/* For the last block, if all that is left waits for news. False if some has come meanwhile. */
static __device__ __noinline__ bool sleep_quickly(const smipc_exchange_head_t &head,
                                                  quick_state &state)
{
    const smipc_step_table_t &table = *smipc_global<const smipc_step_table_t>(head.table);

    if (threadIdx.x == 0) {
        lower_semaphore(head);
        state.gives_up = smipc_poll(WATCH(head, failure)) != 0;
    }
    __syncthreads();
    FOR_OWN_PLACES(i, head.count)
    {
        const uint64_t address = table.seen[i];
        const uint64_t number = table.key[i];

        list_pattern(head, i, head.count, table.progress[i] == IS_MISSING ? table.pattern[i] : 0);
        if (table.progress[i] != IS_DONE &&
            (number == FETCH ? smipc_peek(address) : fetch_envelope(address, number)) != 0) {
            state.gives_up = true;
        }
    }
    __syncthreads();
    if (threadIdx.x == 0 && state.gives_up) {
        smipc_store(WATCH(head, semaphore), 1);
    } else if (threadIdx.x == 0) {
        leave_wait(head, ASLEEP_IN_QUICK_WAY);
    }
    return !state.gives_up;
}

static __device__ __forceinline__ role exchange_quickly(const smipc_exchange_head_t &head,
                                                        const smipc_port_use_t *ports,
                                                        const smipc_step_t &step,
                                                        quick_state &state, helper &own)
{
    const uint8_t progress =
        head.is_resumed ? smipc_global<const smipc_step_table_t>(head.table)->progress[step.index]
                        : (uint8_t)IS_UNTOUCHED;
    bool leaves_work = false;

    if (progress == IS_DONE || progress == IS_OFFERED) {
        resume_step(head, step, progress, state, own);
    } else {
        leaves_work = step.kind == SMIPC_STEP_SEND ? send_quickly(head, step, state, own)
                                                   : receive_quickly(head, step, state, own);
    }
    __syncthreads();
    if ((uint16_t)state.tally != head.count) {
        return leaves_work ? HELPS : LEAVES;
    }
    if (is_last_thread() && head.count != 1) {
        smipc_store(tally_of(head), 0);
    }
    if (state.tally >> LEFT_SHIFT != 0) {
        if (head.mode == SMIPC_EXCHANGE_SLEEP && state.tally >> UNUSUAL_SHIFT == 0 &&
            sleep_quickly(head, state)) {
            return LEAVES;
        }
        if (threadIdx.x == 0 && gridDim.x != 1) {
            smipc_acquire();
            own.launch = (uint32_t)(smipc_add(BOARD(head, arrived), (uint64_t)1 << LAUNCH_SHIFT) >>
                                    LAUNCH_SHIFT);
        }
        return LEADS;
    }
    FOR_OWN_PLACES(i, head.port_count)
    {
        smipc_add(FIELD(ports[i].port, smipc_port_t, sent), ports[i].sends);
        smipc_add(FIELD(ports[i].port, smipc_port_t, taken), ports[i].receives);
        if (head.is_resumed) {
            smipc_store(FIELD(ports[i].port, smipc_port_t, wanted), 0);
        }
    }
    if (threadIdx.x == 0) {
        leave_wait(head, AWAKE);
    }
    if (is_last_thread()) {
        sign_receipt(head);
    }
    return LEAVES;
}

#endif
